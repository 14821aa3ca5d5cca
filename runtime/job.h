/* One pass of an engine over some records: where they come from, where results go, and how it ends. */
#ifndef LS_RUNTIME_JOB_H
#define LS_RUNTIME_JOB_H

#include <stdatomic.h>

#include "runtime/batcher.h"

enum { LS_LONGEST_RECORD = 1 << 30 };      /* tokens */
static const double LS_TICK_SECONDS = 0.1; /* between reports of progress */

typedef struct ls_chunk_limits {
    int records;
    int64_t tokens; /* the record that crosses it is still taken whole */
} ls_chunk_limits;

struct ls_executor;

typedef struct ls_job {
    /* Fills a zeroed chunk, and says what share of the input has been read, or a negative number. */
    loomstep_status (*read)(struct ls_job *job, ls_chunk_limits limits, ls_chunk *chunk, bool *last, double *fraction,
                            loomstep_error *err);
    bool read_may_block;
    /* Takes one row of an output: a record's, a token's or a fixed one. Called from many threads. */
    loomstep_status (*write)(struct ls_job *job, int output, int64_t row, const float *values, loomstep_error *err);
    /* Instead, for records with origins. The first takes a record's row, or `count` rows from the token at `position`
     * on, and may overwrite them. The second is told when a record has had all its rows. */
    loomstep_status (*keep)(struct ls_job *job, const ls_chunk *chunk, int record, int output, int64_t position,
                            int count, float *values, loomstep_error *err);
    loomstep_status (*kept)(struct ls_job *job, const ls_origin *origin, loomstep_error *err);
    int *units, unit_count; /* the columns of each output that `keep` gets; NULL for all */
    /* Called once every row is written; may be NULL. */
    loomstep_status (*finish)(struct ls_job *job, loomstep_error *err);
    /* Training has these instead of all the above. `lead` has a thread of its own, from which it starts round after
     * round and keeps `progress` up to date. In each, `fill` writes a replica's windows until it returns false. */
    loomstep_status (*lead)(struct ls_job *job, loomstep_error *err);
    bool (*fill)(struct ls_job *job, struct ls_executor *executor, int64_t window);
    void (*drain)(struct ls_job *job, struct ls_executor *executor, int64_t window);
    void *context;
    const char *input_name; /* for messages; may be NULL */
    const ls_resumption *resumption;
    _Atomic int64_t earlier_work; /* read, but left out because an earlier job did it or another rank does */

    /* Set by the engine. */
    ls_queue queue;
    bool share_prefixes;
    atomic_bool *abandoned;
    _Atomic double read_fraction;
    _Atomic int64_t computed_tokens;
    const loomstep_job_options *options;
    loomstep_progress progress; /* while it finishes; or while it is led, guarded by the queue's mutex */
    double started;
    loomstep_error error;   /* the first; guarded by the queue's mutex */
    loomstep_error outcome; /* of `lead` */
} ls_job;

/* The first chunk only fills the batches, so that the devices start at once. False if it was the last, or failed. */
bool ls_job_read_first_chunk(ls_job *job);
/* On a thread of its own: reads the rest, and the first too if `read_may_block`. */
void ls_job_read_chunks(ls_job *job);
/* Copies a window's rows of one per-token input. */
void ls_write_sequence(const ls_batch *batch, int input, ls_matrix to);
/* Counts a window as done, once its results are delivered. Its chunks may then be gone. */
void ls_job_retire(ls_job *job, int replica, const ls_batch *batch, int steps);

/* Puts the file, the line and the record before the message, or without a file the record's number. */
void ls_job_locate(const ls_job *job, const ls_chunk *chunk, int record, loomstep_error *err);
/* For a long `finish`, to ask often: it reports progress now and then. */
bool ls_job_is_cancelled(void *job);

/* Ends the job early. Windows in flight still pass through their streams, but do no work. */
static inline void ls_job_fail(ls_job *job, const loomstep_error *error) {
    pthread_mutex_lock(&job->queue.mutex);
    if (job->error.status == LOOMSTEP_OK) job->error = *error;
    pthread_mutex_unlock(&job->queue.mutex);
    atomic_store(job->abandoned, true);
    ls_queue_abandon(&job->queue);
}

#endif
