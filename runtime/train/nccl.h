/* NCCL, which is loaded only when GPUs are to exchange gradients. */
#ifndef LS_RUNTIME_TRAIN_NCCL_H
#define LS_RUNTIME_TRAIN_NCCL_H

#include "ops/kernel.h"

typedef struct ls_nccl ls_nccl;
typedef struct ncclComm ls_nccl_member;

typedef struct ls_nccl_id {
    char bytes[128];
} ls_nccl_id;

/* NULL where the build or the machine lacks it. */
ls_nccl *ls_nccl_load(ls_pool *pool);
loomstep_status ls_nccl_new_id(const ls_nccl *nccl, ls_nccl_id *id, loomstep_error *err);

typedef struct ls_nccl_seat {
    ls_nccl_id id;
    int rank, size, card;
} ls_nccl_seat;

/* Waits for all the other members, as long as `keep_waiting` allows. NULL if that or anything else fails. */
ls_nccl_member *ls_nccl_join(const ls_nccl *nccl, ls_nccl_seat seat, bool (*keep_waiting)(void *context),
                             void *context);
/* These two are called with the member's GPU current. */
loomstep_status ls_nccl_add(const ls_nccl *nccl, ls_nccl_member *member, const ls_backend *backend, float *values,
                            size_t count, loomstep_error *err);
/* Waits for nobody, since the others may be gone. */
void ls_nccl_leave(const ls_nccl *nccl, ls_nccl_member *member);

#endif
