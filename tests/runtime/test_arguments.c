/* The public header's promises about option structs, NULLs and callbacks. */
#include <math.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/runtime/small_models.h"

/* Programs built against a release depend on these. */
_Static_assert(offsetof(loomstep_model_options, tensor_count) == 40, "released fields stay put");
_Static_assert(offsetof(loomstep_plan_options, context) == 104, "released fields stay put");
_Static_assert(offsetof(loomstep_engine_options, stall_seconds) == 8, "released fields stay put");
_Static_assert(offsetof(loomstep_job_options, state) == 24, "released fields stay put");
_Static_assert(sizeof(loomstep_error) == 1024, "callers allocate it");

static const int LENGTHS[] = {3, 0, 5};

/* It has no class for the gap, id 0. */
static const char GAPPED_MODEL[] = "format: 1\ntokenizer: {alphabet: '-ab'}\nnodes:\n"
                                   "  - {name: logits, op: embedding, input: tokens, weight: e, width: 2}\n"
                                   "  - {name: nll, op: nll, inputs: [logits, tokens], first_token: 1}\n"
                                   "outputs: [nll]\n";

typedef struct handles {
    workload *work;
    loomstep_engine *engine;
    const loomstep_plan *plan;
    job_arrays *job;
} handles;

static int open_handles(void **state) {
    static handles h;
    h.work = solved_workload(PER_TOKEN_MODEL, LENGTHS, LS_COUNT(LENGTHS));
    h.plan = workload_plan(h.work, (loomstep_plan_options){.devices = "cpu:0", .batch = 2});
    h.engine = start_engine(h.plan);
    h.job = job_create(h.work, h.plan, NULL, LS_COUNT(LENGTHS));
    *state = &h;
    return 0;
}

static int close_handles(void **state) {
    handles *h = *state;
    job_free(h->job);
    stop_engine(h->engine);
    workload_free(h->work);
    return 0;
}

static loomstep_status use_options(handles *h, int which, const void *options, loomstep_error *err) {
    loomstep_model *model = NULL;
    loomstep_plan *plan = NULL;
    loomstep_engine *engine = NULL;
    loomstep_status status = which == 0   ? loomstep_model_load("models/towers.yaml", options, &model, err)
                             : which == 1 ? loomstep_plan_create(h->work->model, options, &plan, err)
                             : which == 2 ? loomstep_engine_create(h->plan, options, &engine, err)
                                          : job_run(h->job, h->engine, options, err);
    loomstep_engine_free(engine);
    loomstep_plan_free(plan);
    loomstep_model_free(model);
    return status;
}

static void option_structs_of_other_releases(void **state) {
    loomstep_error error;
    (void)gpu_is_present(); /* default options use a GPU if there is one */
    for (int which = 0; which < 4; which++) {
        uint32_t words[128] = {0};
        assert_ok(use_options(*state, which, NULL, &error));
        assert_fails(use_options(*state, which, words, &error), LOOMSTEP_BAD_INPUT, "set struct_size");
        words[0] = UINT32_MAX;
        assert_fails(use_options(*state, which, words, &error), LOOMSTEP_BAD_INPUT, "set struct_size");
        words[0] = sizeof words;
        assert_ok(use_options(*state, which, words, &error));
        words[LS_COUNT(words) - 1] = 1;
        assert_fails(use_options(*state, which, words, &error), LOOMSTEP_BAD_INPUT, "a newer Loomstep");
        memset(words, 0xff, sizeof words); /* what lies beyond an older struct is not read */
        words[0] = sizeof words[0];
        assert_ok(use_options(*state, which, words, &error));
    }
}

#define assert_refused(call, why) assert_fails(call, LOOMSTEP_BAD_INPUT, why)

static void null_arguments_are_named(void **state) {
    handles *h = *state;
    loomstep_error error;
    loomstep_model *model = h->work->model;
    loomstep_plan *plan = (loomstep_plan *)h->plan;
    loomstep_engine *engine = h->engine;
    loomstep_state *carried;
    char *text;
    size_t count;
    assert_refused(loomstep_model_tokenize(NULL, "a", 1, NULL, 0, &count, &error), "'model' is NULL");
    assert_refused(loomstep_model_tokenize(model, NULL, 1, NULL, 0, &count, &error), "'text' is NULL");
    assert_refused(loomstep_model_tokenize(model, "a", 1, NULL, 1, &count, &error), "'ids' is NULL");
    assert_refused(loomstep_model_tokenize(model, "a", 1, NULL, 0, NULL, &error), "'count' is NULL");
    assert_refused(loomstep_model_dot(NULL, &text, &error), "'model' is NULL");
    assert_refused(loomstep_model_dot(model, NULL, &error), "'text' is NULL");
    assert_refused(loomstep_plan_report(NULL, LOOMSTEP_REPORT_JSON, &text, &error), "'plan' is NULL");
    assert_refused(loomstep_plan_report(plan, LOOMSTEP_REPORT_JSON, NULL, &error), "'text' is NULL");
    assert_refused(loomstep_engine_report(NULL, LOOMSTEP_REPORT_JSON, &text, &error), "'engine' is NULL");
    assert_refused(loomstep_engine_report(engine, LOOMSTEP_REPORT_JSON, NULL, &error), "'text' is NULL");
    assert_refused(loomstep_engine_run(NULL, 0, NULL, NULL, NULL, NULL, &error), "'engine' is NULL");
    assert_refused(loomstep_engine_transform(NULL, "a", "b.npy", NULL, &error), "'engine' is NULL");
    assert_refused(loomstep_engine_transform(engine, NULL, "b.npy", NULL, &error), "'input_path' is NULL");
    assert_refused(loomstep_engine_transform(engine, "a", NULL, NULL, &error), "'output_path' is NULL");
    assert_refused(loomstep_engine_run_files(NULL, NULL, NULL, NULL, &text, &error), "'engine' is NULL");
    assert_refused(loomstep_state_create(NULL, 1, &carried, &error), "'plan' is NULL");
    assert_refused(loomstep_state_create(plan, 1, NULL, &error), "'state' is NULL");
    assert_refused(loomstep_list_devices(0, NULL, &error), "NULL");
    assert_refused(loomstep_place_tasks(NULL, 1, 0, LOOMSTEP_REPORT_JSON, &text, &error), "'dot_path' is NULL");
    assert_refused(loomstep_inspect_log(NULL, NULL, NULL, NULL, &text, &error), "'path' is NULL");
    assert_refused(loomstep_model_load("towers", NULL, NULL, &error), "'model' is NULL");
    assert_refused(loomstep_plan_create(model, NULL, NULL, &error), "'plan' is NULL");
    assert_refused(loomstep_engine_create(plan, NULL, NULL, &error), "'engine' is NULL");

    assert_refused(loomstep_model_load(NULL, NULL, &model, &error), "'name' is NULL");
    assert_refused(loomstep_plan_create(NULL, NULL, &plan, &error), "'model' is NULL");
    assert_int_equal(loomstep_engine_create(NULL, NULL, &engine, NULL), LOOMSTEP_BAD_INPUT);
    assert_true(!model && !plan && !engine && !carried);
    assert_true(!loomstep_model_output(NULL, 0) && !loomstep_plan_input(NULL, 0) && !loomstep_plan_output(NULL, 0));
    assert_true(!loomstep_plan_input(h->plan, 1) && !loomstep_plan_output(h->plan, SIZE_MAX));
    loomstep_model_free(NULL);
    loomstep_plan_free(NULL);
    loomstep_engine_free(NULL);
    loomstep_state_free(NULL);
    loomstep_text_free(NULL);
}

static void bad_arrays_are_refused_and_the_engine_goes_on(void **state) {
    handles *h = *state;
    loomstep_error error;
    const void *const *inputs = h->job->inputs;
    float *const *outputs = h->job->outputs;
    const int64_t *offsets = h->job->offsets;
    assert_refused(loomstep_engine_run(h->engine, 3, NULL, inputs, outputs, NULL, &error), "'offsets'");
    assert_refused(loomstep_engine_run(h->engine, 2, offsets + 1, inputs, outputs, NULL, &error), "offsets[0]");
    assert_refused(loomstep_engine_run(h->engine, 2, (int64_t[]){0, 2, 1}, inputs, outputs, NULL, &error), "record 2");
    assert_refused(loomstep_engine_run(h->engine, 2, (int64_t[]){0, 2, INT64_MIN}, inputs, outputs, NULL, &error),
                   "record 2");
    assert_refused(loomstep_engine_run(h->engine, SIZE_MAX, offsets, inputs, outputs, NULL, &error), "too many");
    assert_refused(loomstep_engine_run(h->engine, 3, offsets, NULL, outputs, NULL, &error), "the input 'ids'");
    assert_refused(loomstep_engine_run(h->engine, 3, offsets, (const void *[]){NULL}, outputs, NULL, &error),
                   "the input 'ids'");
    assert_refused(loomstep_engine_run(h->engine, 3, offsets, inputs, NULL, NULL, &error), "the output 'mean'");
    /* Empty records have no ids to point to. */
    assert_ok(loomstep_engine_run(h->engine, 2, (int64_t[]){0, 0, 0}, (const void *[]){NULL}, outputs, NULL, &error));
    assert_ok(run_and_check(h->work, h->engine, NULL, 3, &error));
}

static void bad_option_values_are_refused(void **state) {
    handles *h = *state;
    const struct {
        loomstep_plan_options options;
        const char *why;
    } cases[] = {{{.batch = -1}, "batch must be"},
                 {{.batch = 1 << 24, .window = 2, .devices = "cpu:0"}, "tokens a window"},
                 {{.window = 1 << 20, .devices = "cpu:0"}, "window must be"},
                 {{.shards = 65}, "shards must be"},
                 {{.precision = 4}, "precision must be"},
                 {{.flags = 1U << 31}, "a newer Loomstep"},
                 {{.kernel = "cublass"}, "did you mean 'cublas'?"},
                 {{.placement = "round_robin"}, "'round-robin'"},
                 {{.devices = "cpu:0,/device:CPU:0"}, "cpu:0 is listed twice"},
                 {{.devices = "cpu:0,"}, "not a device name"},
                 {{.devices = "cpu:-1"}, "not a device name"},
                 {{.devices = "gpu:999"}, "gpu:999 is not available"},
                 {{.outputs = (const char *[]){NULL}, .output_count = 1}, "NULL"}};
    loomstep_error error;
    loomstep_plan *plan;
    loomstep_engine *engine;
    char *text;
    for (int i = 0; i < LS_COUNT(cases); i++)
        assert_refused(workload_try_plan(h->work, cases[i].options, &plan, &error), cases[i].why);
    loomstep_engine_options options = {.struct_size = sizeof options, .stall_seconds = NAN};
    assert_refused(loomstep_engine_create(h->plan, &options, &engine, &error), "stall_seconds");
    assert_refused(loomstep_plan_report(h->plan, LOOMSTEP_REPORT_TRACE, &text, &error), "no report");
    assert_refused(loomstep_engine_report(h->engine, (loomstep_report)99, &text, &error), "no report");
}

static void a_deadline_may_be_infinite(void **state) {
    handles *h = *state;
    loomstep_error error;
    loomstep_engine *engine;
    loomstep_engine_options options = {.struct_size = sizeof options, .stall_seconds = INFINITY};
    for (int i = 0; i < 5; i++) {
        assert_ok(loomstep_engine_create(h->plan, &options, &engine, &error));
        assert_ok(run_and_check(h->work, engine, NULL, 3, &error));
        loomstep_engine_free(engine);
        assert_false(h->plan->held_by_stalled_engine);
    }
}

static int use_the_engine(void *context, const loomstep_progress *progress) {
    (void)progress;
    handles *h = context;
    loomstep_error error;
    char *text;
    assert_refused(loomstep_engine_report(h->engine, LOOMSTEP_REPORT_LOG, &text, &error), "callback");
    assert_refused(job_run(h->job, h->engine, NULL, &error), "callback");
    return 0;
}

static void a_callback_that_uses_its_engine_is_refused_and_does_not_hang(void **state) {
    handles *h = *state;
    loomstep_error error;
    loomstep_job_options options = {sizeof options, use_the_engine, h};
    assert_ok(job_run(h->job, h->engine, &options, &error));
    assert_ok(job_check(h->job, &error));
}

typedef struct reporter {
    loomstep_engine *engine;
    loomstep_error error;
} reporter;

static void report_on_skipping(void *context, const char *message) {
    (void)message;
    reporter *self = context;
    char *text;
    loomstep_engine_report(self->engine, LOOMSTEP_REPORT_LOG, &text, &self->error);
}

static void so_is_one_on_the_readers_thread(void **state) {
    (void)state;
    loomstep_error error;
    workload *work = solved_workload(GAPPED_MODEL, (int[]){1}, 1);
    reporter skipper = {start_engine(workload_plan(work, (loomstep_plan_options){.devices = "cpu:0"}))};
    loomstep_job_options options = {sizeof options, .context = &skipper, .on_skipped = report_on_skipping,
                                    .flags = LOOMSTEP_SKIP_BAD_RECORDS};
    assert_ok(loomstep_engine_score(skipper.engine, save("in.txt", span_of("ab\na-\n")).text,
                                    save("out.tsv", span_of("")).text, &options, &error));
    assert_non_null(strstr(skipper.error.message, "callback"));
    stop_engine(skipper.engine);
    workload_free(work);
}

static void a_stream_cannot_go_on_with_a_token_that_has_no_class(void **state) {
    (void)state;
    loomstep_error error;
    loomstep_state *carried;
    float nll;
    workload *work = solved_workload(GAPPED_MODEL, (int[]){1}, 1);
    loomstep_engine *engine = start_engine(workload_plan(work, (loomstep_plan_options){.devices = "cpu:0"}));
    assert_ok(loomstep_state_create(engine->plan, 1, &carried, &error));
    loomstep_job_options options = {sizeof options, .state = carried};
    const void *gap = (int32_t[]){0};
    assert_ok(loomstep_engine_run(engine, 1, (int64_t[]){0, 1}, &gap, &(float *){&nll}, &options, &error));
    assert_refused(loomstep_engine_run(engine, 1, (int64_t[]){0, 1}, &gap, &(float *){&nll}, &options, &error),
                   "record 1: token 1 has the id 0");
    loomstep_state_free(carried);
    stop_engine(engine);
    workload_free(work);
}

static void a_forked_child_is_refused_and_may_free_the_engine(void **state) {
    handles *h = *state;
    int outcome;
    pid_t child = fork();
    assert_true(child >= 0);
    if (!child) {
        loomstep_error error;
        alarm(60);
        bool refused = job_run(h->job, h->engine, NULL, &error) == LOOMSTEP_BAD_INPUT && strstr(error.message, "fork");
        loomstep_engine_free(h->engine);
        _exit(!refused);
    }
    assert_int_equal(waitpid(child, &outcome, 0), child);
    assert_int_equal(outcome, 0);
}

static void a_plan_without_weights_or_devices_cannot_start(void **state) {
    handles *h = *state;
    loomstep_error error;
    loomstep_model *model;
    loomstep_engine *engine;
    loomstep_plan *plan =
        workload_plan(h->work, (loomstep_plan_options){.topology = "models/topologies/4-gpus-pcie.yaml"});
    assert_refused(loomstep_engine_create(plan, NULL, &engine, &error), "a described machine");
    loomstep_plan_free(plan);
    loomstep_model_options options = {.struct_size = sizeof options, .yaml = POOLED_MODEL};
    assert_refused(loomstep_model_load("m", &options, &model, &error), "--random-weights");
    options.weights = LOOMSTEP_WEIGHTS_OPTIONAL;
    assert_ok(loomstep_model_load("m", &options, &model, &error));
    assert_ok(loomstep_plan_create(model, NULL, &plan, &error));
    assert_refused(loomstep_engine_create(plan, NULL, &engine, &error), "--random-weights");
    loomstep_plan_free(plan);
    loomstep_model_free(model);
}

static const char *pin_the_lstm(void *context, const char *node, const char *op) {
    (void)context, (void)node;
    return strcmp(op, "lstm") == 0 ? "/cpu:0" : NULL;
}

static void note_outcome(void *outcomes, const char *node, const char *op, const char *device, const char *reason) {
    ls_text_printf(outcomes, "%s (%s) on %s: %s; ", node, op, device, reason);
}

static void callbacks_steer_and_hear_the_placement(void **state) {
    handles *h = *state;
    ls_text outcomes = {0};
    loomstep_plan_options options = {.devices = "cpu:1,cpu:2,cpu:0",
                                     .placement = "round-robin",
                                     .outputs = (const char *[]){"mean"},
                                     .output_count = 1,
                                     .choose_device = pin_the_lstm,
                                     .on_placed = note_outcome,
                                     .context = &outcomes};
    loomstep_plan_free(workload_plan(h->work, options));
    assert_string_equal(outcomes.data, "low (mlstm) on cpu:1: round-robin; high (lstm) on cpu:0: pinned; "
                                       "mean (mean) on cpu:2: round-robin; ");
    free(outcomes.data);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(option_structs_of_other_releases),
                                       cmocka_unit_test(null_arguments_are_named),
                                       cmocka_unit_test(bad_arrays_are_refused_and_the_engine_goes_on),
                                       cmocka_unit_test(bad_option_values_are_refused),
                                       cmocka_unit_test(a_deadline_may_be_infinite),
                                       cmocka_unit_test(a_callback_that_uses_its_engine_is_refused_and_does_not_hang),
                                       scratch_test(so_is_one_on_the_readers_thread),
                                       cmocka_unit_test(a_stream_cannot_go_on_with_a_token_that_has_no_class),
                                       cmocka_unit_test(a_forked_child_is_refused_and_may_free_the_engine),
                                       cmocka_unit_test(a_plan_without_weights_or_devices_cannot_start),
                                       cmocka_unit_test(callbacks_steer_and_hear_the_placement)};
    return cmocka_run_group_tests(tests, open_handles, close_handles);
}
