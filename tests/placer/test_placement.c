/* The policies, under pins and memory limits, and saved plans. */
#include "tests/placer/machines.h"

enum { MIB = 1 << 20 };

static char *report(const loomstep_plan *plan, loomstep_report kind) {
    loomstep_error error;
    char *text;
    assert_ok(loomstep_plan_report(plan, kind, &text, &error));
    return text;
}

static void assert_same_report(const loomstep_plan *a, const loomstep_plan *b, loomstep_report kind) {
    char *first = report(a, kind), *second = report(b, kind);
    assert_string_equal(first, second);
    free(first);
    free(second);
}

static const char *device_of(const loomstep_plan *plan, const char *task) {
    const ls_replica *replica = plan->placement.replicas[0];
    for (int i = 0; i < replica->program->task_count; i++)
        if (strcmp(replica->program->tasks[i].name, task) == 0)
            return plan->machine.topology.devices[replica->device_of[i]].name;
    return "nowhere";
}

static double rate_of(const loomstep_plan *plan) {
    return plan->placement.candidates[plan->placement.chosen].rate;
}

static void assert_within(const loomstep_plan *plan, double limit) {
    for (int d = 0; d < plan->machine.topology.device_count; d++)
        assert_true(ls_footprint_total(plan->placement.footprints[d]) <= limit);
}

static void ample_memory_gives_replicas_which_beat_round_robin(void **state) {
    (void)state;
    loomstep_model *model = load_without_weights(STACK_MODEL(512, 4));
    scratch_path machine = describe_machine(4, NO_PEERS);
    loomstep_plan *all = make_plan(model, (loomstep_plan_options){.topology = machine.text}),
                  *one = make_plan(model, (loomstep_plan_options){.topology = machine.text, .devices = "gpu:2"}),
                  *dealt =
                      make_plan(model, (loomstep_plan_options){.topology = machine.text, .placement = "round-robin"});
    assert_int_equal(all->placement.replica_count, 4);
    assert_true(rate_of(all) > 3.9 * rate_of(one) && rate_of(all) >= rate_of(dealt));
    assert_non_null(strstr(all->placement.unused[4], "pinned"));
    assert_string_equal(device_of(dealt, "rnn/3"), "gpu:3");
    assert_string_equal(device_of(dealt, "mean"), "gpu:0");
    loomstep_plan_free(all);
    loomstep_plan_free(one);
    loomstep_plan_free(dealt);
    loomstep_model_free(model);
}

/* Shards come with short windows, which end sooner but do not bring a record to its end any sooner. */
static void latency_splits_a_layer_only_when_its_steps_get_faster(void **state) {
    (void)state;
    scratch_path machine = describe_machine(2, ALL_PEERS);
    for (int wide = 0; wide < 2; wide++) {
        loomstep_model *model = load_without_weights(wide ? STACK_MODEL(8192, 1) : STACK_MODEL(256, 1));
        loomstep_plan *plan =
            make_plan(model, (loomstep_plan_options){.flags = LOOMSTEP_LOW_LATENCY, .topology = machine.text});
        assert_int_equal(plan->placement.replicas[0]->program->lowering.shards, wide ? 2 : 0);
        loomstep_plan_free(plan);
        loomstep_model_free(model);
    }
}

/* In fp16 a layer of 4096 units holds 170 MiB, and 320 MiB above another. */
static void tight_memory_gives_a_pipeline_or_shards(void **state) {
    (void)state;
    scratch_path machine = describe_machine(4, ALL_PEERS);
    loomstep_plan_options options = {.topology = machine.text, .memory_limit = 420 * MIB, .batch = 16};
    loomstep_model *deep = load_without_weights(STACK_MODEL(4096, 4)),
                   *wide = load_without_weights(STACK_MODEL(4096, 1));
    loomstep_plan *plan = make_plan(deep, options);
    assert_int_equal(plan->placement.replica_count, 1);
    assert_within(plan, (double)options.memory_limit);
    loomstep_plan_free(plan);
    for (int shards = 2; shards <= 4; shards += 2) {
        options.memory_limit = 240 * MIB / shards;
        plan = make_plan(wide, options);
        assert_in_range(plan->placement.replicas[0]->program->lowering.shards, shards, 4);
        assert_within(plan, (double)options.memory_limit);
        loomstep_plan_free(plan);
    }
    loomstep_model_free(deep);
    loomstep_model_free(wide);
}

static void the_missing_bytes_are_exactly_what_it_takes(void **state) {
    (void)state;
    loomstep_error error;
    loomstep_plan *plan;
    loomstep_model *model = load_without_weights(STACK_MODEL(1024, 2));
    for (int gpus = 1; gpus <= 3; gpus++) {
        scratch_path machine = describe_machine(gpus, ALL_PEERS);
        loomstep_plan_options options = {.topology = machine.text, .memory_limit = 4 * MIB};
        assert_fails(try_plan(model, options, &plan, &error), LOOMSTEP_NO_MEMORY, " is short of ");
        assert_non_null(strstr(error.message, "gpu:"));
        options.memory_limit += strtoull(strstr(error.message, "short of ") + strlen("short of "), NULL, 10) - 1;
        if (gpus == 1) assert_fails(try_plan(model, options, &plan, &error), LOOMSTEP_NO_MEMORY, "short of 1 byte");
        options.memory_limit += gpus == 1 ? 1 : MIB / 16; /* with more room the search may split differently */
        plan = make_plan(model, options);
        assert_within(plan, (double)options.memory_limit);
        char *warnings = report(plan, LOOMSTEP_REPORT_WARNINGS);
        require(strstr(warnings, "batch"), "no word of the smaller batch in '%s'", warnings);
        free(warnings);
        loomstep_plan_free(plan);
    }
    loomstep_model_free(model);
}

static void a_layer_too_big_for_any_device_runs_in_shards(void **state) {
    (void)state;
    loomstep_error error;
    loomstep_plan *plan;
    loomstep_engine *engine;
    workload *work = workload_create(STACK_MODEL(384, 1), (int[]){9, 0, 3}, 3, 1);
    workload_solve(work);
    loomstep_plan_options options = {.devices = "cpu:0", .memory_limit = 3 * MIB, .batch = 2};
    assert_fails(workload_try_plan(work, options, &plan, &error), LOOMSTEP_NO_MEMORY, "cpu:0 is short of");
    options.devices = "cpu:0,cpu:1,cpu:2";
    plan = workload_plan(work, options);
    assert_true(plan->placement.replicas[0]->program->lowering.shards > 1);
    assert_within(plan, 3 * MIB);
    assert_ok(loomstep_engine_create(plan, NULL, &engine, &error));
    assert_ok(run_and_check(work, engine, NULL, 3, &error));
    loomstep_engine_free(engine);
    loomstep_plan_free(plan);
    workload_free(work);
}

static void placing_twice_or_from_the_saved_plan_gives_the_same(void **state) {
    (void)state;
    const loomstep_plan_options cases[] = {{0},
                                           {.flags = LOOMSTEP_LOW_LATENCY, .shards = 2},
                                           {.memory_limit = 12 * MIB},
                                           {.memory_limit = 4 * MIB},
                                           {.placement = "round-robin", .unroll = 3},
                                           {.placement = "round-robin", .shards = 3, .batch = 7},
                                           {.shards = 2, .window = 1}};
    loomstep_model *model = load_without_weights(STACK_MODEL(512, 3));
    scratch_path machine = describe_machine(4, FIRST_TWO_PEERS);
    for (int i = 0; i < LS_COUNT(cases); i++) {
        loomstep_plan_options options = cases[i];
        if (options.memory_limit && quick_run()) continue; /* other tests take those long searches */
        options.topology = machine.text;
        loomstep_plan *first = make_plan(model, options), *again = make_plan(model, options);
        assert_same_report(first, again, LOOMSTEP_REPORT_LOG);
        assert_same_report(first, again, LOOMSTEP_REPORT_DOT);
        char *yaml = report(first, LOOMSTEP_REPORT_YAML);
        scratch_path saved = save("plan.yaml", span_of(yaml));
        loomstep_plan *restored = make_plan(model, (loomstep_plan_options){.topology = machine.text,
                                                                           .placement = saved.text,
                                                                           .memory_limit = options.memory_limit});
        assert_same_report(first, restored, LOOMSTEP_REPORT_YAML);
        assert_int_equal(restored->placement.replica_count, first->placement.replica_count);
        for (int r = 0; r < first->placement.replica_count; r++) {
            const ls_replica *a = first->placement.replicas[r], *b = restored->placement.replicas[r];
            assert_memory_equal(a->device_of, b->device_of, a->program->task_count * sizeof(int));
            require(b->forecast.period < 1.02 * a->forecast.period && b->forecast.latency < 1.02 * a->forecast.latency,
                    "case %d is slower once saved: period %g for %g, latency %g for %g", i, b->forecast.period,
                    a->forecast.period, b->forecast.latency, a->forecast.latency);
        }
        free(yaml);
        loomstep_plan_free(first);
        loomstep_plan_free(again);
        loomstep_plan_free(restored);
    }
    loomstep_model_free(model);
}

#define PINNED_MODEL(pin)                                                                                              \
    "format: 1\ninputs: {x: {kind: record, width: 4}}\nnodes:\n"                                                       \
    "  - {name: a, op: relu, input: x, device: '/job:localhost/replica:0/task:0/device:GPU:1'}\n"                      \
    "  - {name: b, op: relu, input: a, device: '/cpu:0'}\n"                                                            \
    "  - {name: c, op: relu, input: b, colocate_with: a" pin "}\n"                                                     \
    "  - {name: d, op: relu, input: c}\n  - {name: e, op: relu, input: d, colocate_with: d}\noutputs: [e]\n"

static void pins_and_colocation_hold_unless_placement_is_soft(void **state) {
    (void)state;
    loomstep_error error;
    loomstep_plan *plan;
    loomstep_model *model = load_without_weights(PINNED_MODEL("")),
                   *torn = load_without_weights(PINNED_MODEL(", device: 'gpu:0'"));
    scratch_path machine = describe_machine(3, ALL_PEERS);
    for (int by_cost = 0; by_cost < 2; by_cost++) {
        loomstep_plan_options options = {.topology = machine.text, .placement = by_cost ? "cost" : "round-robin"};
        assert_fails(try_plan(torn, options, &plan, &error), LOOMSTEP_BAD_INPUT,
                     "test.yaml:6: node 'c': pinned to gpu:0, but colocated with 'a' on gpu:1");
        for (int soft = 0; soft < 2; soft++) {
            options.flags = soft ? LOOMSTEP_SOFT_PLACEMENT : 0;
            plan = make_plan(soft ? torn : model, options);
            assert_string_equal(device_of(plan, "a"), "gpu:1");
            assert_string_equal(device_of(plan, "b"), "cpu:0");
            assert_string_equal(device_of(plan, "c"), "gpu:1");
            assert_string_equal(device_of(plan, "d"), device_of(plan, "e"));
            loomstep_plan_free(plan);
        }
        options.devices = "gpu:2";
        plan = make_plan(model, options);
        assert_string_equal(device_of(plan, "a"), "gpu:2");
        loomstep_plan_free(plan);
        options.flags = 0;
        assert_fails(try_plan(model, options, &plan, &error), LOOMSTEP_BAD_INPUT, "--soft-placement would move it");
    }
    loomstep_model_free(model);
    loomstep_model_free(torn);
}

static void a_badly_edited_plan_is_refused_with_its_line(void **state) {
    (void)state;
    static const char *const EDITS[][2] = {
        {"{device: 'gpu:0', nodes: {dd: 'gpu:1'}}", "plan.yaml:3: there is no node 'dd'; did you mean 'd'?"},
        {"{device: 'gpu:0', nodes: {d@t4: 'gpu:1'}}", "plan.yaml:3: there is no node 'd@t4'"},
        {"{device: 'gpu:7'}", "plan.yaml:3: gpu:7 is not among the devices"},
        {"{device: 'tpu:0'}", "plan.yaml:3: 'tpu:0' is not a device name"},
        {"{nodes: {d: 'gpu:0'}}", "plan.yaml:3: node 'e' has no device"},
        {"{device: 'gpu:0', nodes: {a: 'gpu:0'}}", "the model pins it to gpu:1"},
        {"{device: 'gpu:0', nodes: {e: 'gpu:1'}}", "'d' and 'e' are colocated"},
        {"{device: 'gpu:0', bach: 3}", "did you mean 'batch'?"}};
    loomstep_error error;
    loomstep_plan *plan;
    loomstep_model *model = load_without_weights(PINNED_MODEL(""));
    scratch_path machine = describe_machine(2, ALL_PEERS);
    for (int i = 0; i < LS_COUNT(EDITS); i++) {
        char text[256];
        snprintf(text, sizeof text, "format: 1\nreplicas:\n  - %s\n", EDITS[i][0]);
        scratch_path saved = save("plan.yaml", span_of(text));
        assert_fails(
            try_plan(model, (loomstep_plan_options){.topology = machine.text, .placement = saved.text}, &plan, &error),
            LOOMSTEP_BAD_INPUT, EDITS[i][1]);
    }
    loomstep_model_free(model);
}

static int count_relayed_copies(const loomstep_model *model, peer_access access, uint32_t flags) {
    scratch_path machine = describe_machine(3, access);
    loomstep_plan *plan =
        make_plan(model, (loomstep_plan_options){.flags = flags, .topology = machine.text, .placement = "round-robin"});
    const ls_schedule *schedule = &plan->placement.replicas[0]->schedule;
    int legs = 0;
    for (int i = 0; i < schedule->step_count; i++) legs += schedule->steps[i].relayed;
    loomstep_plan_free(plan);
    return legs / 2;
}

static void copies_go_through_the_host_only_where_they_must(void **state) {
    (void)state;
    loomstep_model *model = load_without_weights(STACK_MODEL(64, 3));
    assert_int_equal(count_relayed_copies(model, ALL_PEERS, 0), 0);
    assert_int_equal(count_relayed_copies(model, FIRST_TWO_PEERS, 0), 2);
    assert_int_equal(count_relayed_copies(model, NO_PEERS, 0), 3);
    assert_int_equal(count_relayed_copies(model, ALL_PEERS, LOOMSTEP_COPY_THROUGH_HOST), 3);
    loomstep_model_free(model);
}

static void assert_warns(const loomstep_model *model, loomstep_plan_options options, const char *wanted) {
    loomstep_plan *plan = make_plan(model, options);
    char *warnings = report(plan, LOOMSTEP_REPORT_WARNINGS);
    require(*wanted ? strstr(warnings, wanted) != NULL : !*warnings, "wanted '%s', not '%s'", wanted, warnings);
    free(warnings);
    loomstep_plan_free(plan);
}

static void an_option_that_cannot_hold_gets_a_warning(void **state) {
    (void)state;
    loomstep_model *model = load_without_weights(STACK_MODEL(512, 1));
    scratch_path mixed = save(
        "mixed.yaml",
        span_of(
            "format: 1\ndevices:\n"
            "  - {kind: gpu, count: 2, capability: 90, memory_gib: 9, fp32_tflops: 20, fp16_tflops: 200, "
            "bandwidth_gbs: 900}\n"
            "  - {kind: gpu, capability: 80, memory_gib: 9, fp32_tflops: 20, fp16_tflops: 150, bandwidth_gbs: 900}\n"
            "host_link: {bandwidth_gbs: 20, latency_us: 10}\n"));
    loomstep_plan_options options = {.topology = mixed.text};
    assert_warns(model, options, "");
    options.flags = LOOMSTEP_REPRODUCIBLE;
    assert_warns(model, options, "gpu:0 and gpu:2 round differently");
    options.devices = "gpu:0,gpu:1";
    assert_warns(model, options, "");
    assert_warns(model, (loomstep_plan_options){.devices = "cpu:0", .kernel = "hopper"}, "'hopper' applies to no node");
    assert_warns(model, (loomstep_plan_options){.devices = "cpu:0", .kernel = "simd"}, "");
    loomstep_model_free(model);
}

/* Each choice is faster than the one before, and those from `first_broken` on fail. */
typedef struct bench {
    int calls, first_broken;
} bench;

static loomstep_status measure_until_broken(void *context, const ls_piece *piece, int device, double *seconds,
                                            loomstep_error *err) {
    (void)piece, (void)device;
    bench *self = context;
    *seconds = 1.0 / ++self->calls;
    return self->calls > self->first_broken ? ls_fail(err, LOOMSTEP_DEVICE_ERROR, "broken") : LOOMSTEP_OK;
}

static void only_the_first_kernel_has_to_work(void **state) {
    (void)state;
    loomstep_error error;
    ls_quote quote;
    loomstep_model *model = load_without_weights(STACK_MODEL(512, 1));
    loomstep_plan *plan = make_plan(model, (loomstep_plan_options){.devices = "cpu:0"});
    const ls_piece *layer = &plan->placement.replicas[0]->program->tasks[0].piece;
    bench timing = {.first_broken = 1};
    ls_costs costs = {.topology = &plan->machine.topology, .measure = measure_until_broken, .context = &timing};
    assert_ok(ls_quote_piece(&costs, layer, 0, &quote, &error));
    assert_true(quote.seconds == 1);
    bool had_a_choice = timing.calls > 1;
    timing = (bench){0};
    assert_fails(ls_quote_piece(&costs, layer, 0, &quote, &error), LOOMSTEP_DEVICE_ERROR, "broken");
    loomstep_plan_free(plan);
    loomstep_model_free(model);
    if (!had_a_choice) skip();
}

int main(void) {
    const struct CMUnitTest tests[] = {scratch_test(ample_memory_gives_replicas_which_beat_round_robin),
                                       scratch_test(latency_splits_a_layer_only_when_its_steps_get_faster),
                                       scratch_test(tight_memory_gives_a_pipeline_or_shards),
                                       scratch_test(the_missing_bytes_are_exactly_what_it_takes),
                                       cmocka_unit_test(a_layer_too_big_for_any_device_runs_in_shards),
                                       scratch_test(placing_twice_or_from_the_saved_plan_gives_the_same),
                                       scratch_test(pins_and_colocation_hold_unless_placement_is_soft),
                                       scratch_test(a_badly_edited_plan_is_refused_with_its_line),
                                       scratch_test(copies_go_through_the_host_only_where_they_must),
                                       scratch_test(an_option_that_cannot_hold_gets_a_warning),
                                       cmocka_unit_test(only_the_first_kernel_has_to_work)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
