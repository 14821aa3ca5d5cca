/* The Hopper layer kernel: cuts a call into stretches of steps and gives each to the kernel that suits its rows. */
#include "ops/recurrent/hopper/pack.cuh"
#include "ops/recurrent/hopper/resident.cuh"
#include "ops/recurrent/hopper/tiled.cuh"

namespace ls_hopper {
namespace {

constexpr int FEWEST_RESIDENT_STEPS = 3; /* to repay loading the weights */

bool supports(const ls_layer_shape *shape, int capability) {
    return capability == 90 && (shape->precision == LS_F16 || shape->precision == LS_BF16) && shape->units <= MAX_UNITS;
}

size_t packed_bytes(const ls_layer_shape *shape) {
    return locate_weights(*shape, nullptr).bytes;
}

size_t workspace_bytes(const ls_layer_shape *shape) {
    return LS_MAX(tiled_workspace_bytes(*shape), resident_workspace_bytes(*shape));
}

ls_layer_steps stretch(const ls_layer_steps &all, int first, int end) {
    int token = all.offsets[first] - all.offsets[0], tokens = all.offsets[end] - all.offsets[first];
    ls_layer_steps part = all;
    part.steps = end - first;
    part.offsets += first;
    part.device_offsets += first;
    part.x = ls_matrix_rows(all.x, token, tokens);
    part.sequence = ls_matrix_rows(all.sequence, token, tokens);
    return part;
}

loomstep_status run(const ls_cuda_context *cuda, const ls_layer_shape *shape, const void *packed,
                    const ls_layer_steps *steps, loomstep_error *err) {
    const Layer layer = {*cuda, *shape, locate_weights(*shape, packed)};
    int row_limit = resident_row_limit(layer), token_limit = resident_token_limit(layer);
    auto is_resident = [&](int step) {
        return live_rows(*steps, step) <= row_limit && steps->steps - step >= FEWEST_RESIDENT_STEPS;
    };
    for (int first = 0, end; first < steps->steps; first = end) {
        end = first + 1;
        if (is_resident(first)) {
            while (end < steps->steps && steps->offsets[end + 1] - steps->offsets[first] <= token_limit) end++;
            bool ran;
            LS_TRY(run_resident(layer, stretch(*steps, first, end), &ran, err));
            if (ran) continue;
            row_limit = 0;
        }
        int tile_shape = fastest_tile_shape(layer, live_rows(*steps, first));
        auto keeps_shape = [&](int step) {
            int rows = live_rows(*steps, step);
            return rows == live_rows(*steps, step - 1) || fastest_tile_shape(layer, rows) == tile_shape;
        };
        while (end < steps->steps && !is_resident(end) && keeps_shape(end)) end++;
        LS_TRY(run_tiled(layer, stretch(*steps, first, end), tile_shape, err));
    }
    return LOOMSTEP_OK;
}

} // namespace
} // namespace ls_hopper

const ls_cuda_layer_kernel ls_hopper_layer_kernel = {ls_hopper::supports, ls_hopper::packed_bytes,
                                                     ls_hopper::workspace_bytes, ls_hopper::pack, ls_hopper::run};
