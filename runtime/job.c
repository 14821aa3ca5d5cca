/* A job's dealings with its queue: sorted chunks go in, and finished records come out. */
#include "runtime/job.h"

#include <stdlib.h>

#include "base/clock.h"
#include "io/records.h"

enum { CHUNK_RECORDS = 1 << 15, CHUNK_TOKENS = 1 << 24, CHUNK_TOKENS_A_ROW = 512 };

/* False after the last chunk, or a failure. */
static bool read_chunk(ls_job *job, ls_chunk_limits limits) {
    loomstep_error error = {0};
    ls_chunk *chunk = calloc(1, sizeof *chunk);
    bool last = false;
    double fraction = -1;
    loomstep_status status = chunk ? job->read(job, limits, chunk, &last, &fraction, &error) : ls_out_of_memory(&error);
    if (status == LOOMSTEP_OK) status = ls_chunk_sort(chunk, job->share_prefixes, &error);
    atomic_store(&job->read_fraction, last ? 1 : fraction);
    if (status == LOOMSTEP_OK) return ls_queue_push(&job->queue, chunk, last);
    ls_chunk_free(chunk);
    ls_job_fail(job, &error);
    return false;
}

bool ls_job_read_first_chunk(ls_job *job) {
    enum { FEWEST_RECORDS = 4096 };
    return read_chunk(job, (ls_chunk_limits){LS_MAX(job->queue.total_rows, FEWEST_RECORDS),
                                             job->resumption ? INT64_MAX : CHUNK_TOKENS});
}

void ls_job_read_chunks(ls_job *job) {
    int64_t rows = job->queue.total_rows;
    ls_chunk_limits limits = {(int)LS_MAX(CHUNK_RECORDS, 2 * rows), LS_MAX(CHUNK_TOKENS, CHUNK_TOKENS_A_ROW * rows)};
    for (bool more = !job->read_may_block || ls_job_read_first_chunk(job); more;) more = read_chunk(job, limits);
}

void ls_job_retire(ls_job *job, int replica, const ls_batch *batch, int steps) {
    const ls_row *end = batch->rows + batch->window.rows;
    int tokens = batch->window.offsets[steps];
    atomic_fetch_add(&job->computed_tokens, tokens);
    pthread_mutex_lock(&job->queue.mutex);
    ls_queue_finish(&job->queue, replica, tokens, (ls_ticket){0}, 0);
    for (const ls_row *row = end - batch->window.finished; row < end; row++)
        ls_queue_finish(&job->queue, replica, 1, row->ticket, row->copies);
    pthread_mutex_unlock(&job->queue.mutex);
}

void ls_job_locate(const ls_job *job, const ls_chunk *chunk, int record, loomstep_error *err) {
    if (!chunk->origins) {
        ls_error_prefix(err, "record %lld: ", (long long)chunk->first_record + record + 1);
        return;
    }
    const ls_origin *origin = &chunk->origins[record];
    ls_error_prefix(err, "record %lld ('%s'): ", (long long)origin->number, origin->id);
    ls_prefix_place(job->input_name, origin->line, err);
}

bool ls_job_is_cancelled(void *context) {
    ls_job *job = context;
    double seconds = ls_now() - job->started;
    if (!job->options->progress || seconds < job->progress.seconds + LS_TICK_SECONDS) return false;
    job->progress.seconds = seconds;
    return job->options->progress(job->options->context, &job->progress);
}
