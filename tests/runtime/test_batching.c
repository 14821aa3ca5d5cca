/* Ragged records, shared prefixes and long jobs: whatever the batcher does with a record, its row is the same. */
#include "tests/runtime/small_models.h"
#include "tests/support/random_graph.h"

enum { WINDOW = 16 };

static int keep_progress(void *last, const loomstep_progress *progress) {
    *(loomstep_progress *)last = *progress;
    return 0;
}

/* Runs and checks a job, and returns how many tokens were computed. */
static int64_t computed_tokens(const workload *work, loomstep_plan_options options, const int *picks, int records) {
    loomstep_error error;
    loomstep_progress last = {0};
    if (!options.devices && !options.placement) options.devices = "cpu:0";
    loomstep_engine *engine = start_engine(workload_plan(work, options));
    job_arrays *job = job_create(work, engine->plan, picks, records);
    loomstep_job_options watching = {sizeof watching, keep_progress, &last};
    assert_ok(job_run(job, engine, &watching, &error));
    assert_ok(job_check(job, &error));
    assert_int_equal(last.records, records);
    assert_int_equal(last.tokens, job->offsets[records]);
    assert_true(last.fraction == 1);
    job_free(job);
    stop_engine(engine);
    return last.computed_tokens;
}

/* Makes `child` start with exactly `common` tokens of `parent`. */
static void inherit(workload *work, int child, int parent, int common) {
    int32_t *to = workload_ids(work, child), *from = workload_ids(work, parent);
    memcpy(to, from, (size_t)common * sizeof *to);
    if (common < work->specimens[child].length && common < work->specimens[parent].length)
        to[common] = (from[common] + 1) % 20;
}

static void two_records_share_whole_windows(void **state) {
    (void)state;
    /* Every record computes its own last token, unless it is a duplicate. */
    static const struct {
        int lengths[2], common, saved;
    } CASES[] = {{{50, 50}, 0, 0},   {{50, 50}, 15, 0},  {{50, 50}, 16, 16}, {{50, 50}, 17, 16}, {{50, 40}, 39, 32},
                 {{50, 50}, 49, 48}, {{50, 50}, 50, 50}, {{32, 50}, 32, 32}, {{50, 33}, 33, 32}, {{3, 3}, 3, 3}};
    for (int i = 0; i < LS_COUNT(CASES); i++) {
        workload *work = workload_create(POOLED_MODEL, CASES[i].lengths, 2, (uint64_t)i);
        inherit(work, 1, 0, CASES[i].common);
        workload_solve(work);
        int tokens = CASES[i].lengths[0] + CASES[i].lengths[1];
        loomstep_plan_options options = {.batch = 4, .window = WINDOW};
        assert_int_equal(computed_tokens(work, options, NULL, 2), tokens - CASES[i].saved);
        options.flags = LOOMSTEP_NO_PREFIX_SHARING;
        assert_int_equal(computed_tokens(work, options, NULL, 2), tokens);
        workload_free(work);
    }
}

static void duplicates_are_computed_once(void **state) {
    (void)state;
    static const int LENGTHS[] = {40, 0, 7};
    workload *work = solved_workload(POOLED_MODEL, LENGTHS, 3);
    assert_int_equal(computed_tokens(work, (loomstep_plan_options){.batch = 4}, NULL, 900), 47);
    workload_free(work);
}

static void a_row_for_each_token_turns_sharing_off(void **state) {
    (void)state;
    static const int LENGTHS[] = {40};
    workload *work = solved_workload(PER_TOKEN_MODEL, LENGTHS, 1);
    assert_int_equal(computed_tokens(work, (loomstep_plan_options){.batch = 4}, NULL, 5), 200);
    workload_free(work);
}

/* Each variant parts from the wild type at its own site, so about half of all tokens are shared. */
static void single_site_variants_fork_from_one_another(void **state) {
    (void)state;
    enum { LENGTH = 96 };
    int lengths[LENGTH + 1];
    for (int i = 0; i <= LENGTH; i++) lengths[i] = LENGTH;
    workload *work = workload_create(POOLED_MODEL, lengths, LENGTH + 1, 1);
    for (int site = 0; site < LENGTH; site++) {
        inherit(work, site, LENGTH, LENGTH);
        inherit(work, site, LENGTH, site);
    }
    workload_solve(work);
    int64_t all = (LENGTH + 1) * LENGTH, least = LENGTH;
    for (int site = 0; site < LENGTH; site++) least += LENGTH - site / WINDOW * WINDOW;
    loomstep_plan_options options = {.batch = 128, .window = WINDOW};
    assert_int_equal(computed_tokens(work, options, NULL, LENGTH + 1), least);
    options.batch = 12;
    assert_in_range(computed_tokens(work, options, NULL, LENGTH + 1), least, all * 3 / 4);
    options.batch = 1;
    assert_in_range(computed_tokens(work, options, NULL, LENGTH + 1), least, all);
    workload_free(work);
}

static void forks_of_forks_at_any_batch_and_window(void **state) {
    (void)state;
    enum { SPECIMENS = 40, RECORDS = 70, LONGEST = 40 };
    uint64_t seed = 7;
    int lengths[SPECIMENS], picks[RECORDS];
    for (int i = 0; i < SPECIMENS; i++) lengths[i] = random_between(&seed, 0, LONGEST);
    workload *work = workload_create(POOLED_MODEL, lengths, SPECIMENS, seed);
    for (int i = 1; i < SPECIMENS; i++) {
        int parent = ls_random_below(&seed, i), common = random_between(&seed, 8, LONGEST);
        inherit(work, i, parent, LS_MIN(common, LS_MIN(lengths[i], lengths[parent])));
    }
    workload_solve(work);
    scratch_path replicas = save_replicas("cpu", 3);
    for (int round = 0; round < (quick_run() ? 6 : 24); round++) {
        for (int i = 0; i < RECORDS; i++) picks[i] = ls_random_below(&seed, SPECIMENS);
        loomstep_plan_options options = {.placement = round % 3 ? NULL : replicas.text,
                                         .batch = random_between(&seed, 2, 30),
                                         .window = random_between(&seed, 1, 9)};
        computed_tokens(work, options, picks, RECORDS);
    }
    workload_free(work);
}

static int64_t common_prefix(const ls_chunk *chunk, int a, int b) {
    int64_t same = 0, most = LS_MIN(ls_record_length(chunk, a), ls_record_length(chunk, b));
    while (same < most && ls_record_ids(chunk, a)[same] == ls_record_ids(chunk, b)[same]) same++;
    return same;
}

/* The batcher forks a record from the one before it, so no earlier one may share more. Ids pass 16 bits here. */
static void sorting_puts_a_record_after_its_closest_kin(void **state) {
    (void)state;
    enum { RECORDS = 1001, LONGEST = 48 };
    static const int32_t IDS[] = {0, 1, 255, 256, 65534, 65535, 70000};
    static int32_t ids[RECORDS * LONGEST];
    int64_t offsets[RECORDS + 1] = {0};
    uint64_t seed = 3;
    for (int record = 0; record < RECORDS; record++) {
        int length = record % 2 ? random_between(&seed, 0, LONGEST) : LONGEST - 8;
        for (int i = 0; i < length; i++)
            ids[offsets[record] + i] = IDS[ls_random_below(&seed, 20) ? i % 7 : ls_random_below(&seed, 7)];
        offsets[record + 1] = offsets[record] + length;
    }
    loomstep_error error;
    ls_chunk chunk = {.count = RECORDS, .offsets = offsets, .inputs = (const void *[]){ids}};
    assert_ok(ls_chunk_sort(&chunk, true, &error));
    for (int workers = 2; workers <= 7; workers++) {
        ls_chunk shared = {.count = RECORDS, .offsets = offsets, .inputs = chunk.inputs};
        assert_ok(ls_workers_create(workers, &shared.sorters, &error));
        assert_ok(ls_chunk_sort(&shared, true, &error));
        assert_memory_equal(shared.order, chunk.order, RECORDS * sizeof *chunk.order);
        assert_memory_equal(shared.common, chunk.common, RECORDS * sizeof *chunk.common);
        ls_workers_destroy(shared.sorters);
        ls_pool_free(&shared.pool);
    }
    int related = 0;
    for (int i = 1; i < RECORDS; i++) {
        int64_t most = 0;
        for (int j = 0; j < i; j++) most = LS_MAX(most, common_prefix(&chunk, chunk.order[j], chunk.order[i]));
        assert_int_equal(chunk.common[i], common_prefix(&chunk, chunk.order[i - 1], chunk.order[i]));
        if (most >= WINDOW) assert_int_equal(chunk.common[i], most);
        related += most >= WINDOW;
    }
    assert_in_range(related, RECORDS / 4, RECORDS);
    ls_pool_free(&chunk.pool);
}

static void a_prefix_may_be_longer_than_the_batcher_looks_ahead(void **state) {
    (void)state;
    static const int LENGTHS[] = {700, 650, 300, 700};
    workload *work = workload_create(POOLED_MODEL, LENGTHS, 4, 1);
    for (int i = 1; i < 4; i++) inherit(work, i, 0, LENGTHS[i] - i);
    workload_solve(work);
    assert_in_range(computed_tokens(work, (loomstep_plan_options){.batch = 4, .window = 1}, NULL, 4), 700, 1700);
    workload_free(work);
}

static void a_job_may_be_empty_or_span_many_chunks(void **state) {
    (void)state;
    static const int LENGTHS[] = {1, 0, 2, 0, 3, 1, 0};
    workload *work = solved_workload(TWO_LAYER_NODES "outputs: [mean]\n", LENGTHS, LS_COUNT(LENGTHS));
    scratch_path replicas = save_replicas("cpu", 2);
    assert_int_equal(computed_tokens(work, (loomstep_plan_options){0}, NULL, 0), 0);
    assert_in_range(computed_tokens(work, (loomstep_plan_options){0}, NULL, quick_run() ? 40000 : 280000), 6, 100);
    loomstep_plan_options options = {.flags = LOOMSTEP_NO_PREFIX_SHARING, .placement = replicas.text};
    assert_int_equal(computed_tokens(work, options, NULL, 42000), 42000);
    workload_free(work);
}

/* How many chunks are read before any record is taken, when each has one record of `longest` tokens and the rest 100.
 */
static int chunks_read_ahead(int rows, int64_t longest) {
    enum { RECORDS = 1000 };
    int64_t offsets[RECORDS + 1] = {0};
    for (int i = 0; i < RECORDS; i++) offsets[i + 1] = longest + (int64_t)100 * i;
    ls_queue queue;
    ls_queue_init(&queue, &(double){1}, 1, rows);
    while (ls_queue_has_room(&queue)) {
        ls_chunk *chunk = calloc(1, sizeof *chunk);
        assert_non_null(chunk);
        *chunk = (ls_chunk){.count = RECORDS, .offsets = offsets, .back = RECORDS};
        ls_queue_push(&queue, chunk, true);
    }
    int chunks = queue.chunk_count;
    ls_queue_destroy(&queue);
    return chunks;
}

static void only_long_records_in_large_batches_are_read_far_ahead(void **state) {
    (void)state;
    assert_int_equal(chunks_read_ahead(500, 100), 2);
    assert_int_equal(chunks_read_ahead(500, 5000), 3);
    assert_int_equal(chunks_read_ahead(10, 50000), 2);
}

static void a_reversed_layer_takes_whole_records(void **state) {
    (void)state;
    static const int LENGTHS[] = {100, 3, 0, 99, 64, 101};
    loomstep_error error;
    loomstep_plan *plan;
    loomstep_state *carried;
    workload *work = solved_workload(TWO_LAYER_NODES
                                     "  - {name: back, op: gru, input: low, units: 4, weights: back, direction: both}\n"
                                     "outputs: [back, back.h, mean]\n",
                                     LENGTHS, LS_COUNT(LENGTHS));
    assert_int_equal(computed_tokens(work, (loomstep_plan_options){0}, NULL, 12), 2 * 367);
    loomstep_plan_options options = {.devices = "cpu:0", .batch = 3, .window = 100};
    loomstep_engine *engine = start_engine(workload_plan(work, options));
    assert_fails(run_and_check(work, engine, NULL, 6, &error), LOOMSTEP_BAD_INPUT, "record 6: it has 101 tokens");
    assert_ok(run_and_check(work, engine, (int[]){0, 3, 0, 4, 1, 2, 0}, 7, &error));
    assert_fails(loomstep_state_create(engine->plan, 1, &carried, &error), LOOMSTEP_BAD_INPUT, "reversed");
    options.unroll = 2;
    assert_fails(workload_try_plan(work, options, &plan, &error), LOOMSTEP_BAD_INPUT, "cannot be unrolled or sharded");
    stop_engine(engine);
    workload_free(work);
}

static void graphs_with_odd_inputs_and_outputs(void **state) {
    (void)state;
#define ON_ROWS(kind, outputs)                                                                                         \
    "format: 1\ninputs: {x: {kind: " kind ", width: 5}, scale: {kind: fixed, width: 5}}\nnodes:\n"                     \
    "  - {name: gain, op: tanh, input: scale}\n"                                                                       \
    "  - {name: y, op: mul, inputs: [x, gain]}\n"                                                                      \
    "  - {name: z, op: linear, input: y, weight: w, units: 70}\n"                                                      \
    "outputs: " outputs "\n"
    static const char *const MODELS[] = {ON_ROWS("record", "[z]"),
                                         ON_ROWS("record", "[gain, z, x, scale]"),
                                         ON_ROWS("record", "{one: z, same: z, again: x, too: x}"),
                                         ON_ROWS("fixed, rows: 9", "[z, x]"),
                                         ON_ROWS("sequence", "[gain, x, z]"),
                                         ON_ROWS("sequence", "[gain]")};
    loomstep_error error;
    scratch_path replicas = save_replicas("cpu", 2);
    const loomstep_plan_options plans[] = {
        {.devices = "cpu:0"},
        {.devices = "cpu:0,cpu:1", .placement = "round-robin", .batch = 2, .window = 3},
        {.placement = replicas.text, .batch = 3}};
    for (int i = 0; i < LS_COUNT(MODELS); i++) {
        workload *work = solved_workload(MODELS[i], (int[]){0, 4, 1, 9}, 4);
        for (int j = 0; j < LS_COUNT(plans); j++) {
            loomstep_engine *engine = start_engine(workload_plan(work, plans[j]));
            assert_ok(run_and_check(work, engine, NULL, 50, &error));
            assert_ok(run_and_check(work, engine, NULL, 1, &error));
            stop_engine(engine);
        }
        workload_free(work);
    }
}

static void records_of_any_length(const char *device) {
    enum { SHORT = 4, HUGE_ONE = 6 };
    static const char MODEL[] = "format: 1\ninputs: {ids: {kind: sequence, vocabulary: 20}}\nnodes:\n"
                                "  - {name: embed, op: embedding, input: ids, weight: embed, width: 2}\n"
                                "  - {name: rnn, op: mlstm, input: embed, units: 3, weights: rnn}\n"
                                "  - {name: mean, op: mean, input: rnn}\n"
                                "outputs: [mean, rnn.c]\n";
    static const int PICKS[] = {SHORT, 0, 1, 2, 3, 5, HUGE_ONE, SHORT, 0, SHORT};
    bool on_cpu = device[0] == 'c';
    const int lengths[] = {
        0, 1, 63, 64, [SHORT] = 65, quick_run() ? 600 : 65536, on_cpu && !quick_run() ? 1000000 : 1100};
    loomstep_error error;
    workload *work = solved_workload(MODEL, lengths, LS_COUNT(lengths));
    /* With one row, records follow one another through the same memory. */
    for (int batch = 1; batch <= 3; batch += 2) {
        loomstep_plan_options options = {
            .flags = LOOMSTEP_NO_PREFIX_SHARING | LOOMSTEP_REPRODUCIBLE, .devices = device, .batch = batch};
        loomstep_engine *engine = start_engine(workload_plan(work, options));
        job_arrays *job = job_create(work, engine->plan, PICKS, LS_COUNT(PICKS));
        assert_ok(job_run(job, engine, NULL, &error));
        assert_ok(job_check(job, &error));
        assert_true(same_bits(job, 0, job, 7) && same_bits(job, 0, job, 9));
        assert_true(job_row(job, 0, 1)[0] == 0 && same_bits(job, 1, job, 8));
        job_free(job);
        stop_engine(engine);
    }
    workload_free(work);
}

static void records_of_any_length_on_the_cpu(void **state) {
    (void)state;
    records_of_any_length("cpu:0");
}

static void records_of_any_length_on_the_gpu(void **state) {
    (void)state;
    if (!gpu_is_present()) skip();
    records_of_any_length("gpu:0");
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(two_records_share_whole_windows),
                                       cmocka_unit_test(duplicates_are_computed_once),
                                       cmocka_unit_test(a_row_for_each_token_turns_sharing_off),
                                       cmocka_unit_test(single_site_variants_fork_from_one_another),
                                       scratch_test(forks_of_forks_at_any_batch_and_window),
                                       cmocka_unit_test(sorting_puts_a_record_after_its_closest_kin),
                                       cmocka_unit_test(a_prefix_may_be_longer_than_the_batcher_looks_ahead),
                                       scratch_test(a_job_may_be_empty_or_span_many_chunks),
                                       cmocka_unit_test(only_long_records_in_large_batches_are_read_far_ahead),
                                       cmocka_unit_test(a_reversed_layer_takes_whole_records),
                                       scratch_test(graphs_with_odd_inputs_and_outputs),
                                       cmocka_unit_test(records_of_any_length_on_the_cpu),
                                       cmocka_unit_test(records_of_any_length_on_the_gpu)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
