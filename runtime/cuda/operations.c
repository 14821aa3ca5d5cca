/* The device table of a GPU. */
#include <stdlib.h>

#include "ops/cuda/primitives.h"
#include "ops/recurrent/cuda_kernel.h"
#include "runtime/cuda/gpu.h"

/* What cuBLAS asks for on Hopper. With its own workspace it allocates nothing while a job runs. */
enum { BLAS_WORKSPACE_BYTES = 32 << 20, ALIGNMENT = 1024 };

typedef struct gpu_stream {
    ls_stream stream;
    ls_cuda_context cuda;
    void *blas_workspace;
    struct ls_cudnn_state *cudnn;
    struct ls_replays *replays;
} gpu_stream;

static ls_gpu *gpu_of(const ls_device *device) {
    return (ls_gpu *)device;
}
static cudaStream_t queue_of(const ls_stream *stream) {
    return ((const gpu_stream *)stream)->cuda.stream;
}

static loomstep_status enter_slice(ls_gpu *gpu, loomstep_error *err) {
    if (gpu->slice) pthread_mutex_lock(&gpu->turn);
    loomstep_status status = LS_DRIVER(gpu, cuCtxPushCurrent, gpu->context);
    if (gpu->slice && status != LOOMSTEP_OK) pthread_mutex_unlock(&gpu->turn);
    return status;
}

static loomstep_status leave_slice(ls_gpu *gpu, loomstep_status status) {
    ls_gpu_leave(gpu, status);
    if (gpu->slice) pthread_mutex_unlock(&gpu->turn);
    return status;
}

/* Evaluates `call` with the slice's own context current, for kernels and for handles that belong to the slice. */
#define WITHIN_SLICE(device, call)                                                                                     \
    (enter_slice(gpu_of(device), err) ? LOOMSTEP_DEVICE_ERROR : leave_slice(gpu_of(device), call))
/* With the card's, so that copies and polls never wait for the thread that launches. */
#define WITHIN(device, call)                                                                                           \
    (ls_gpu_enter(gpu_of(device), err) ? LOOMSTEP_DEVICE_ERROR : ls_gpu_leave(gpu_of(device), call))
#define CUDA_WITHIN(device, function, ...) WITHIN(device, ls_cuda_check(function(__VA_ARGS__), #function, err))
#define BLAS(function, ...) LS_TRY(ls_cublas_check(function(__VA_ARGS__), #function, err))

/* cudaMalloc promises less alignment than the kernels need, but gives whole pages to blocks of a page or more. */
static loomstep_status allocate(ls_device *device, size_t bytes, bool pinned, void **out, loomstep_error *err) {
    enum { PAGE = 2 << 20 };
    if (pinned) return CUDA_WITHIN(device, cudaHostAlloc, out, bytes, cudaHostAllocPortable);
    LS_TRY(CUDA_WITHIN(device, cudaMalloc, out, LS_ROUND_UP(bytes, PAGE)));
    if ((uintptr_t)*out % ALIGNMENT == 0) return LOOMSTEP_OK;
    (void)CUDA_WITHIN(device, cudaFree, *out);
    return ls_fail(err, LOOMSTEP_DEVICE_ERROR, "cudaMalloc returned memory that is not aligned to %d bytes", ALIGNMENT);
}

static void release(ls_device *device, void *memory, bool pinned) {
    loomstep_error *err = NULL;
    (void)(pinned ? CUDA_WITHIN(device, cudaFreeHost, memory) : CUDA_WITHIN(device, cudaFree, memory));
}

static loomstep_status dismantle(gpu_stream *self) {
    if (self->cuda.stream) cudaStreamSynchronize(self->cuda.stream);
#ifdef LS_WITH_CUDNN
    ls_cudnn_close(self->cudnn);
#endif
#ifdef LS_WITH_GRAPHS
    ls_replays_close(self->replays);
#endif
    if (self->cuda.blas) cublasDestroy(self->cuda.blas);
    if (self->blas_workspace) cudaFree(self->blas_workspace);
    if (self->cuda.stream) cudaStreamDestroy(self->cuda.stream);
    return LOOMSTEP_OK;
}

static void close_stream(ls_stream *stream) {
    loomstep_error *err = NULL;
    (void)WITHIN_SLICE(stream->device, dismantle((gpu_stream *)stream));
    free(stream);
}

static loomstep_status assemble(gpu_stream *self, bool computes, loomstep_error *err) {
    const ls_gpu *gpu = gpu_of(self->stream.device);
    ls_cuda_context *cuda = &self->cuda;
    cuda->multiprocessors = gpu->device.info.processors;
    cuda->sliced = gpu->slice != NULL;
    cuda->cudnn = &self->cudnn;
    cuda->replays = &self->replays;
    cuda->capability = gpu->device.info.capability;
    if (gpu->slice)
        LS_TRY(LS_DRIVER(gpu, cuGreenCtxStreamCreate, &cuda->stream, gpu->slice, CU_STREAM_NON_BLOCKING, 0));
    else
        LS_CUDA(cudaStreamCreateWithFlags, &cuda->stream, cudaStreamNonBlocking);
    if (!computes) return LOOMSTEP_OK;
    self->stream.backend = ls_cuda_backend(cuda);
    LS_CUDA(cudaMalloc, &self->blas_workspace, BLAS_WORKSPACE_BYTES);
    BLAS(cublasCreate, &cuda->blas);
    BLAS(cublasSetStream, cuda->blas, cuda->stream);
    BLAS(cublasSetWorkspace, cuda->blas, self->blas_workspace, BLAS_WORKSPACE_BYTES);
    BLAS(cublasSetMathMode, cuda->blas, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION);
    if (gpu->slice) BLAS(cublasSetSmCountTarget, cuda->blas, cuda->multiprocessors);
    return LOOMSTEP_OK;
}

static loomstep_status open_stream(ls_device *device, bool computes, const atomic_bool *abandon, ls_stream **out,
                                   loomstep_error *err) {
    (void)abandon;
    gpu_stream *self = calloc(1, sizeof *self);
    LS_NEED(self);
    self->stream.device = device;
    loomstep_status status = WITHIN_SLICE(device, assemble(self, computes, err));
    if (status != LOOMSTEP_OK) close_stream(&self->stream);
    *out = status == LOOMSTEP_OK ? &self->stream : NULL;
    return status;
}

static loomstep_status launch(ls_stream *stream, ls_stream_work *work, void *context, loomstep_error *err) {
    return WITHIN_SLICE(stream->device, work(&stream->backend, context, err));
}

static loomstep_status copy(ls_stream *stream, const ls_transfer *t, loomstep_error *err) {
    bool to_gpu = t->to_device && t->to_device->info.id.kind == LS_CUDA,
         from_gpu = t->from_device && t->from_device->info.id.kind == LS_CUDA;
    if (to_gpu && from_gpu && t->to_device->card != t->from_device->card)
        return CUDA_WITHIN(stream->device, cudaMemcpyPeerAsync, t->to, t->to_device->card, t->from,
                           t->from_device->card, t->bytes, queue_of(stream));
    enum cudaMemcpyKind kind = !from_gpu ? cudaMemcpyHostToDevice
                               : to_gpu  ? cudaMemcpyDeviceToDevice
                                         : cudaMemcpyDeviceToHost;
    return CUDA_WITHIN(stream->device, cudaMemcpyAsync, t->to, t->from, t->bytes, kind, queue_of(stream));
}

static loomstep_status synchronize(ls_stream *stream, loomstep_error *err) {
    return CUDA_WITHIN(stream->device, cudaStreamSynchronize, queue_of(stream));
}

static loomstep_status enable_peer(int card, int peer, loomstep_error *err) {
    int possible = 0;
    LS_CUDA(cudaDeviceCanAccessPeer, &possible, card, peer);
    if (!possible) return LOOMSTEP_DEVICE_ERROR;
    cudaError_t code = cudaDeviceEnablePeerAccess(peer, 0);
    (void)cudaGetLastError();
    return code == cudaSuccess || code == cudaErrorPeerAccessAlreadyEnabled ? LOOMSTEP_OK : LOOMSTEP_DEVICE_ERROR;
}

/* Memory belongs to a card's primary context, which its slices share, so that is where access is granted. */
static bool connect_to(ls_device *device, const ls_device *peer) {
    loomstep_error *err = NULL;
    return device->card == peer->card || WITHIN(device, enable_peer(device->card, peer->card, err)) == LOOMSTEP_OK;
}

static loomstep_status create_event(ls_device *device, bool timed, ls_event **out, loomstep_error *err) {
    unsigned flags = timed ? cudaEventDefault : cudaEventDisableTiming;
    return WITHIN_SLICE(device,
                        ls_cuda_check(cudaEventCreateWithFlags((cudaEvent_t *)out, flags), "creating an event", err));
}

static void destroy_event(ls_device *device, ls_event *event) {
    loomstep_error *err = NULL;
    (void)CUDA_WITHIN(device, cudaEventDestroy, (cudaEvent_t)event);
}

static loomstep_status record(ls_stream *stream, ls_event *event, loomstep_error *err) {
    return CUDA_WITHIN(stream->device, cudaEventRecord, (cudaEvent_t)event, queue_of(stream));
}

static loomstep_status wait_for(ls_stream *stream, ls_event *event, loomstep_error *err) {
    return CUDA_WITHIN(stream->device, cudaStreamWaitEvent, queue_of(stream), (cudaEvent_t)event, 0);
}

static loomstep_status read_poll(cudaError_t code, bool *done, loomstep_error *err) {
    *done = code == cudaSuccess;
    return code == cudaErrorNotReady ? LOOMSTEP_OK : ls_cuda_check(code, "running", err);
}

static loomstep_status query(ls_device *device, ls_event *event, bool *done, loomstep_error *err) {
    return WITHIN(device, read_poll(cudaEventQuery((cudaEvent_t)event), done, err));
}

static loomstep_status is_idle(ls_stream *stream, bool *idle, loomstep_error *err) {
    return WITHIN(stream->device, read_poll(cudaStreamQuery(queue_of(stream)), idle, err));
}

static loomstep_status elapsed(ls_device *device, ls_event *from, ls_event *to, double *seconds, loomstep_error *err) {
    float milliseconds = 0;
    LS_TRY(CUDA_WITHIN(device, cudaEventElapsedTime, &milliseconds, (cudaEvent_t)from, (cudaEvent_t)to));
    *seconds = 1e-3 * milliseconds;
    return LOOMSTEP_OK;
}

static int card_of(const ls_device *device, const void *memory) {
    loomstep_error *err = NULL;
    struct cudaPointerAttributes found = {0};
    bool known = CUDA_WITHIN(device, cudaPointerGetAttributes, &found, memory) == LOOMSTEP_OK;
    return known && found.type == cudaMemoryTypeDevice ? found.device : LS_HOST;
}

/* A copy from pageable memory may return before its data has arrived. */
static loomstep_status copy_for_caller(const ls_device *device, const ls_transfer *t, loomstep_error *err) {
    LS_TRY(CUDA_WITHIN(device, cudaMemcpy, t->to, t->from, t->bytes,
                       t->to_device ? cudaMemcpyHostToDevice : cudaMemcpyDeviceToHost));
    return CUDA_WITHIN(device, cudaStreamSynchronize, cudaStreamLegacy);
}

const ls_device_ops ls_gpu_ops = {.close = ls_gpu_close,
                                  .allocate = allocate,
                                  .release = release,
                                  .open_stream = open_stream,
                                  .close_stream = close_stream,
                                  .launch = launch,
                                  .copy = copy,
                                  .synchronize = synchronize,
                                  .connect = connect_to,
                                  .create_event = create_event,
                                  .destroy_event = destroy_event,
                                  .record = record,
                                  .wait = wait_for,
                                  .query = query,
                                  .is_idle = is_idle,
                                  .elapsed = elapsed,
                                  .card_of = card_of,
                                  .copy_for_caller = copy_for_caller};
