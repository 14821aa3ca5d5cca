/* An engine's life: starting it, running a job on it while watching over it, and stopping it. */
#include <math.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "runtime/handles.h"

enum { MOST_WRITERS = 8 };
static const double USUAL_STALL_SECONDS = 300, PARTING_SECONDS = 2;
static const double FOR_EVER = 1e9; /* and still a time that a timespec can hold */

static void halt(loomstep_engine *engine) {
    atomic_store(&engine->crew.abandoned, true);
    /* First, or a leader that woke could end its job while the executors still read it. */
    ls_timeline_close(&engine->crew.leaders_finished);
    ls_timeline_close(&engine->crew.rounds_started);
    ls_timeline_close(&engine->crew.replicas_finished);
    for (int i = 0; i < engine->executor_count; i++) ls_executor_halt(&engine->executors[i]);
}

static void fail(ls_crew *crew, const loomstep_error *error) {
    loomstep_engine *engine = (loomstep_engine *)crew;
    pthread_mutex_lock(&engine->guard);
    if (engine->failure.status == LOOMSTEP_OK) engine->failure = *error;
    if (crew->job) ls_job_fail(crew->job, error);
    halt(engine);
    pthread_mutex_unlock(&engine->guard);
}

static bool join(loomstep_engine *engine, double seconds) {
    bool all = true;
    for (int i = 0; i < engine->executor_count; i++) all &= ls_executor_join(&engine->executors[i], seconds);
    return all;
}

static loomstep_status start(loomstep_engine *engine, loomstep_error *err) {
    const ls_placement *placement = &engine->plan->placement;
    int writers = LS_MAX(1, LS_MIN(MOST_WRITERS, ls_usable_cores() / 2 / placement->replica_count));
    LS_TRY(ls_engine_load_weights(engine, err));
    for (int r = 0; r < placement->replica_count; r++) {
        engine->executor_count++;
        LS_TRY(
            ls_executor_open(&engine->executors[r], &engine->crew, r, &placement->replicas[r]->schedule, writers, err));
    }
    return LOOMSTEP_OK;
}

loomstep_status loomstep_engine_create(const loomstep_plan *plan, const loomstep_engine_options *given,
                                       loomstep_engine **engine, loomstep_error *err) {
    loomstep_engine_options options;
    LS_GIVEN(engine);
    *engine = NULL;
    LS_GIVEN(plan);
    LS_TRY(ls_read_options(given, &options, sizeof options, err));
    if (!(options.stall_seconds >= 0)) return ls_reject(err, "stall_seconds must not be negative");
    if (!plan->machine.devices[0]) return ls_reject(err, "this plan is for a described machine, so it cannot run here");
    if (plan->model->why_no_weights) return ls_reject(err, "%s", plan->model->why_no_weights);
    loomstep_engine *made = calloc(1, sizeof *made);
    LS_NEED(made);
    made->plan = plan;
    made->process = getpid();
    made->crew.machine = &plan->machine;
    made->crew.measure = options.measure || plan->training;
    made->crew.keep_spans = options.measure;
    made->crew.fail = fail;
    made->stall_seconds = options.stall_seconds > 0 ? fmin(options.stall_seconds, FOR_EVER) : USUAL_STALL_SECONDS;
    made->created = ls_now();
    pthread_mutexattr_t checked;
    pthread_mutexattr_init(&checked);
    pthread_mutexattr_settype(&checked, PTHREAD_MUTEX_ERRORCHECK);
    pthread_mutex_init(&made->turn, &checked);
    pthread_mutexattr_destroy(&checked);
    pthread_mutex_init(&made->guard, NULL);
    ls_timeline_init(&made->crew.rounds_started);
    ls_timeline_init(&made->crew.replicas_finished);
    ls_timeline_init(&made->crew.leaders_finished);
    loomstep_status status = start(made, err);
    if (status == LOOMSTEP_OK)
        *engine = made;
    else
        loomstep_engine_free(made);
    return status;
}

/* Releasing a GPU's memory waits for its work, which on a stalled one never ends. */
static bool gpu_may_be_stuck(const loomstep_engine *engine) {
    const ls_topology *topology = &engine->plan->machine.topology;
    for (int d = 0; engine->stalled && d < topology->device_count; d++)
        if (ls_is_gpu(topology, d)) return true;
    return false;
}

void loomstep_engine_free(loomstep_engine *engine) {
    if (!engine || engine->process != getpid()) return;
    halt(engine);
    if (!join(engine, engine->stalled ? PARTING_SECONDS : engine->stall_seconds) || gpu_may_be_stuck(engine)) {
        atomic_store(&((loomstep_plan *)engine->plan)->held_by_stalled_engine, true);
        atomic_store(&((loomstep_model *)engine->plan->model)->held_by_stalled_engine, true);
        return;
    }
    for (int i = 0; i < engine->executor_count; i++) ls_executor_close(&engine->executors[i]);
    for (int d = 0; d < LS_MAX_DEVICES; d++) ls_memory_release(&engine->crew.weights[d]);
    ls_timeline_destroy(&engine->crew.rounds_started);
    ls_timeline_destroy(&engine->crew.replicas_finished);
    ls_timeline_destroy(&engine->crew.leaders_finished);
    pthread_mutex_destroy(&engine->turn);
    pthread_mutex_destroy(&engine->guard);
    free(engine);
}

static loomstep_progress progress_of(ls_job *job, double started) {
    pthread_mutex_lock(&job->queue.mutex);
    const ls_queue *queue = &job->queue;
    loomstep_progress progress = {queue->finished_records, queue->finished_tokens, atomic_load(&job->computed_tokens),
                                  .fraction = -1};
    double queued = (double)queue->read_work, left = (double)(queue->waiting + queue->all_held),
           earlier = (double)atomic_load(&job->earlier_work), read = atomic_load(&job->read_fraction);
    if (job->lead) progress = job->progress;
    progress.seconds = ls_now() - started;
    pthread_mutex_unlock(&job->queue.mutex);
    if (read >= 0) progress.fraction = fmin(read * (queued - left) / fmax(queued + (1 - read) * earlier, 1), 0.999);
    return progress;
}

typedef struct pulse {
    int64_t value;
    ls_stopwatch since;
} pulse;

static void check_pulse(loomstep_engine *engine, ls_executor *executor, pulse *last) {
    int64_t value = ls_executor_pulse(executor);
    if (value < 0 || value != last->value) *last = (pulse){value, ls_stopwatch_start()};
    if (ls_stopwatch_read(&last->since) < engine->stall_seconds) return;
    const ls_step *step = ls_executor_holdup(executor);
    int device = executor->schedule->streams[step->stream].device;
    if (device == LS_HOST) return; /* a slow disk or reader is not a broken device */
    loomstep_error error;
    ls_error_set(&error, LOOMSTEP_DEVICE_ERROR, "%s has made no progress for %g s, at or before %s'%s'",
                 engine->plan->machine.topology.devices[device].name, engine->stall_seconds,
                 step->kind == LS_COPY ? "the copy of " : "", step->name);
    engine->stalled = true;
    fail(&engine->crew, &error);
}

static void watch(loomstep_engine *engine, ls_job *job, const loomstep_job_options *options, int64_t all_finished,
                  double started) {
    ls_timeline *finished = job->lead ? &engine->crew.leaders_finished : &engine->crew.replicas_finished;
    pulse pulses[LS_MAX_DEVICES];
    for (int i = 0; i < LS_MAX_DEVICES; i++) pulses[i] = (pulse){.value = -1};
    while (!ls_timeline_wait_for(finished, all_finished, LS_TICK_SECONDS)) {
        if (atomic_load(&finished->closed)) {
            join(engine, engine->stalled ? 0 : PARTING_SECONDS);
            return;
        }
        loomstep_progress progress = progress_of(job, started);
        if (options->progress && !atomic_load(job->abandoned) && options->progress(options->context, &progress))
            ls_job_fail(job, &(loomstep_error){LOOMSTEP_CANCELLED, "cancelled"});
        for (int i = 0; i < engine->executor_count; i++) check_pulse(engine, &engine->executors[i], &pulses[i]);
    }
}

static void open_job(loomstep_engine *engine, ls_job *job) {
    const ls_placement *placement = &engine->plan->placement;
    double rates[LS_MAX_DEVICES] = {0};
    int rows = 0;
    for (int r = 0; r < (job->resumption ? 1 : placement->replica_count); r++) {
        rates[r] = ls_replica_rate(placement->replicas[r]);
        rows += placement->replicas[r]->program->lowering.rows;
    }
    ls_queue_init(&job->queue, rates, placement->replica_count, rows);
    job->share_prefixes = engine->plan->share_prefixes && !job->resumption;
    job->abandoned = &engine->crew.abandoned;
    atomic_store(&job->read_fraction, -1);
}

/* Makes `job` the one that a failing device ends, unless one has failed already. */
static loomstep_status set_job(loomstep_engine *engine, ls_job *job, loomstep_error *err) {
    pthread_mutex_lock(&engine->guard);
    loomstep_status status = engine->failure.status;
    if (status != LOOMSTEP_OK && err) *err = engine->failure;
    engine->crew.job = status == LOOMSTEP_OK ? job : NULL;
    if (engine->crew.job) atomic_store(&engine->crew.abandoned, false);
    pthread_mutex_unlock(&engine->guard);
    return status;
}

static void *read_chunks(void *context) {
    loomstep_engine *engine = context;
    engine->helper = gettid();
    ls_job_read_chunks(engine->crew.job);
    engine->helper = 0;
    return NULL;
}

static void run_one_round(loomstep_engine *engine, ls_job *job, const loomstep_job_options *options, double started) {
    pthread_t reader;
    loomstep_error error;
    bool reading = job->read_may_block || ls_job_read_first_chunk(job);
    if (reading && ls_thread_start(&reader, read_chunks, engine, &error) != LOOMSTEP_OK) {
        ls_job_fail(job, &error);
        reading = false;
    }
    int64_t all_finished = ls_timeline_value(&engine->crew.replicas_finished) + engine->executor_count;
    ls_timeline_advance(&engine->crew.rounds_started);
    watch(engine, job, options, all_finished, started);
    if (reading) pthread_join(reader, NULL);
}

static void *lead(void *context) {
    loomstep_engine *engine = context;
    ls_crew *crew = &engine->crew;
    loomstep_error error = {0};
    engine->helper = gettid();
    error.status = crew->job->lead(crew->job, &error);
    engine->helper = 0;
    crew->job->outcome = error;
    ls_timeline_advance(&crew->leaders_finished);
    return NULL;
}

static void run_led(loomstep_engine *engine, ls_job *job, const loomstep_job_options *options, double started) {
    pthread_t leader;
    int64_t finished = ls_timeline_value(&engine->crew.leaders_finished) + 1;
    if (ls_thread_start(&leader, lead, engine, &job->outcome) != LOOMSTEP_OK) return;
    watch(engine, job, options, finished, started);
    pthread_join(leader, NULL);
}

static loomstep_status drive(loomstep_engine *engine, ls_job *job, const loomstep_job_options *options, double started,
                             loomstep_error *err) {
    LS_TRY(set_job(engine, job, err));
    (job->lead ? run_led : run_one_round)(engine, job, options, started);
    LS_TRY(set_job(engine, NULL, err));
    /* A leader knows best how its job ended: it may have finished, or met a full disk, after it was cancelled. */
    if (job->lead) job->error = job->outcome;
    if (job->error.status != LOOMSTEP_OK && err) *err = job->error;
    return job->error.status;
}

loomstep_status ls_engine_take_turn(loomstep_engine *engine, loomstep_error *err) {
    if (engine->process != getpid()) return ls_reject(err, "an engine does not survive a fork; create another");
    return engine->helper == gettid() || pthread_mutex_lock(&engine->turn)
               ? ls_reject(err, "a job's callback cannot use the engine that runs the job")
               : LOOMSTEP_OK;
}

loomstep_status ls_engine_take_turn_to_infer(loomstep_engine *engine, loomstep_error *err) {
    return engine->plan->training ? ls_reject(err, "this engine's plan is for training")
                                  : ls_engine_take_turn(engine, err);
}

loomstep_status ls_engine_run_job(loomstep_engine *engine, ls_job *job, const loomstep_job_options *options,
                                  loomstep_error *err) {
    double started = ls_now();
    open_job(engine, job);
    loomstep_status status = drive(engine, job, options, started, err);
    loomstep_progress progress = progress_of(job, started);
    engine->totals.records += progress.records;
    engine->totals.tokens += progress.tokens;
    engine->totals.seconds += progress.seconds;
    ls_queue_destroy(&job->queue);
    job->options = options;
    job->progress = progress;
    job->started = started;
    if (status == LOOMSTEP_OK && job->finish) status = job->finish(job, err);
    progress = job->progress;
    progress.fraction = 1;
    progress.seconds = ls_now() - started;
    if (status == LOOMSTEP_OK && options->progress) options->progress(options->context, &progress);
    return status;
}

loomstep_status loomstep_engine_report(loomstep_engine *engine, loomstep_report report, char **text,
                                       loomstep_error *err) {
    LS_GIVEN(engine);
    LS_GIVEN(text);
    LS_TRY(ls_engine_take_turn(engine, err));
    for (int r = 0; r < engine->executor_count; r++) engine->totals.replicas[r] = engine->executors[r].totals;
    loomstep_status status = report == LOOMSTEP_REPORT_TRACE
                                 ? ls_engine_trace(engine, text, err)
                                 : ls_report(engine->plan, &engine->totals, report, text, err);
    pthread_mutex_unlock(&engine->turn);
    return status;
}
