/* Between the job's records and a window's rows: inputs on the way in, results on the way out. */
#include <string.h>

#include "runtime/executor.h"

static void write_row(ls_matrix to, int row, const float *from, int64_t index) {
    float *values = ls_matrix_row(to, row);
    memcpy(values, from + index * to.width, (size_t)to.width * sizeof *values);
    memset(values + to.width, 0, (size_t)(to.pitch - to.width) * sizeof *values);
}

static int64_t first_token(const ls_row *row) {
    return ls_record_start(row->ticket.chunk, ls_row_record(row, 0)) + row->done;
}

static const int32_t *ids_of(const ls_row *row, int input) {
    return (const int32_t *)row->ticket.chunk->inputs[input] + first_token(row);
}

/* A row's steps land far apart, so only as many are written together as the cache can keep lines for. */
static void write_ids(const ls_batch *batch, int input, int32_t *to) {
    enum { ROWS_AHEAD = 8, STEPS_TOGETHER = 16 };
    const int32_t *offsets = batch->window.offsets;
    for (int first = 0; first < batch->rows[0].steps; first += STEPS_TOGETHER)
        for (int r = 0, rows = offsets[first + 1] - offsets[first]; r < rows; r++) {
            const ls_row *row = &batch->rows[r], *ahead = &batch->rows[LS_MIN(r + ROWS_AHEAD, rows - 1)];
            const int32_t *from = ids_of(row, input);
            __builtin_prefetch(ids_of(ahead, input) + LS_MIN(first + STEPS_TOGETHER, ahead->steps) - 1);
            for (int step = first, end = LS_MIN(first + STEPS_TOGETHER, row->steps); step < end; step++)
                to[offsets[step] + r] = from[step];
        }
}

void ls_write_sequence(const ls_batch *batch, int input, ls_matrix to) {
    const int32_t *offsets = batch->window.offsets;
    if (to.dtype == LS_I32) {
        write_ids(batch, input, to.data);
        return;
    }
    for (int r = 0; r < offsets[1]; r++) {
        const ls_row *row = &batch->rows[r];
        for (int step = 0; step < row->steps; step++)
            write_row(to, offsets[step] + r, row->ticket.chunk->inputs[input], first_token(row) + step);
    }
}

void ls_write_inputs(const ls_executor *executor, int64_t window) {
    const ls_program *program = executor->schedule->program;
    const ls_batch *batch = &executor->batches[window % executor->schedule->depth];
    const ls_row *finished = batch->rows + batch->window.rows - batch->window.finished;
    for (int input = 0; input < program->input_count; input++) {
        ls_matrix to = ls_executor_slot(executor, executor->schedule->steps[0].writes[1 + input], window);
        ls_kind kind = program->values[program->inputs[input]].type.kind;
        if (kind == LS_SEQUENCE) ls_write_sequence(batch, input, to);
        for (int r = 0; kind == LS_FIXED && r < to.rows; r++)
            write_row(to, r, batch->rows[0].ticket.chunk->inputs[input], r);
        for (int r = 0; kind == LS_RECORD && r < batch->window.finished; r++) {
            const ls_chunk *chunk = finished[r].ticket.chunk;
            write_row(to, r, chunk->inputs[input], chunk->first_record + ls_row_record(&finished[r], 0));
        }
    }
}

typedef struct delivery {
    const ls_executor *executor;
    const ls_batch *batch;
    loomstep_status (*take_row)(const struct delivery *d, int r, int member, loomstep_error *err);
    int output;
    const ls_value *value;
    ls_matrix results;
} delivery;

static bool all_finite(const float *values, int count) {
    const uint32_t EXPONENT = 0x7f800000;
    uint32_t highest = 0;
    for (int i = 0; i < count; i++) {
        uint32_t bits;
        memcpy(&bits, &values[i], sizeof bits);
        highest |= (bits & EXPONENT) == EXPONENT;
    }
    return !highest;
}

static loomstep_status reject_values(const delivery *d, const ls_row *row, loomstep_error *err) {
    ls_error_set(err, LOOMSTEP_NOT_FINITE,
                 "'%s' holds a NaN or an infinity; check the weights, and on a GPU try --precision fp32",
                 d->value->name);
    if (d->value->type.kind != LS_FIXED)
        ls_job_locate(d->executor->crew->job, row->ticket.chunk, ls_row_record(row, 0), err);
    return LOOMSTEP_NOT_FINITE;
}

static float *scratch_of(const delivery *d, int member) {
    return d->executor->scratch + (size_t)member * d->executor->scratch_width;
}

static loomstep_status deliver(const delivery *d, const ls_row *row, int from, int64_t to, int member,
                               loomstep_error *err) {
    ls_job *job = d->executor->crew->job;
    const float *values = ls_matrix_rows(d->results, from, 1).data;
    if (d->results.dtype != LS_F32) {
        float *converted = scratch_of(d, member);
        ls_to_floats(converted, values, d->results.dtype, (size_t)d->results.width);
        values = converted;
    }
    return all_finite(values, d->results.width) ? job->write(job, d->output, to, values, err)
                                                : reject_values(d, row, err);
}

static loomstep_status deliver_row(const delivery *d, int r, int member, loomstep_error *err) {
    const ls_window *window = &d->batch->window;
    const ls_row *row = &d->batch->rows[r];
    int finished = r - (window->rows - window->finished);
    for (int step = 0; d->value->type.kind == LS_SEQUENCE && step < row->steps; step++)
        LS_TRY(deliver(d, row, window->offsets[step] + r, first_token(row) + step, member, err));
    for (int copy = 0; d->value->type.kind != LS_SEQUENCE && copy < row->copies; copy++) {
        int64_t record = row->ticket.chunk->first_record + ls_row_record(row, copy);
        if (d->value->type.kind == LS_RECORD) LS_TRY(deliver(d, row, finished, record, member, err));
        /* A fixed result is the same in every window, so it goes out with the first record. */
        for (int i = 0; d->value->type.kind == LS_FIXED && record == 0 && i < d->results.rows; i++)
            LS_TRY(deliver(d, row, i, i, member, err));
    }
    return LOOMSTEP_OK;
}

static void fetch_units(const delivery *d, int from, float *to) {
    const ls_job *job = d->executor->crew->job;
    const char *values = ls_matrix_rows(d->results, from, 1).data;
    ls_dtype dtype = d->results.dtype;
    if (!job->units) ls_to_floats(to, values, dtype, (size_t)d->results.width);
    for (int i = 0; job->units && i < job->unit_count; i++)
        ls_to_floats(&to[i], values + (size_t)job->units[i] * ls_dtype_size(dtype), dtype, 1);
}

/* A row's steps lie far apart in a window but side by side in a file, so narrow ones go out together. */
static loomstep_status keep_row(const delivery *d, int r, int member, loomstep_error *err) {
    enum { GATHERED = 8192 };
    ls_job *job = d->executor->crew->job;
    const ls_window *window = &d->batch->window;
    const ls_row *row = &d->batch->rows[r];
    bool every_step = d->value->type.kind == LS_SEQUENCE;
    int width = job->units ? job->unit_count : d->results.width, steps = every_step ? row->steps : 1;
    float gathered[GATHERED], *values = width <= GATHERED ? gathered : scratch_of(d, member);
    for (int copy = 0; copy < row->copies; copy++)
        for (int first = 0, count; first < steps; first += count) {
            count = LS_MIN(steps - first, LS_MAX(GATHERED / width, 1));
            for (int i = 0; i < count; i++)
                fetch_units(d, r + (every_step ? window->offsets[first + i] : window->finished - window->rows),
                            values + i * width);
            if (!all_finite(values, count * width)) return reject_values(d, row, err);
            LS_TRY(job->keep(job, row->ticket.chunk, ls_row_record(row, copy), d->output, row->done + first, count,
                             values, err));
        }
    return LOOMSTEP_OK;
}

static loomstep_status report_kept(const delivery *d, int r, int member, loomstep_error *err) {
    (void)member;
    ls_job *job = d->executor->crew->job;
    const ls_row *row = &d->batch->rows[r];
    for (int copy = 0; copy < row->copies; copy++)
        LS_TRY(job->kept(job, &row->ticket.chunk->origins[ls_row_record(row, copy)], err));
    return LOOMSTEP_OK;
}

/* Items count back from the last row, since finished rows come last. */
static void deliver_rows(void *context, int64_t first, int64_t end, int member) {
    const delivery *d = context;
    ls_crew *crew = d->executor->crew;
    loomstep_error error;
    for (int64_t item = first; item < end && !atomic_load(&crew->abandoned); item++)
        if (d->take_row(d, d->batch->window.rows - 1 - (int)item, member, &error) != LOOMSTEP_OK)
            ls_job_fail(crew->job, &error);
}

void ls_deliver_outputs(ls_executor *executor, int64_t window) {
    const ls_schedule *schedule = executor->schedule;
    const ls_program *program = schedule->program;
    const ls_batch *batch = &executor->batches[window % schedule->depth];
    ls_job *job = executor->crew->job;
    for (int output = 0; output < program->output_count; output++) {
        delivery d = {
            executor,
            batch,
            job->keep ? keep_row : deliver_row,
            output,
            &program->values[program->outputs[output]],
            ls_executor_slot(executor, schedule->steps[schedule->step_count - 1].reads[output].buffer, window)};
        bool every_step = d.value->type.kind == LS_SEQUENCE;
        ls_workers_for(executor->writers, every_step ? batch->window.rows : batch->window.finished,
                       0.2 * d.results.width * (every_step ? batch->rows[0].steps : 1), deliver_rows, &d);
    }
    if (job->kept) deliver_rows(&(delivery){executor, batch, report_kept}, 0, batch->window.finished, 0);
    executor->totals.windows++;
    executor->totals.tokens += batch->window.offsets[program->lowering.steps];
    ls_job_retire(job, executor->index, batch, program->lowering.steps);
}
