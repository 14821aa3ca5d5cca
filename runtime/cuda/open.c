/* Finding GPUs, and cutting them into slices. */
#include <stdio.h>
#include <stdlib.h>

#include "runtime/cuda/gpu.h"

enum { OLDEST_CAPABILITY = 80, DRIVER_API_VERSION = 12050 };
/* For what the driver and cuBLAS allocate later, and for staging weights. */
static const double RESERVED_BYTES = 768.0 * (1 << 20);

loomstep_status ls_driver_check(const ls_driver *driver, CUresult code, const char *call, loomstep_error *err) {
    if (code == CUDA_SUCCESS) return LOOMSTEP_OK;
    const char *text = NULL;
    driver->cuGetErrorString(code, &text);
    loomstep_status status = code == CUDA_ERROR_OUT_OF_MEMORY ? LOOMSTEP_NO_MEMORY : LOOMSTEP_DEVICE_ERROR;
    return ls_fail(err, status, "%s: %s", call, text ? text : "unknown error");
}

static loomstep_status load_call(const char *name, void **function, loomstep_error *err) {
    enum cudaDriverEntryPointQueryResult found;
    LS_CUDA(cudaGetDriverEntryPointByVersion, name, function, DRIVER_API_VERSION, cudaEnableDefault, &found);
    return found == cudaDriverEntryPointSuccess ? LOOMSTEP_OK
                                                : ls_reject(err, "the CUDA driver is too old: it lacks %s", name);
}

static loomstep_status load_driver(ls_driver *driver, loomstep_error *err) {
    int version = 0;
    LS_CUDA(cudaDriverGetVersion, &version);
    if (version < DRIVER_API_VERSION)
        return ls_reject(err, "the NVIDIA driver supports CUDA %d.%d, and %d.%d or newer is needed", version / 1000,
                         version % 1000 / 10, DRIVER_API_VERSION / 1000, DRIVER_API_VERSION % 1000 / 10);
#define LOAD(name) LS_TRY(load_call(#name, (void **)&driver->name, err))
    LS_EACH_DRIVER_CALL(LOAD);
    return LOOMSTEP_OK;
}

int ls_cuda_count(loomstep_error *why) {
    int count = 0, driver_version = 0;
    cudaError_t code = cudaGetDeviceCount(&count);
    if (code == cudaSuccess && count > 0) return count;
    (void)cudaGetLastError();
    cudaDriverGetVersion(&driver_version);
    ls_error_set(why, LOOMSTEP_BAD_INPUT, "%s",
                 !driver_version ? "no NVIDIA driver is installed"
                                 : cudaGetErrorString(code ? code : cudaErrorNoDevice));
    return 0;
}

void ls_gpu_close(ls_device *device) {
    ls_gpu *gpu = (ls_gpu *)device;
    if (gpu->slice) gpu->driver.cuGreenCtxDestroy(gpu->slice);
    if (gpu->primary) gpu->driver.cuDevicePrimaryCtxRelease(gpu->handle);
    pthread_mutex_destroy(&gpu->turn);
    free(gpu);
}

/* Of one multiprocessor. Only the data-centre chips have the wide tensor cores. */
static int fp16_flops_a_cycle(int capability) {
    return capability == 80 ? 2048 : capability / 10 == 9 ? 4096 : capability / 10 == 10 ? 8192 : 1024;
}

static loomstep_status describe(int card, ls_device_info *info, loomstep_error *err) {
    struct cudaDeviceProp properties;
    int kilohertz, memory_kilohertz;
    LS_CUDA(cudaGetDeviceProperties, &properties, card);
    LS_CUDA(cudaDeviceGetAttribute, &kilohertz, cudaDevAttrClockRate, card);
    LS_CUDA(cudaDeviceGetAttribute, &memory_kilohertz, cudaDevAttrMemoryClockRate, card);
    info->capability = 10 * properties.major + properties.minor;
    info->processors = properties.multiProcessorCount;
    /* Rough sustained rates, for training and for plans that need no calibration. */
    double cycles = 0.6 * 1e3 * kilohertz * info->processors;
    info->fp32_flops = cycles * (info->capability == 80 ? 128 : 256);
    info->fp16_flops = cycles * fp16_flops_a_cycle(info->capability);
    info->bandwidth = 0.85 * 2e3 * memory_kilohertz * properties.memoryBusWidth / 8;
    info->launch_seconds = 4e-6;
    snprintf(info->description, sizeof info->description, "%.100s", properties.name);
    if (info->capability >= OLDEST_CAPABILITY) return LOOMSTEP_OK;
    return ls_reject(err, "%s has compute capability %d.%d, and 8.0 or newer is needed", properties.name,
                     properties.major, properties.minor);
}

static loomstep_status attach(ls_gpu *gpu, loomstep_error *err) {
    size_t free_bytes = 0, total_bytes;
    LS_TRY(load_driver(&gpu->driver, err));
    LS_TRY(describe(gpu->device.card, &gpu->device.info, err));
    LS_TRY(LS_DRIVER(gpu, cuDeviceGet, &gpu->handle, gpu->device.card));
    LS_TRY(LS_DRIVER(gpu, cuDevicePrimaryCtxRetain, &gpu->context, gpu->handle));
    gpu->primary = gpu->context;
    LS_TRY(ls_gpu_enter(gpu, err));
    LS_TRY(ls_gpu_leave(gpu, ls_cuda_check(cudaMemGetInfo(&free_bytes, &total_bytes), "cudaMemGetInfo", err)));
    gpu->device.info.memory = (double)free_bytes - RESERVED_BYTES;
    if (gpu->device.info.memory > 0) return LOOMSTEP_OK;
    return ls_fail(err, LOOMSTEP_NO_MEMORY, "only %s of its memory is free, and more than %s is needed",
                   ls_bytes_label((double)free_bytes).text, ls_bytes_label(RESERVED_BYTES).text);
}

static loomstep_status make_slice(const ls_gpu *whole, CUdevResource *part, int slices, ls_gpu *slice,
                                  loomstep_error *err) {
    CUdevResourceDesc description;
    CUcontext primary;
    *slice = *whole;
    slice->primary = NULL;
    slice->device.sliced = true;
    pthread_mutex_init(&slice->turn, NULL);
    LS_TRY(LS_DRIVER(slice, cuDevicePrimaryCtxRetain, &primary, slice->handle));
    slice->primary = primary;
    LS_TRY(LS_DRIVER(slice, cuDevResourceGenerateDesc, &description, part, 1));
    LS_TRY(LS_DRIVER(slice, cuGreenCtxCreate, &slice->slice, description, slice->handle, CU_GREEN_CTX_DEFAULT_STREAM));
    LS_TRY(LS_DRIVER(slice, cuCtxFromGreenCtx, &slice->context, slice->slice));
    ls_device_info *info = &slice->device.info;
    double share = (double)part->sm.smCount / info->processors;
    info->processors = (int)part->sm.smCount;
    info->fp32_flops *= share;
    info->fp16_flops *= share;
    info->bandwidth *= LS_MIN(1, 2 * share);
    info->memory /= slices;
    snprintf(info->description, sizeof info->description, "%.100s, slice of %d SMs", whole->device.info.description,
             info->processors);
    return LOOMSTEP_OK;
}

/* Slices are disjoint only when they come from one split. Groups come in multiples of the architecture's grain, and
 * the largest size may not fit the card's clusters, so smaller ones are tried. */
static loomstep_status split(const ls_gpu *whole, int slices, CUdevResource *parts, loomstep_error *err) {
    int grain = whole->device.info.capability >= 90 ? 8 : 2, total = whole->device.info.processors;
    CUdevResource all, remainder;
    LS_TRY(LS_DRIVER(whole, cuDeviceGetDevResource, whole->handle, &all, CU_DEV_RESOURCE_TYPE_SM));
    for (int size = total / slices / grain * grain; size > 0; size -= grain) {
        unsigned count = (unsigned)slices;
        CUresult code = whole->driver.cuDevSmResourceSplitByCount(parts, &count, &all, &remainder, 0, (unsigned)size);
        if (code == CUDA_SUCCESS && count == (unsigned)slices) return LOOMSTEP_OK;
    }
    return ls_reject(err, "%s, with %d multiprocessors, cannot be cut into %d slices", whole->device.info.description,
                     total, slices);
}

static loomstep_status cut(const ls_gpu *whole, int slices, ls_device **out, loomstep_error *err) {
    CUdevResource parts[LS_MAX_DEVICES] = {0};
    LS_TRY(split(whole, slices, parts, err));
    for (int i = 0; i < slices; i++) {
        ls_gpu *slice = calloc(1, sizeof *slice);
        out[i] = (ls_device *)slice;
        loomstep_status status = slice ? make_slice(whole, &parts[i], slices, slice, err) : ls_out_of_memory(err);
        if (status == LOOMSTEP_OK) continue;
        for (; i >= 0; i--)
            if (out[i]) ls_gpu_close(out[i]);
        return status;
    }
    return LOOMSTEP_OK;
}

loomstep_status ls_cuda_open(int card, int slices, ls_device **out, loomstep_error *err) {
    ls_gpu *whole = calloc(1, sizeof *whole);
    LS_NEED(whole);
    whole->device = (ls_device){.ops = &ls_gpu_ops, .card = card};
    pthread_mutex_init(&whole->turn, NULL);
    loomstep_status status = attach(whole, err);
    if (status == LOOMSTEP_OK && slices <= 1) {
        *out = &whole->device;
        return LOOMSTEP_OK;
    }
    if (status == LOOMSTEP_OK) status = cut(whole, slices, out, err);
    ls_gpu_close(&whole->device);
    return status;
}
