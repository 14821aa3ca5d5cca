/* The interchangeable ways to run a recurrent layer on a GPU. */
#ifndef LS_OPS_RECURRENT_CUDA_KERNEL_H
#define LS_OPS_RECURRENT_CUDA_KERNEL_H

#include "ops/cuda/context.h"
#include "ops/recurrent/layer.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct ls_cuda_layer_kernel {
    /* These three touch no device, so that a plan can be sized for a machine that is not here. */
    bool (*supports)(const ls_layer_shape *shape, int capability);
    size_t (*packed_bytes)(const ls_layer_shape *shape);
    size_t (*workspace_bytes)(const ls_layer_shape *shape);
    /* Fills `packed` (device memory, 1024-byte aligned) and waits for that. The layout does not depend on max_rows or
     * max_tokens. It may borrow up to 32 MiB of device memory meanwhile. */
    loomstep_status (*pack)(const ls_cuda_context *cuda, const ls_layer_shape *shape, const ls_layer_weights *weights,
                            void *packed, loomstep_error *err);
    /* Enqueues on cuda->stream; never waits. A stream's first calls may make library handles and graphs. Several
     * streams may read one `packed` at once. */
    loomstep_status (*run)(const ls_cuda_context *cuda, const ls_layer_shape *shape, const void *packed,
                           const ls_layer_steps *steps, loomstep_error *err);
} ls_cuda_layer_kernel;

extern const ls_cuda_layer_kernel ls_cublas_layer_kernel; /* any GPU, any precision */
extern const ls_cuda_layer_kernel ls_hopper_layer_kernel; /* sm_90, 16-bit operands */
extern const ls_cuda_layer_kernel
    ls_cudnn_layer_kernels[3]; /* LSTM and GRU: standard, persistent, and for small layers */
extern const ls_cuda_layer_kernel ls_replayed_layer_kernel; /* the first, through CUDA graphs */
void ls_replays_close(struct ls_replays *replays);
void ls_cudnn_close(struct ls_cudnn_state *state);

#ifdef __cplusplus
}
#endif
#endif
