#include "ops/recurrent/hopper/resident.cuh"

#include "ops/recurrent/hopper/resident_job.cuh"
#include "ops/recurrent/hopper/tiled.cuh"

namespace ls_hopper {
namespace {

constexpr int WORKSPACE_TOKENS = 4096;

/* Their sums are added in another order than the tiles', so not reproducibly. */
int row_limit(const ls_layer_shape &shape, int multiprocessors) {
    if (shape.sharded || shape.reproducible) return 0;
    int units = ls_padded(shape.units);
    return (fits_a_cluster(units) ? cluster_row_limit : grid_row_limit)(units, multiprocessors);
}

struct Workspace {
    int *counters;
    uint4 *passed;
    float *cell_inputs, *mix_inputs;
    size_t bytes;
};

Workspace carve_workspace(const ls_layer_shape &shape, void *base) {
    int tokens = LS_MIN(shape.max_tokens, WORKSPACE_TOKENS), units = ls_padded(shape.units);
    size_t elements = (size_t)tokens * units, projected = shape.vocabulary > 0 ? 0 : elements;
    Carver carver = {base, 0};
    Workspace workspace;
    workspace.counters = carver.take<int>(counter_count(tokens));
    workspace.passed =
        carver.take<uint4>(fits_a_cluster(units) ? 0 : elements / OCTET * (shape.multiplicative ? 2 : 1));
    workspace.cell_inputs = carver.take<float>(LS_GATES * projected);
    workspace.mix_inputs = carver.take<float>(shape.multiplicative ? projected : 0);
    workspace.bytes = carver.used;
    return workspace;
}

} // namespace

size_t resident_workspace_bytes(const ls_layer_shape &shape) {
    return row_limit(shape, MOST_GRID_BLOCKS) ? carve_workspace(shape, nullptr).bytes : 0;
}

int resident_row_limit(const Layer &layer) {
    return row_limit(layer.shape, layer.cuda.multiprocessors);
}

int resident_token_limit(const Layer &layer) {
    return layer.shape.vocabulary > 0 && fits_a_cluster(layer.packed.units) ? layer.shape.max_tokens : WORKSPACE_TOKENS;
}

loomstep_status run_resident(const Layer &layer, const ls_layer_steps &steps, bool *ran, loomstep_error *err) {
    const ls_layer_shape &shape = layer.shape;
    Workspace workspace = carve_workspace(shape, steps.workspace);
    ResidentJob job = {};
    job.layer = layer.packed;
    job.offsets = steps.device_offsets;
    job.steps = steps.steps;
    job.first_rows = live_rows(steps, 0);
    job.tokens = token_count(steps);
    job.multiplicative = shape.multiplicative;
    job.gru = shape.gru;
    job.h = (uint16_t *)steps.h.data;
    job.sequence = (uint16_t *)steps.sequence.data;
    job.c = (float *)steps.c.data;
    job.passed_h = workspace.passed;
    job.passed_m = workspace.passed + (size_t)job.tokens * layer.packed.units / OCTET;
    if (shape.vocabulary > 0) {
        job.ids = (const int32_t *)steps.x.data;
    } else {
        job.layer.cell_table = workspace.cell_inputs;
        job.layer.mix_table = workspace.mix_inputs;
        LS_TRY(project_inputs(layer, ls_matrix_rows(steps.x, 0, job.tokens), workspace.cell_inputs,
                              workspace.mix_inputs, workspace.counters, err));
    }
    cudaError_t code =
        (fits_a_cluster(layer.packed.units) ? launch_clusters : launch_grid)(layer.cuda, shape.precision, job);
    *ran = code != cudaErrorCooperativeLaunchTooLarge && code != cudaErrorInvalidClusterSize;
    if (*ran) return ls_cuda_check(code, "launching the resident kernel", err);
    (void)cudaGetLastError();
    return LOOMSTEP_OK;
}

} // namespace ls_hopper
