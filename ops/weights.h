/* Finding an operator's weights, and the arithmetic that brings them to the internal form. */
#ifndef LS_OPS_WEIGHTS_H
#define LS_OPS_WEIGHTS_H

#include "base/workers.h"
#include "ops/op.h"

/* NULL if the source lacks it. */
const ls_tensor *ls_weight_find(const ls_weight_source *source, const char *name);
/* Binds the tensor `wanted.tensor.name` to a slot. An axis of 0 takes the file's size, and stays 0 without weights. */
loomstep_status ls_weight_bind(ls_operator *self, int slot, ls_weight wanted, const ls_weight_source *source,
                               loomstep_error *err);
/* Gives each bound weight seeded random values, which depend on its name and not on the order of the nodes. */
loomstep_status ls_weights_randomise(ls_operator *self, uint64_t seed, ls_workers *workers, ls_pool *pool,
                                     loomstep_error *err);

/* The weight as aligned fp32, copied only when it has to be; NULL for an empty slot. */
loomstep_status ls_weight_floats(const ls_operator *self, int slot, ls_pool *pool, const float **out,
                                 loomstep_error *err);

typedef struct ls_matrix_form {
    bool transposed;    /* stored [out, in] */
    const float *gains; /* weight norm: each output's weights get this length. May be NULL. */
    int blocks;         /* above 0: output block k of the result is block order[k] of the weight */
    const int *order;
} ls_matrix_form;

/* The weight as fp32 [in, out]. A vector counts as one row. */
loomstep_status ls_fold_matrix(const ls_operator *self, int slot, ls_matrix_form form, ls_workers *workers,
                               ls_pool *pool, const float **out, loomstep_error *err);
/* Replaces *matrix, [in, columns], by the table whose row i is embedding[i] * matrix + bias. `bias` may be NULL. */
loomstep_status ls_fold_table(const ls_operator *embedding, const float **matrix, int columns, const float *bias,
                              ls_workers *workers, ls_pool *pool, loomstep_error *err);

static inline int ls_embedding_rows(const ls_operator *embedding) {
    return (int)embedding->weights[0].tensor.shape[0];
}

#endif
