/* A job on the caller's arrays. */
#include <string.h>

#include "runtime/caller_arrays.h"
#include "runtime/predicted_ids.h"

typedef struct buffers {
    loomstep_engine *engine;
    int64_t records, next;
    const int64_t *offsets;
    loomstep_state *state;
    ls_caller_arrays arrays;
} buffers;

static loomstep_status check_ids(const buffers *b, const ls_chunk *chunk, int input, loomstep_error *err) {
    const loomstep_port *port = &b->engine->plan->inputs[input];
    const int32_t *ids = b->arrays.inputs[input];
    uint32_t highest = 0;
    for (int64_t i = chunk->offsets[0]; i < chunk->offsets[chunk->count]; i++)
        highest = LS_MAX(highest, (uint32_t)ids[i]);
    for (int record = 0; highest >= (uint32_t)port->vocabulary && record < chunk->count; record++)
        for (int64_t i = chunk->offsets[record]; i < chunk->offsets[record + 1]; i++)
            if (ids[i] < 0 || ids[i] >= port->vocabulary)
                return ls_reject(err, "record %lld, token %lld of '%s': the id %d is not from 0 to %d",
                                 (long long)chunk->first_record + record + 1,
                                 (long long)(i - chunk->offsets[record]) + 1, port->name, ids[i], port->vocabulary - 1);
    return LOOMSTEP_OK;
}

/* A stream's very first token is the only one that is not scored. */
static loomstep_status check_predicted(const ls_job *job, const ls_chunk *chunk, int input, loomstep_error *err) {
    const loomstep_plan *plan = ((const buffers *)job->context)->engine->plan;
    ls_id_range predicted = ls_predicted_ids(&plan->graph, plan->inputs[input].name, NULL);
    for (int record = 0; predicted.end && record < chunk->count; record++) {
        bool goes_on = job->resumption && job->resumption->seen[chunk->first_record + record] > 0;
        const int32_t *ids = (const int32_t *)chunk->inputs[input] + chunk->offsets[record];
        if (ls_check_predicted(predicted, ids, !goes_on, ls_record_length(chunk, record), 0, err) == LOOMSTEP_OK)
            continue;
        ls_job_locate(job, chunk, record, err);
        return LOOMSTEP_BAD_INPUT;
    }
    return LOOMSTEP_OK;
}

static loomstep_status read_records(ls_job *job, ls_chunk_limits limits, ls_chunk *chunk, bool *last, double *fraction,
                                    loomstep_error *err) {
    buffers *b = job->context;
    chunk->first_record = b->next;
    chunk->offsets = b->offsets ? b->offsets + b->next : NULL;
    chunk->inputs = b->arrays.inputs;
    while (b->next + chunk->count < b->records && chunk->count < limits.records &&
           (!chunk->offsets || chunk->offsets[chunk->count] - chunk->offsets[0] < limits.tokens))
        chunk->count++;
    b->next += chunk->count;
    *last = b->next == b->records;
    *fraction = (double)b->next / (double)LS_MAX(b->records, 1);
    for (int i = 0; chunk->offsets && i < b->engine->plan->input_count; i++) {
        if (!b->engine->plan->inputs[i].vocabulary) continue;
        LS_TRY(check_ids(b, chunk, i, err));
        LS_TRY(check_predicted(job, chunk, i, err));
    }
    return LOOMSTEP_OK;
}

static loomstep_status write_row(ls_job *job, int output, int64_t row, const float *values, loomstep_error *err) {
    (void)err;
    const buffers *b = job->context;
    int width = b->engine->plan->outputs[output].width;
    memcpy(b->arrays.outputs[output] + row * width, values, (size_t)width * sizeof *values);
    return LOOMSTEP_OK;
}

static loomstep_status finish(ls_job *job, loomstep_error *err) {
    const buffers *b = job->context;
    LS_TRY(ls_caller_arrays_hand_back(&b->arrays, err));
    return b->state ? ls_state_save(b->state, b->engine, b->offsets, err) : LOOMSTEP_OK;
}

static loomstep_status check_offsets(const buffers *b, loomstep_error *err) {
    if (!b->offsets) return ls_reject(err, "the model takes sequences, so 'offsets' must not be NULL");
    if (b->offsets[0] != 0) return ls_reject(err, "offsets[0] must be 0");
    for (int64_t i = 0; i < b->records; i++)
        if (b->offsets[i + 1] < b->offsets[i] || b->offsets[i + 1] - b->offsets[i] > LS_LONGEST_RECORD)
            return ls_reject(err, "record %lld: its offsets must rise, by at most %d", (long long)i + 1,
                             LS_LONGEST_RECORD);
    return LOOMSTEP_OK;
}

static loomstep_status take_buffers(buffers *b, const void *const *inputs, float *const *outputs, loomstep_error *err) {
    const loomstep_plan *plan = b->engine->plan;
    bool sequences = ls_graph_takes(&plan->graph, LS_SEQUENCE);
    if (b->records < 0) return ls_reject(err, "too many records");
    if (sequences) LS_TRY(check_offsets(b, err));
    if (!sequences) b->offsets = NULL;
    if (!sequences && !ls_graph_takes(&plan->graph, LS_RECORD)) b->records = 1;
    ls_extent extent = {b->records, b->offsets ? b->offsets[b->records] : 0};
    for (int i = 0; i < plan->input_count; i++)
        if (!inputs || (ls_port_rows(&plan->inputs[i], extent) && !inputs[i]))
            return ls_reject(err, "the input '%s' has no buffer", plan->inputs[i].name);
    for (int i = 0; i < plan->graph.output_count; i++) {
        const loomstep_port *port = &plan->outputs[i];
        if (!outputs || (ls_port_rows(port, extent) && !outputs[i]))
            return ls_reject(err, "the output '%s' has no buffer", port->name);
        if (port->kind == LOOMSTEP_FIXED && !b->records)
            return ls_reject(err, "the fixed output '%s' needs at least one record", port->name);
    }
    return ls_caller_arrays_open(&b->arrays, plan, extent, inputs, outputs, err);
}

static loomstep_status run_in_turn(buffers *b, const loomstep_job_options *options, loomstep_error *err) {
    ls_job job = {.read = read_records, .write = write_row, .finish = finish, .context = b};
    LS_TRY(ls_engine_take_turn_to_infer(b->engine, err));
    loomstep_status status =
        b->state ? ls_state_restore(b->state, b->engine, (size_t)b->records, &job.resumption, err) : LOOMSTEP_OK;
    if (status == LOOMSTEP_OK) status = ls_engine_run_job(b->engine, &job, options, err);
    pthread_mutex_unlock(&b->engine->turn);
    return status;
}

loomstep_status loomstep_engine_run(loomstep_engine *engine, size_t records, const int64_t *offsets,
                                    const void *const *inputs, float *const *outputs, const loomstep_job_options *given,
                                    loomstep_error *err) {
    loomstep_job_options options;
    LS_GIVEN(engine);
    LS_TRY(ls_read_options(given, &options, sizeof options, err));
    buffers b = {engine, (int64_t)records, 0, offsets, options.state};
    loomstep_status status = take_buffers(&b, inputs, outputs, err);
    if (status == LOOMSTEP_OK) status = run_in_turn(&b, &options, err);
    ls_pool_free(&b.arrays.pool);
    return status;
}
