#include "runtime/train/nccl.h"

#if defined(LS_WITH_CUDA) && __has_include(<nccl.h>)
#include <dlfcn.h>
#include <nccl.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/workers.h"
#include "ops/cuda/context.h"

#define EACH_CALL(X) X(ncclGetErrorString) X(ncclGetUniqueId) X(ncclCommInitRank) X(ncclAllReduce) X(ncclCommAbort)

struct ls_nccl {
#define FIELD(name) __typeof__(name) *(name); /* NOLINT(bugprone-macro-parentheses): a declaration */
    EACH_CALL(FIELD)
};

_Static_assert(sizeof(ls_nccl_id) == sizeof(ncclUniqueId), "an id travels as bytes");

ls_nccl *ls_nccl_load(ls_pool *pool) {
    ls_nccl *nccl = ls_pool_alloc(pool, 1, sizeof *nccl);
#ifdef LS_NCCL_IS_LINKED
#define FIND(name)                                                                                                     \
    if (nccl) nccl->name = name;
#else
    /* It starts threads of its own, so it is never unloaded. */
    void *library = dlopen("libnccl.so.2", RTLD_NOW | RTLD_LOCAL);
#define FIND(name)                                                                                                     \
    if (!nccl || !library || !(nccl->name = dlsym(library, #name))) return NULL;
#endif
    EACH_CALL(FIND)
    return nccl;
}

static loomstep_status check(const ls_nccl *nccl, ncclResult_t code, const char *call, loomstep_error *err) {
    return code == ncclSuccess ? LOOMSTEP_OK
                               : ls_fail(err, LOOMSTEP_DEVICE_ERROR, "%s: %s", call, nccl->ncclGetErrorString(code));
}
#define CALL(name, ...) check(nccl, nccl->name(__VA_ARGS__), #name, err)

loomstep_status ls_nccl_new_id(const ls_nccl *nccl, ls_nccl_id *id, loomstep_error *err) {
    return CALL(ncclGetUniqueId, (ncclUniqueId *)id);
}

/* NCCL waits for ever for a member that has failed, so a thread that can be left behind does the joining. */
typedef struct envoy {
    ls_nccl nccl;
    ls_nccl_seat seat;
    ls_nccl_member *member;
    atomic_bool one_has_left; /* of the thread and its sender; the other frees this */
} envoy;

static void *take_seat(void *context) {
    envoy *self = context;
    ncclUniqueId id;
    memcpy(&id, &self->seat.id, sizeof id);
    if (cudaSetDevice(self->seat.card) != cudaSuccess ||
        self->nccl.ncclCommInitRank(&self->member, self->seat.size, id, self->seat.rank) != ncclSuccess)
        self->member = NULL;
    if (!atomic_exchange(&self->one_has_left, true)) return NULL;
    if (self->member) ls_nccl_leave(&self->nccl, self->member);
    free(self);
    return NULL;
}

ls_nccl_member *ls_nccl_join(const ls_nccl *nccl, ls_nccl_seat seat, bool (*keep_waiting)(void *context),
                             void *context) {
    const double NAP_SECONDS = 1e-3;
    pthread_t thread;
    envoy *sent = malloc(sizeof *sent);
    if (!sent) return NULL;
    *sent = (envoy){*nccl, seat};
    if (ls_thread_start(&thread, take_seat, sent, NULL) == LOOMSTEP_OK) {
        while (!atomic_load(&sent->one_has_left) && keep_waiting(context)) ls_sleep(NAP_SECONDS);
        if (!atomic_exchange(&sent->one_has_left, true)) {
            pthread_detach(thread);
            return NULL;
        }
        pthread_join(thread, NULL);
    }
    ls_nccl_member *member = sent->member;
    free(sent);
    return member;
}

loomstep_status ls_nccl_add(const ls_nccl *nccl, ls_nccl_member *member, const ls_backend *backend, float *values,
                            size_t count, loomstep_error *err) {
    return CALL(ncclAllReduce, values, values, count, ncclFloat32, ncclSum, member, backend->cuda->stream);
}

void ls_nccl_leave(const ls_nccl *nccl, ls_nccl_member *member) {
    nccl->ncclCommAbort(member);
}

#else

ls_nccl *ls_nccl_load(ls_pool *pool) {
    (void)pool;
    return NULL;
}

loomstep_status ls_nccl_new_id(const ls_nccl *nccl, ls_nccl_id *id, loomstep_error *err) {
    (void)nccl, (void)id;
    return ls_fail(err, LOOMSTEP_INTERNAL_ERROR, "this build has no NCCL");
}

ls_nccl_member *ls_nccl_join(const ls_nccl *nccl, ls_nccl_seat seat, bool (*keep_waiting)(void *context),
                             void *context) {
    (void)nccl, (void)seat, (void)keep_waiting, (void)context;
    return NULL;
}

loomstep_status ls_nccl_add(const ls_nccl *nccl, ls_nccl_member *member, const ls_backend *backend, float *values,
                            size_t count, loomstep_error *err) {
    (void)member, (void)backend, (void)values, (void)count;
    return ls_nccl_new_id(nccl, NULL, err);
}

void ls_nccl_leave(const ls_nccl *nccl, ls_nccl_member *member) {
    (void)nccl, (void)member;
}

#endif
