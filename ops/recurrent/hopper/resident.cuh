/* Runs many steps of a few rows with the recurrent weights held on chip. */
#ifndef LS_OPS_RECURRENT_HOPPER_RESIDENT_CUH
#define LS_OPS_RECURRENT_HOPPER_RESIDENT_CUH

#include "ops/recurrent/hopper/layout.cuh"

namespace ls_hopper {

size_t resident_workspace_bytes(const ls_layer_shape &shape);
/* The most rows for which this is the faster way; 0 where the weights do not fit. */
int resident_row_limit(const Layer &layer);
/* For one call of run_resident. */
int resident_token_limit(const Layer &layer);
/* Clears *ran, leaving the state as it was, if the GPU cannot hold every block at once after all. */
loomstep_status run_resident(const Layer &layer, const ls_layer_steps &steps, bool *ran, loomstep_error *err);

} // namespace ls_hopper
#endif
