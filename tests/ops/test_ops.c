/* Every op on every back end, at awkward sizes, against the references. A failing case is printed and the rest still
 * run. An argument such as '*gpu*' selects tests. */
#include <stdio.h>

#include "ops/cpu/winograd.h"
#include "tests/ops/op_cases.h"
#include "tests/support/meddler.h"
#include "tests/support/workload.h"

/* Neighbours feed each other, so narrow and wide alternate. */
static const int WIDTHS[] = {1, 65, 16, 63, 17, 130, 15, 64}, QUICK_WIDTHS[] = {17, 65};
static const int LENGTHS[] = {5, 0, 1, 19, 4, 0, 8, 3, 9, 2};
static const char *const PRECISIONS[] = {[LOOMSTEP_FP32] = "fp32", [LOOMSTEP_FP16] = "fp16", [LOOMSTEP_BF16] = "bf16"};
static const char *const CPU_KERNELS[] = {"simd", "onednn"}, *const GPU_KERNELS[] = {"cublas", "hopper", "cudnn"};

typedef struct geometry {
    int batch, window, unroll, shards, records;
} geometry;

/* The last two are for recurrent ops only. */
static const geometry GEOMETRIES[] = {{7, 4, 0, 0, 23}, {300, 2, 0, 0, 310}, {1, 16, 7, 0, 10}, {5, 2, 0, 3, 10}};
enum { PLAIN_GEOMETRIES = 2 };
static const geometry WHOLE_RECORDS = {7, 19, 0, 0, 23};

typedef struct back_end {
    const char *device, *kernel;
    loomstep_precision precision;
    bool optional; /* worth running only where some node takes its kernel */
    const ls_simd *simd;
} back_end;

static bool uses_kernel(const loomstep_plan *plan, const char *kernel, const ls_op *op) {
    const ls_schedule *schedule = &plan->placement.replicas[0]->schedule;
    for (const ls_step *step = schedule->steps; step < schedule->steps + schedule->step_count; step++) {
        const ls_piece *piece = &step->quote.piece;
        if (piece->choice && strcmp(piece->choice, kernel) == 0 && piece->of->op == op) return true;
    }
    return false;
}

/* Many records, then one alone, then only empty ones, all on one engine. */
static loomstep_status run_jobs(const workload *work, const loomstep_plan *plan, int records, loomstep_error *err) {
    static const int EMPTY[] = {1, 1};
    loomstep_engine *engine;
    LS_TRY(loomstep_engine_create(plan, NULL, &engine, err));
    loomstep_status status = run_and_check(work, engine, NULL, records, err);
    if (status == LOOMSTEP_OK) status = run_and_check(work, engine, NULL, 1, err);
    if (status == LOOMSTEP_OK) status = run_and_check(work, engine, EMPTY, LS_COUNT(EMPTY), err);
    loomstep_engine_free(engine);
    return status;
}

typedef struct tally {
    int run, failed;
} tally;

static void run_case(const workload *work, const ls_op *op, back_end on, geometry size, tally *cases) {
    loomstep_error error;
    loomstep_plan *plan;
    meddler meddling = {.simd = on.simd};
    loomstep_plan_options options = {.flags = LOOMSTEP_NO_PREFIX_SHARING,
                                     .devices = on.device,
                                     .kernel = on.kernel,
                                     .precision = on.precision,
                                     .batch = size.batch,
                                     .window = size.window,
                                     .unroll = size.unroll,
                                     .shards = size.shards};
    loomstep_status status = workload_try_plan(work, options, &plan, &error);
    if (status == LOOMSTEP_OK && (!on.optional || uses_kernel(plan, on.kernel, op))) {
        meddle_with(plan, &meddling);
        int records = size.records ? size.records : plan->placement.replicas[0]->program->lowering.rows + 37;
        status = run_jobs(work, plan, records, &error);
        cases->run++;
    }
    loomstep_plan_free(plan);
    if (status == LOOMSTEP_OK) return;
    cases->failed++;
    fprintf(stderr, "%s on %s (%s, kernel %s), batch %d, window %d, unroll %d, shards %d: %s\n", op->name, on.device,
            on.simd ? on.simd->name : PRECISIONS[on.precision], on.kernel, size.batch, size.window, size.unroll,
            size.shards, error.message);
}

static void conclude(tally cases) {
    print_message("%d cases\n", cases.run);
    require(cases.run && !cases.failed, "%d cases failed", cases.failed);
}

static void run_op(const ls_op *op, const op_case *one, const geometry *sizes, int size_count,
                   const back_end *back_ends, int count, tally *cases) {
    char *yaml = quick_run() ? op_case_yaml(one, QUICK_WIDTHS, LS_COUNT(QUICK_WIDTHS))
                             : op_case_yaml(one, WIDTHS, LS_COUNT(WIDTHS));
    workload *work = workload_create(yaml, LENGTHS, LS_COUNT(LENGTHS), 1);
    workload_solve(work);
    for (int b = 0; b < count; b++)
        for (int g = 0; g < size_count; g++) run_case(work, op, back_ends[b], sizes[g], cases);
    workload_free(work);
    free(yaml);
}

/* oneDNN takes only products that are at least 512 deep and 96 rows high. */
static void run_deep_products(const back_end *back_ends, int count, tally *cases) {
    workload *work = workload_create("format: 1\ninputs: {x: {kind: sequence, width: 515}}\nnodes:\n"
                                     "  - {name: rnn, op: mlstm, input: x, units: 513, weights: rnn}\n"
                                     "  - {name: y, op: linear, input: rnn, units: 70, weight: w, bias: b}\n"
                                     "outputs: [y, rnn.c]\n",
                                     (int[]){2, 0, 1, 1}, 4, 1);
    workload_solve(work);
    for (int b = 0; b < count; b++)
        run_case(work, work->model->graph.nodes[1].body.op, back_ends[b], (geometry){140, 2, 0, 0, 140}, cases);
    workload_free(work);
}

static void run_every_op(const back_end *back_ends, int count) {
    tally cases = {0};
    const op_case *reversed = reversed_layers_case();
    const ls_op *op;
    for (int i = 0; (op = ls_op_at(i)); i++) {
        int sizes = op->recurrent ? LS_COUNT(GEOMETRIES) : quick_run() ? 1 : PLAIN_GEOMETRIES;
        if (op_case_for(op)) run_op(op, op_case_for(op), GEOMETRIES, sizes, back_ends, count, &cases);
        if (strcmp(op->name, reversed->op) == 0) run_op(op, reversed, &WHOLE_RECORDS, 1, back_ends, count, &cases);
    }
    if (!quick_run()) run_deep_products(back_ends, count, &cases);
    conclude(cases);
}

static void every_op_has_a_case(void **state) {
    (void)state;
    for (int i = 0; ls_op_at(i); i++) require(op_case_for(ls_op_at(i)), "no case for '%s'", ls_op_at(i)->name);
}

static void every_op_on_the_cpu(void **state) {
    (void)state;
    back_end back_ends[8] = {{"cpu:0", CPU_KERNELS[1], LOOMSTEP_FP32, .optional = true}};
    int count = 1;
    for (const ls_simd *simd; (simd = ls_simd_supported(count - 1));)
        back_ends[count++] = (back_end){"cpu:0", CPU_KERNELS[0], LOOMSTEP_FP32, .simd = simd};
    run_every_op(back_ends, count);
}

/* It takes only wide layers. The records end at different steps, which leaves every number of rows. */
static void winograd_on_the_cpu(void **state) {
    (void)state;
    static const struct {
        const char *op;
        int units, shards;
    } LAYERS[] = {{"lstm", 257, 0}, {"gru", 256, 0}, {"mlstm", 300, 0}, {"mlstm", 530, 2}, {"lstm", 530, 2}};
    if (!ls_winograd_runs_here()) skip();
    tally cases = {0};
    int count = quick_run() ? 1 : LS_COUNT(LAYERS);
    for (int i = 0; i < count; i++) {
        char yaml[256];
        snprintf(yaml, sizeof yaml,
                 "format: 1\ninputs: {x: {kind: sequence, width: 259}}\n"
                 "nodes: [{name: rnn, op: %s, input: x, units: %d, weights: w}]\noutputs: [rnn, rnn.h]\n",
                 LAYERS[i].op, LAYERS[i].units);
        workload *work = workload_create(yaml, (int[]){4, 0, 1, 3, 2}, 5, 1);
        workload_solve(work);
        run_case(work, work->model->graph.nodes[1].body.op, (back_end){"cpu:0", "winograd", LOOMSTEP_FP32, true},
                 (geometry){15, 4, 0, LAYERS[i].shards, 15}, &cases);
        workload_free(work);
    }
    assert_int_equal(cases.run, count);
    conclude(cases);
}

static void every_op_on_the_gpu(void **state) {
    (void)state;
    if (!gpu_is_present()) skip();
    back_end back_ends[LOOMSTEP_BF16 * LS_COUNT(GPU_KERNELS)];
    int count = 0;
    for (loomstep_precision precision = LOOMSTEP_FP32; precision <= LOOMSTEP_BF16; precision++)
        for (int k = 0; k < LS_COUNT(GPU_KERNELS); k++)
            back_ends[count++] = (back_end){"gpu:0", GPU_KERNELS[k], precision, .optional = k > 0};
    run_every_op(back_ends, count);
}

/* The widest layer for a cluster, and both sizes of a grid's blocks. Rows end at every step, in each group of eight. */
static void resident_weights_on_the_gpu(void **state) {
    (void)state;
    static const char *const OPS[] = {"lstm", "gru", "mlstm"};
    static const int UNITS[] = {250, 300, 1030};
#ifndef LS_WITH_HOPPER
    skip();
#endif
    if (!gpu_is_present()) skip();
    tally cases = {0};
    for (int i = 0; i < LS_COUNT(OPS) * LS_COUNT(UNITS); i++) {
        char yaml[512];
        snprintf(yaml, sizeof yaml,
                 "format: 1\ninputs: {ids: {kind: sequence, vocabulary: 29}}\nnodes:\n"
                 "  - {name: embed, op: embedding, input: ids, weight: embed, width: 10}\n"
                 "  - {name: rnn, op: %s, input: embed, units: %d, layers: 2, weights: rnn}\noutputs: [rnn, rnn.h]\n",
                 OPS[i % LS_COUNT(OPS)], UNITS[i / LS_COUNT(OPS)]);
        workload *work = workload_create(yaml, LENGTHS, LS_COUNT(LENGTHS), 1);
        workload_solve(work);
        for (loomstep_precision precision = LOOMSTEP_FP16; precision <= LOOMSTEP_BF16; precision++)
            run_case(work, work->model->graph.nodes[2].body.op, (back_end){"gpu:0", "hopper", precision},
                     (geometry){27, 8, 0, 0, 30}, &cases);
        workload_free(work);
    }
    conclude(cases);
}

static void run_large_layer(const char *op_name, int ids, int inputs, const char *keys, tally *cases) {
    static const int SHORT_LENGTHS[] = {6, 0, 1, 5, 4, 6, 3};
    char yaml[512];
    snprintf(yaml, sizeof yaml,
             "format: 1\ninputs: {ids: {kind: sequence, vocabulary: %d}}\nnodes:\n"
             "  - {name: embed, op: embedding, input: ids, weight: embed, width: %d}\n"
             "  - {name: rnn, op: %s, input: embed, weights: rnn, %s}\n"
             "  - {name: mean, op: mean, input: rnn}\noutputs: [mean, rnn.c]\n",
             ids, inputs, op_name, keys);
    workload *work = workload_create(yaml, SHORT_LENGTHS, LS_COUNT(SHORT_LENGTHS), 1);
    workload_solve(work);
    const ls_op *op = work->model->graph.nodes[2].body.op;
    int failed = cases->failed;
    for (int k = 0; k < LS_COUNT(GPU_KERNELS); k++)
        run_case(work, op, (back_end){"gpu:0", GPU_KERNELS[k], LOOMSTEP_FP16, .optional = k > 0},
                 (geometry){.window = 4}, cases);
    run_case(work, op, (back_end){"gpu:0", "hopper", LOOMSTEP_BF16}, (geometry){40, 0, 0, 0, 100}, cases);
    if (cases->failed > failed) fprintf(stderr, "those had %s\n", keys);
    workload_free(work);
}

/* A full default batch and a few records more. */
static void benchmark_shapes_on_the_gpu(void **state) {
    (void)state;
#ifndef LS_WITH_HOPPER
    skip(); /* a stand-in for CUDA would take hours */
#endif
    if (!gpu_is_present() || quick_run()) skip();
    tally cases = {0};
    run_large_layer("mlstm", 256, 64, "units: 4096, weight_norm: true", &cases);
    run_large_layer("mlstm", 26, 10, "units: 1900, weight_norm: true", &cases);
    run_large_layer("lstm", 256, 64, "units: 1024, layers: 4", &cases);
    conclude(cases);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_op_has_a_case),         cmocka_unit_test(every_op_on_the_cpu),
        cmocka_unit_test(winograd_on_the_cpu),         cmocka_unit_test(every_op_on_the_gpu),
        cmocka_unit_test(resident_weights_on_the_gpu), cmocka_unit_test(benchmark_shapes_on_the_gpu)};
    if (argc > 1) cmocka_set_test_filter(argv[1]);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
