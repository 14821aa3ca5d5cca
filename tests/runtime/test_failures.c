/* A device that fails or stalls, and a caller who cancels: the job ends with its cause, and nothing hangs or leaks. */
#include <math.h>

#include "base/clock.h"
#include "tests/runtime/small_models.h"
#include "tests/support/meddler.h"

enum { RECORDS = 9 };
static const int LENGTHS[] = {9, 0, 4, 13, 6};

static loomstep_plan_options spread_over(const char *devices) {
    return (loomstep_plan_options){
        .flags = LOOMSTEP_NO_PREFIX_SHARING, .devices = devices, .placement = "round-robin", .batch = 3, .window = 4};
}

static void assert_all_released(const meddler *meddling) {
    assert_int_equal(meddling->live_allocations, 0);
    assert_int_equal(meddling->live_streams, 0);
}

/* False when the job was over before the call's turn came. */
static bool break_call(const workload *work, const loomstep_plan *plan, meddler *meddling, device_call call, int turn) {
    loomstep_error error;
    loomstep_engine *engine;
    meddling->broken = call;
    meddling->countdown = turn;
    meddling->victim = NULL;
    loomstep_status status = loomstep_engine_create(plan, NULL, &engine, &error);
    assert_true((status == LOOMSTEP_OK) == (engine != NULL));
    if (engine) status = run_and_check(work, engine, NULL, RECORDS, &error);
    const ls_device *victim = meddling->victim;
    if (victim) {
        assert_fails(status, call < LAUNCH_CALL ? LOOMSTEP_NO_MEMORY : LOOMSTEP_DEVICE_ERROR, INJECTED_FAULT);
        require(call < LAUNCH_CALL || strstr(error.message, victim->info.name), "'%s' lacks the device", error.message);
        if (engine) assert_fails(run_and_check(work, engine, NULL, 1, &error), LOOMSTEP_DEVICE_ERROR, INJECTED_FAULT);
    } else {
        assert_ok(status);
    }
    loomstep_engine_free(engine);
    assert_all_released(meddling);
    return victim;
}

/* Each of the first calls in turn, then ever fewer, until the job outlasts none. The plan serves throughout. */
static void break_every_kind_of_call(loomstep_plan_options options, int sparseness) {
    workload *work = solved_workload(PER_TOKEN_MODEL, LENGTHS, LS_COUNT(LENGTHS));
    loomstep_plan *plan = workload_plan(work, options);
    meddler meddling = {.longest_delay = 5e-5};
    meddle_with(plan, &meddling);
    for (device_call call = ALLOCATE_CALL; call < DEVICE_CALLS; call++) {
        int turn = 1;
        while (break_call(work, plan, &meddling, call, turn)) turn += 1 + turn * sparseness / 8;
        assert_true(turn > 2);
    }
    loomstep_plan_free(plan);
    workload_free(work);
}

static void a_failing_call_ends_the_job_with_its_cause(void **state) {
    (void)state;
    loomstep_plan_options options = spread_over("cpu:0,cpu:1,cpu:2");
    break_every_kind_of_call(options, 1);
    options.shards = 2;
    break_every_kind_of_call(options, 8);
    scratch_path replicas = save_replicas("cpu", 3);
    options.placement = replicas.text;
    options.shards = 0;
    break_every_kind_of_call(options, 2);
}

static void a_failing_call_ends_the_job_on_the_gpu(void **state) {
    (void)state;
    if (!gpu_is_present()) skip();
    break_every_kind_of_call(spread_over("gpu:0,cpu:0"), 8);
}

typedef struct onlooker {
    meddler *meddling;
    int calls;
} onlooker;

static void a_stalled_device_is_named(void **state) {
    (void)state;
    loomstep_error error;
    workload *work = solved_workload(POOLED_MODEL, LENGTHS, LS_COUNT(LENGTHS));
    for (device_call call = LAUNCH_CALL; call <= COPY_CALL; call++) {
        loomstep_plan *plan = workload_plan(work, spread_over("cpu:0,cpu:1,cpu:2"));
        loomstep_engine *engine;
        loomstep_engine_options options = {.struct_size = sizeof options, .stall_seconds = 0.3};
        meddler meddling = {.broken = call, .countdown = INT32_MAX, .stalls = true};
        meddle_with(plan, &meddling);
        assert_ok(loomstep_engine_create(plan, &options, &engine, &error));
        meddling.countdown = 2;
        assert_fails(run_and_check(work, engine, NULL, RECORDS, &error), LOOMSTEP_DEVICE_ERROR,
                     "has made no progress for 0.3 s");
        require(strncmp(error.message, meddling.victim->info.name, strlen("cpu:0")) == 0, "'%s' does not blame %s",
                error.message, meddling.victim->info.name);
        assert_true((strstr(error.message, "the copy of") != NULL) == (call == COPY_CALL));
        assert_fails(run_and_check(work, engine, NULL, 1, &error), LOOMSTEP_DEVICE_ERROR, "has made no progress");
        meddling.released = true;
        stop_engine(engine);
        assert_all_released(&meddling);
    }
    workload_free(work);
}

/* The device stays held after the pause, so that the engine sees no step finish across it. */
static int pause_then_release(void *context, const loomstep_progress *progress) {
    (void)progress;
    onlooker *self = context;
    if (!self->meddling->victim) return 0;
    if (++self->calls == 3) ls_sleep(1.6);
    if (self->calls == 4) self->meddling->released = true;
    return 0;
}

static void time_spent_suspended_is_no_stall(void **state) {
    (void)state;
    loomstep_error error;
    loomstep_engine *engine;
    workload *work = solved_workload(POOLED_MODEL, LENGTHS, LS_COUNT(LENGTHS));
    loomstep_plan *plan = workload_plan(work, spread_over("cpu:0"));
    loomstep_engine_options options = {.struct_size = sizeof options, .stall_seconds = 1.5};
    meddler meddling = {.broken = LAUNCH_CALL, .stalls = true};
    meddle_with(plan, &meddling);
    assert_ok(loomstep_engine_create(plan, &options, &engine, &error));
    job_arrays *job = job_create(work, plan, NULL, RECORDS);
    loomstep_job_options pausing = {sizeof pausing, pause_then_release, &(onlooker){&meddling}};
    meddling.countdown = 2;
    assert_ok(job_run(job, engine, &pausing, &error));
    assert_ok(job_check(job, &error));
    job_free(job);
    stop_engine(engine);
    workload_free(work);
}

/* Freeing must return, and yet leave the stuck thread everything that it may touch once it wakes. */
static void an_engine_that_stays_stuck_is_left_behind(void **state) {
    (void)state;
    loomstep_error error;
    loomstep_engine *engine;
    workload *work = solved_workload(POOLED_MODEL, LENGTHS, LS_COUNT(LENGTHS));
    loomstep_plan *plan = workload_plan(work, spread_over("cpu:0,cpu:1"));
    meddler meddling = {.broken = LAUNCH_CALL, .stalls = true};
    meddle_with(plan, &meddling);
    assert_ok(loomstep_engine_create(plan, &(loomstep_engine_options){sizeof(loomstep_engine_options), 0, 0.3}, &engine,
                                     &error));
    meddling.countdown = 2;
    assert_fails(run_and_check(work, engine, NULL, RECORDS, &error), LOOMSTEP_DEVICE_ERROR, "has made no progress");
    stop_engine(engine);
    loomstep_model_free(work->model);
    assert_true(meddling.live_allocations > 0);

    meddling.released = true;
    plan->held_by_stalled_engine = work->model->held_by_stalled_engine = false;
    stop_engine(engine);
    assert_all_released(&meddling);
    workload_free(work);
}

/* A device is held until the caller is first asked, so the job cannot end before. */
static int cancel(void *context, const loomstep_progress *progress) {
    onlooker *self = context;
    if (!self->meddling->victim) return 0;
    self->calls += progress->fraction < 1 ? 1 : 100;
    self->meddling->countdown = 0;
    self->meddling->released = true;
    return 1;
}

static void cancel_twice(loomstep_plan_options options) {
    enum { MANY_RECORDS = 50000 };
    loomstep_error error;
    workload *work = solved_workload(POOLED_MODEL, LENGTHS, LS_COUNT(LENGTHS));
    loomstep_plan *plan = workload_plan(work, options);
    meddler meddling = {.broken = LAUNCH_CALL, .stalls = true};
    meddle_with(plan, &meddling);
    loomstep_engine *engine = start_engine(plan);
    job_arrays *job = job_create(work, plan, NULL, MANY_RECORDS);
    for (int round = 0; round < 2; round++) {
        onlooker caller = {&meddling};
        loomstep_job_options cancelling = {sizeof cancelling, cancel, &caller};
        meddling.victim = NULL;
        meddling.released = false;
        meddling.countdown = 3 + 20 * round;
        assert_fails(job_run(job, engine, &cancelling, &error), LOOMSTEP_CANCELLED, "cancelled");
        assert_int_equal(caller.calls, 1);
        assert_ok(run_and_check(work, engine, NULL, RECORDS, &error));
    }
    job_free(job);
    stop_engine(engine);
    assert_all_released(&meddling);
    workload_free(work);
}

static void a_cancelled_engine_takes_the_next_job(void **state) {
    (void)state;
    loomstep_plan_options options = spread_over("cpu:0,cpu:1");
    cancel_twice(options);
    scratch_path replicas = save_replicas("cpu", 2);
    options.placement = replicas.text;
    cancel_twice(options);
}

static void a_cancelled_gpu_takes_the_next_job(void **state) {
    (void)state;
    if (!gpu_is_present()) skip();
    cancel_twice(spread_over("gpu:0,cpu:0"));
}

/* Whatever lies between a NaN and the output, the record is named and its neighbours' jobs are unharmed. */
static void refuse_a_nan(const char *device) {
    static const char *const OPS[] = {"relu",
                                      "sigmoid",
                                      "tanh",
                                      "softmax",
                                      "log_softmax",
                                      "max",
                                      "mean",
                                      "lstm, units: 5",
                                      "mlstm, units: 5, weights: w",
                                      "linear, units: 5, weight: w"};
    loomstep_error error;
    for (int i = 0; i < LS_COUNT(OPS); i++) {
        char yaml[256];
        snprintf(yaml, sizeof yaml,
                 "format: 1\ninputs: {x: {kind: sequence, width: 3}}\nnodes: [{name: y, input: x, op: %s}]\n"
                 "outputs: [y]\n",
                 OPS[i]);
        workload *work = solved_workload(yaml, LENGTHS, LS_COUNT(LENGTHS));
        loomstep_engine *engine = start_engine(workload_plan(work, spread_over(device)));
        job_arrays *job = job_create(work, engine->plan, NULL, RECORDS);
        ((float *)job->inputs[0])[3 * (job->offsets[3] + 5) + 1] = NAN;
        require(job_run(job, engine, NULL, &error) == LOOMSTEP_NOT_FINITE, "%s hides a NaN", OPS[i]);
        assert_fails(error.status, LOOMSTEP_NOT_FINITE, "record 4: 'y");
        assert_ok(run_and_check(work, engine, NULL, RECORDS, &error));
        job_free(job);
        stop_engine(engine);
        workload_free(work);
    }
}

static void a_nan_names_its_record(void **state) {
    (void)state;
    refuse_a_nan("cpu:0");
}

static void a_nan_names_its_record_on_the_gpu(void **state) {
    (void)state;
    if (!gpu_is_present()) skip();
    refuse_a_nan("gpu:0");
}

static void a_bad_id_in_a_late_chunk_ends_only_its_job(void **state) {
    (void)state;
    enum { MANY_RECORDS = 40000 };
    loomstep_error error;
    workload *work = solved_workload(POOLED_MODEL, (int[]){1}, 1);
    loomstep_engine *engine = start_engine(workload_plan(work, (loomstep_plan_options){.devices = "cpu:0"}));
    job_arrays *job = job_create(work, engine->plan, NULL, MANY_RECORDS);
    ((int32_t *)job->inputs[0])[MANY_RECORDS - 1] = -1;
    assert_fails(job_run(job, engine, NULL, &error), LOOMSTEP_BAD_INPUT, "record 40000, token 1 of 'ids': the id -1");
    assert_ok(run_and_check(work, engine, NULL, RECORDS, &error));
    job_free(job);
    stop_engine(engine);
    workload_free(work);
}

int main(void) {
    enum { SECONDS_THAT_MEAN_A_HANG = 280 };
    const struct CMUnitTest tests[] = {scratch_test(a_failing_call_ends_the_job_with_its_cause),
                                       cmocka_unit_test(a_failing_call_ends_the_job_on_the_gpu),
                                       cmocka_unit_test(a_stalled_device_is_named),
                                       cmocka_unit_test(time_spent_suspended_is_no_stall),
                                       cmocka_unit_test(an_engine_that_stays_stuck_is_left_behind),
                                       scratch_test(a_cancelled_engine_takes_the_next_job),
                                       cmocka_unit_test(a_cancelled_gpu_takes_the_next_job),
                                       cmocka_unit_test(a_nan_names_its_record),
                                       cmocka_unit_test(a_nan_names_its_record_on_the_gpu),
                                       cmocka_unit_test(a_bad_id_in_a_late_chunk_ends_only_its_job)};
    alarm(SECONDS_THAT_MEAN_A_HANG);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
