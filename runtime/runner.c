/* The thread of one stream. Nothing here allocates a buffer, and nothing synchronises a whole device. */
#include <sched.h>

#include "base/clock.h"
#include "runtime/executor.h"

static const double SPIN_SECONDS = 2e-3, LONGEST_NAP = 5e-4;

static ls_mark *mark_of(const ls_executor *executor, int step, int64_t window) {
    return &executor->marks[(int64_t)step * executor->ring + window % executor->ring];
}

static const ls_window *window_of(const ls_executor *executor, int64_t window) {
    return &executor->batches[window % executor->schedule->depth].window;
}

static loomstep_status blame(const ls_runner *runner, const ls_step *step, loomstep_status status,
                             loomstep_error *err) {
    if (status == LOOMSTEP_OK || status == LOOMSTEP_CANCELLED) return status;
    ls_error_prefix(err, "%s failed at %s'%s': ", runner->stream->device->info.name,
                    step->kind == LS_COPY ? "the copy of " : "", step->name);
    return LOOMSTEP_DEVICE_ERROR;
}

/* Polls, where a blocking wait could not be broken off. */
static loomstep_status await_event(ls_runner *owner, ls_event *event, loomstep_error *err) {
    ls_device *device = owner->stream->device;
    for (double start = ls_now(); !atomic_load(&owner->done.closed);) {
        bool done;
        LS_TRY(device->ops->query(device, event, &done, err));
        if (done) return LOOMSTEP_OK;
        double waited = ls_now() - start;
        if (waited < LS_MAX(SPIN_SECONDS, owner->done.spin_seconds))
            sched_yield();
        else
            ls_sleep(LS_MIN(waited / 64, LONGEST_NAP));
    }
    return LOOMSTEP_CANCELLED;
}

/* False once the executor is halted. */
static bool await_issue(ls_runner *owner, const ls_step *step, int64_t window) {
    return ls_timeline_wait(&owner->done, window * owner->lane->step_count + step->position + 1);
}

/* LOOMSTEP_CANCELLED once the executor is halted. */
static loomstep_status pass_waits(ls_runner *runner, const ls_step *step, int64_t window, loomstep_error *err) {
    ls_executor *executor = runner->executor;
    for (const ls_wait *wait = step->waits; wait < step->waits + step->wait_count; wait++) {
        const ls_step *other = &executor->schedule->steps[wait->step];
        ls_runner *owner = &executor->runners[other->stream];
        int64_t then = window - wait->lag;
        if (then < 0) continue;
        if (!await_issue(owner, other, then)) return LOOMSTEP_CANCELLED;
        ls_event *event = mark_of(executor, wait->step, then)->finished;
        if (event && runner->stream && runner->stream->device->ops->wait)
            LS_TRY(blame(runner, step, runner->stream->device->ops->wait(runner->stream, event, err), err));
        else if (event)
            LS_TRY(blame(owner, other, await_event(owner, event, err), err));
    }
    return LOOMSTEP_OK;
}

loomstep_status ls_executor_await(ls_executor *executor, int index, int64_t window, loomstep_error *err) {
    const ls_step *step = &executor->schedule->steps[index];
    ls_runner *owner = &executor->runners[step->stream];
    if (!await_issue(owner, step, window)) return LOOMSTEP_CANCELLED;
    ls_event *event = mark_of(executor, index, window)->finished;
    return event ? blame(owner, step, await_event(owner, event, err), err) : LOOMSTEP_OK;
}

/* The rows of a buffer that a piece sees in this window. */
static ls_matrix view(const ls_executor *executor, ls_read read, const ls_piece *piece, int64_t window) {
    const ls_value *value = &executor->schedule->program->values[executor->schedule->buffers[read.buffer].value];
    const ls_window *rows = window_of(executor, window);
    ls_matrix matrix = ls_executor_slot(executor, read.buffer, window - read.lag);
    if (read.lag) return matrix;
    if (value->type.kind != LS_SEQUENCE || !piece)
        return ls_matrix_rows(matrix, 0, ls_value_rows(executor->schedule->program, value, rows));
    int first = LS_MAX(piece->first_step, value->first_step),
        end = LS_MIN(piece->first_step + piece->step_count, value->first_step + value->step_count);
    return ls_matrix_rows(matrix, rows->offsets[first] - rows->offsets[value->first_step],
                          rows->offsets[end] - rows->offsets[first]);
}

static loomstep_status compute(ls_runner *runner, const ls_step *step, int64_t window, loomstep_error *err) {
    const ls_executor *executor = runner->executor;
    const ls_piece *piece = &step->quote.piece;
    const char *weights = executor->crew->weights[runner->lane->device].data;
    ls_matrix outputs[LS_TASK_OUTPUTS] = {0};
    ls_call call = {.piece = piece,
                    .window = window_of(executor, window),
                    .input_count = step->read_count - step->needs_layout,
                    .inputs = runner->inputs,
                    .outputs = outputs,
                    .packed = weights ? weights + step->packed_offset : NULL,
                    .workspace = executor->arenas[runner->lane->device].data + runner->lane->workspace_offset};
    if (call.window->forward_only && piece->of->learning.forward) return LOOMSTEP_OK;
    for (int i = 0; i < step->read_count; i++) runner->inputs[i] = view(executor, step->reads[i], piece, window);
    for (int i = 0; i < step->write_count; i++)
        if (step->writes[i] != LS_NONE) outputs[i] = view(executor, (ls_read){step->writes[i], 0}, piece, window);
    if (step->needs_layout)
        call.layout = ls_layout_at(runner->inputs[call.input_count].data, executor->schedule->program->lowering.steps,
                                   call.window->rows);
    return ls_launch(runner->stream, &call, err);
}

static loomstep_status copy(ls_runner *runner, const ls_step *step, int64_t window, size_t *bytes,
                            loomstep_error *err) {
    const ls_executor *executor = runner->executor;
    ls_device *const *devices = executor->crew->machine->devices;
    ls_matrix from = view(executor, step->reads[0], NULL, window),
              to = ls_executor_slot(executor, step->writes[0], window);
    *bytes = (size_t)from.rows * from.pitch * ls_dtype_size(from.dtype);
    ls_transfer transfer = {to.data, from.data, devices[runner->lane->to], devices[runner->lane->from], *bytes};
    return *bytes ? runner->stream->device->ops->copy(runner->stream, &transfer, err) : LOOMSTEP_OK;
}

static loomstep_status issue(ls_runner *runner, const ls_step *step, int64_t window, ls_mark *mark,
                             loomstep_error *err) {
    const ls_device_ops *ops = runner->stream->device->ops;
    if (mark->started) LS_TRY(ops->record(runner->stream, mark->started, err));
    if (!atomic_load(&runner->executor->crew->abandoned))
        LS_TRY(step->kind == LS_COPY ? copy(runner, step, window, &mark->bytes, err)
                                     : compute(runner, step, window, err));
    return mark->finished ? ops->record(runner->stream, mark->finished, err) : LOOMSTEP_OK;
}

static loomstep_status run_device_stream(ls_runner *runner, loomstep_error *err) {
    ls_executor *executor = runner->executor;
    for (int64_t window = 0;; window++)
        for (int i = 0; i < runner->lane->step_count; i++) {
            const ls_step *step = &executor->schedule->steps[runner->lane->steps[i]];
            ls_mark *mark = mark_of(executor, runner->lane->steps[i], window);
            LS_TRY(pass_waits(runner, step, window, err));
            mark->start = ls_now();
            LS_TRY(blame(runner, step, issue(runner, step, window, mark, err), err));
            mark->seconds = ls_now() - mark->start;
            ls_timeline_advance(&runner->done);
        }
}

static void refuse_misfit(const ls_executor *executor, ls_job *job) {
    ls_ticket misfit = ls_batcher_misfit(executor->batcher);
    if (!misfit.chunk) return;
    int record = misfit.chunk->order[misfit.position];
    long long length = ls_record_length(misfit.chunk, record);
    loomstep_error error;
    ls_error_set(&error, LOOMSTEP_BAD_INPUT,
                 "it has %lld tokens, and a reversed layer needs them all in one window of %d: give --window %lld or "
                 "more",
                 length, executor->schedule->program->lowering.steps, length);
    ls_job_locate(job, misfit.chunk, record, &error);
    ls_job_fail(job, &error);
}

static bool fill_from_batcher(ls_executor *executor, int64_t window) {
    ls_batch *batch = &executor->batches[window % executor->schedule->depth];
    if (!ls_batcher_next(executor->batcher, batch, ls_executor_slot(executor, 0, window).data)) return false;
    ls_write_inputs(executor, window);
    return true;
}

static loomstep_status fill_round(ls_runner *runner, int64_t *window, loomstep_error *err) {
    ls_executor *executor = runner->executor;
    ls_job *job = executor->crew->job;
    if (!job->fill)
        ls_batcher_start(executor->batcher,
                         (ls_feed){&job->queue, executor->index, job->share_prefixes, job->resumption,
                                   executor->schedule->program->lowering.token_limit});
    /* A leader waits for windows by their numbers, so its rounds are never cut short. */
    for (; job->fill || !atomic_load(&executor->crew->abandoned); ++*window) {
        ls_mark *mark = mark_of(executor, 0, *window);
        LS_TRY(pass_waits(runner, executor->schedule->steps, *window, err));
        mark->start = ls_now();
        if (!(job->fill ? job->fill(job, executor, *window) : fill_from_batcher(executor, *window))) break;
        mark->seconds = ls_now() - mark->start;
        ls_timeline_advance(&runner->done);
    }
    refuse_misfit(executor, job);
    return ls_timeline_wait(&executor->runners[executor->runner_count - 1].done, *window) ? LOOMSTEP_OK
                                                                                          : LOOMSTEP_CANCELLED;
}

static loomstep_status run_fill(ls_runner *runner, loomstep_error *err) {
    ls_crew *crew = runner->executor->crew;
    int64_t window = 0;
    for (int64_t round = 1; ls_timeline_wait(&crew->rounds_started, round); round++) {
        LS_TRY(fill_round(runner, &window, err));
        ls_timeline_advance(&crew->replicas_finished);
    }
    return LOOMSTEP_CANCELLED;
}

static loomstep_status collect_times(ls_executor *executor, int64_t window, loomstep_error *err) {
    for (int i = 0; i < executor->schedule->step_count; i++) {
        const ls_runner *runner = &executor->runners[executor->schedule->steps[i].stream];
        const ls_mark *mark = mark_of(executor, i, window);
        ls_interval span = {i, window, mark->start, mark->seconds};
        if (mark->started) {
            ls_device *device = runner->stream->device;
            LS_TRY(device->ops->elapsed(device, runner->epoch, mark->started, &span.start, err));
            LS_TRY(device->ops->elapsed(device, mark->started, mark->finished, &span.seconds, err));
            span.start += runner->epoch_time;
        }
        executor->totals.steps[i].seconds += span.seconds;
        executor->totals.steps[i].bytes += (double)mark->bytes;
        if (executor->span_count < executor->span_room) executor->spans[executor->span_count++] = span;
    }
    return LOOMSTEP_OK;
}

/* A GPU that faults may let those that wait for it go on, with stale data. Only its own events tell of the fault. */
static loomstep_status check_gpus(ls_executor *executor, int64_t window, loomstep_error *err) {
    for (ls_runner *runner = executor->runners; runner < executor->runners + executor->runner_count; runner++) {
        int last = runner->lane->steps[runner->lane->step_count - 1];
        ls_event *event = mark_of(executor, last, window)->finished;
        if (event && runner->lane->kind == LS_COMPUTE)
            LS_TRY(blame(runner, &executor->schedule->steps[last], await_event(runner, event, err), err));
    }
    return LOOMSTEP_OK;
}

static loomstep_status run_drain(ls_runner *runner, loomstep_error *err) {
    ls_executor *executor = runner->executor;
    int index = runner->lane->steps[0];
    for (int64_t window = 0;; window++) {
        ls_mark *mark = mark_of(executor, index, window);
        LS_TRY(pass_waits(runner, &executor->schedule->steps[index], window, err));
        LS_TRY(check_gpus(executor, window, err));
        mark->start = ls_now();
        if (!atomic_load(&executor->crew->abandoned)) {
            ls_job *job = executor->crew->job;
            if (job->drain)
                job->drain(job, executor, window);
            else
                ls_deliver_outputs(executor, window);
            mark->seconds = ls_now() - mark->start;
            if (executor->crew->measure) LS_TRY(collect_times(executor, window, err));
        }
        ls_timeline_advance(&runner->done);
    }
}

void *ls_runner_main(void *context) {
    ls_runner *runner = context;
    loomstep_error error = {0};
    ls_step_kind kind = runner->lane->kind;
    loomstep_status status = kind == LS_FILL    ? run_fill(runner, &error)
                             : kind == LS_DRAIN ? run_drain(runner, &error)
                                                : run_device_stream(runner, &error);
    error.status = LOOMSTEP_DEVICE_ERROR;
    if (status != LOOMSTEP_CANCELLED) runner->executor->crew->fail(runner->executor->crew, &error);
    return NULL;
}
