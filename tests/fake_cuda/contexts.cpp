/* Cards, their contexts and their slices. */
#include <algorithm>
#include <cstdio>
#include <cstring>

#include "tests/fake_cuda/machine.hpp"

using namespace fake;

namespace {

thread_local std::vector<CUcontext> stack;

void check_driver() {
    if (the->driver < 12000) throw cudaErrorInsufficientDriver;
    if (!the->card_count) throw cudaErrorNoDevice;
}

void check_empty(CUcontext context) {
    std::string left = leftovers(context);
    if (context->entries) left += "it is still current\n";
    if (!left.empty()) note(std::string(the->call) + ": the context ends, but " + left.substr(0, left.find('\n')));
}

void release(int ordinal) {
    card &it = card_at(ordinal);
    if (!it.retained) misuse("the primary context of card %d is not retained", ordinal);
    if (--it.retained) return;
    check_empty(&it.primary);
    for (int peer = 0; peer < MOST_CARDS; peer++)
        it.peer_enabled[peer] = the->cards[peer].peer_enabled[ordinal] = false;
}

CUctx_st &slice_of(CUgreenCtx slice) {
    return find(the->slices, reinterpret_cast<CUcontext>(slice), "green context");
}

} // namespace

CUctx_st &fake::current() {
    if (stack.empty()) misuse("no context is current, so this would fall on card 0");
    return *stack.back();
}

cudaError_t cudaDriverGetVersion(int *version) {
    return runtime_call(__func__, [&] { *version = the->driver; });
}

cudaError_t cudaGetDeviceCount(int *count) {
    return runtime_call(__func__, [&] {
        check_driver();
        *count = the->card_count;
    });
}

cudaError_t cudaSetDevice(int device) {
    return runtime_call(__func__, [&] {
        if (!stack.empty()) misuse("it displaces the current context");
        stack.push_back(&card_at(device).primary);
    });
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp *properties, int device) {
    return runtime_call(__func__, [&] {
        const card &it = card_at(device);
        *properties = {"", it.capability / 10, it.capability % 10, it.processors, 5120};
        snprintf(properties->name, sizeof properties->name, "Fake GPU %d-%d", it.capability, it.processors);
    });
}

cudaError_t cudaDeviceGetAttribute(int *value, cudaDeviceAttr attribute, int device) {
    return runtime_call(__func__, [&] {
        card_at(device);
        *value = attribute == cudaDevAttrClockRate ? 1980000 : 2619000;
    });
}

cudaError_t cudaDeviceCanAccessPeer(int *possible, int device, int peer) {
    return runtime_call(__func__,
                        [&] { *possible = &card_at(peer) != &card_at(device) && !card_at(device).no_peer[peer]; });
}

cudaError_t cudaDeviceEnablePeerAccess(int peer, unsigned flags) {
    return runtime_call(__func__, [&] {
        card &self = card_at(current().card);
        if (flags || &card_at(peer) == &self) misuse("flags must be 0, and the peer another card");
        if (self.no_peer[peer]) throw cudaErrorPeerAccessUnsupported;
        if (self.peer_enabled[peer]) throw cudaErrorPeerAccessAlreadyEnabled;
        self.peer_enabled[peer] = true;
    });
}

CUresult cuGetErrorString(CUresult code, const char **text) {
    *text = cudaGetErrorString(cudaError_t(code));
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
    return driver_call(__func__, [&] { *device = card_at(ordinal).primary.card; });
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
    return driver_call(__func__, [&] {
        card &it = card_at(device);
        count_allocation(device);
        it.retained++;
        *context = &it.primary;
    });
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
    return driver_call(__func__, [&] { release(device); });
}

CUresult cuCtxPushCurrent(CUcontext context) {
    return driver_call(__func__, [&] {
        auto is_it = [&](const card &it) { return it.retained && &it.primary == context; };
        if (std::none_of(the->cards, the->cards + MOST_CARDS, is_it)) find(the->slices, context, "context");
        if (context->is_slice && context->entries && context->holder != &stack)
            misuse("a green context is current to two threads at once");
        context->holder = &stack;
        context->entries++;
        stack.push_back(context);
    });
}

CUresult cuCtxPopCurrent(CUcontext *context) {
    return driver_call(__func__, [&] {
        current().entries--;
        if (context) *context = stack.back();
        stack.pop_back();
    });
}

CUresult cuDeviceGetDevResource(CUdevice device, CUdevResource *resource, CUdevResourceType type) {
    return driver_call(__func__, [&] { *resource = {type, device, false, {unsigned(card_at(device).processors)}}; });
}

/* From Hopper on, clusters keep some multiprocessors out of every group, so there are fewer than division suggests. */
CUresult cuDevSmResourceSplitByCount(CUdevResource *parts, unsigned *count, const CUdevResource *whole,
                                     CUdevResource *remainder, unsigned flags, unsigned least) {
    return driver_call(__func__, [&] {
        if (whole->type != CU_DEV_RESOURCE_TYPE_SM || whole->hidden_is_part || flags || least > whole->sm.smCount)
            misuse("only a whole card can be split, into groups no larger than itself");
        bool clustered = card_at(whole->hidden_card).capability >= 90;
        unsigned size = clustered ? LS_ROUND_UP(std::max(least, 8U), 8) : LS_ROUND_UP(std::max(least, 4U), 2);
        unsigned groups = (whole->sm.smCount - (clustered ? whole->sm.smCount / 11 : 0)) / size;
        *count = parts ? std::min(*count, groups) : groups;
        for (unsigned i = 0; parts && i < *count; i++) parts[i] = {whole->type, whole->hidden_card, true, {size}};
        if (remainder) *remainder = {whole->type, whole->hidden_card, true, {whole->sm.smCount - *count * size}};
    });
}

CUresult cuDevResourceGenerateDesc(CUdevResourceDesc *description, CUdevResource *resources, unsigned count) {
    return driver_call(__func__, [&] {
        if (!count || resources->type != CU_DEV_RESOURCE_TYPE_SM) misuse("there are no multiprocessors to describe");
        *description = &card_at(resources->hidden_card).description;
    });
}

CUresult cuGreenCtxCreate(CUgreenCtx *slice, CUdevResourceDesc description, CUdevice device, unsigned flags) {
    return driver_call(__func__, [&] {
        if (flags != CU_GREEN_CTX_DEFAULT_STREAM) misuse("CU_GREEN_CTX_DEFAULT_STREAM is required");
        if (description != &card_at(device).description) misuse("the multiprocessors are not those of card %d", device);
        count_allocation(device);
        card_at(device).retained++;
        *slice = reinterpret_cast<CUgreenCtx>(add(the->slices, {device, true}));
    });
}

CUresult cuGreenCtxDestroy(CUgreenCtx slice) {
    return driver_call(__func__, [&] {
        CUctx_st &context = slice_of(slice);
        check_empty(&context);
        release(context.card);
        the->slices.erase(&context);
    });
}

CUresult cuCtxFromGreenCtx(CUcontext *context, CUgreenCtx slice) {
    return driver_call(__func__, [&] { *context = &slice_of(slice); });
}

CUresult cuGreenCtxStreamCreate(CUstream *stream, CUgreenCtx slice, unsigned flags, int) {
    return driver_call(__func__, [&] {
        CUctx_st &context = slice_of(slice);
        if (flags != CU_STREAM_NON_BLOCKING) misuse("CU_STREAM_NON_BLOCKING is required");
        count_allocation(context.card);
        *stream = add(the->streams, {&context, context.card});
    });
}

cudaError_t cudaGetDriverEntryPointByVersion(const char *name, void **function, unsigned version, unsigned long long,
                                             cudaDriverEntryPointQueryResult *found) {
#define ENTRY(call, since)                                                                                             \
    { #call, reinterpret_cast < void *>(call), since }
    static const struct {
        const char *name;
        void *function;
        unsigned since;
    } ENTRIES[] = {ENTRY(cuGetErrorString, 6000),           ENTRY(cuDeviceGet, 2000),
                   ENTRY(cuDevicePrimaryCtxRetain, 7000),   ENTRY(cuDevicePrimaryCtxRelease, 11000),
                   ENTRY(cuCtxPushCurrent, 4000),           ENTRY(cuCtxPopCurrent, 4000),
                   ENTRY(cuDeviceGetDevResource, 12040),    ENTRY(cuDevSmResourceSplitByCount, 12040),
                   ENTRY(cuDevResourceGenerateDesc, 12040), ENTRY(cuGreenCtxCreate, 12040),
                   ENTRY(cuGreenCtxDestroy, 12040),         ENTRY(cuCtxFromGreenCtx, 12040),
                   ENTRY(cuGreenCtxStreamCreate, 12050)};
    return runtime_call(__func__, [&] {
        check_driver();
        if (version > unsigned(the->driver)) throw cudaErrorInvalidValue;
        *function = nullptr;
        *found = cudaDriverEntryPointSymbolNotFound;
        for (const auto &entry : ENTRIES) {
            if (strcmp(entry.name, name) != 0) continue;
            *found = version < entry.since ? cudaDriverEntryPointVersionNotSufficent : cudaDriverEntryPointSuccess;
            if (version >= entry.since) *function = entry.function;
        }
    });
}
