/* What an op is: a schema, a shape rule, a cost, a plain reference and a kernel for each back end. */
#ifndef LS_OPS_OP_H
#define LS_OPS_OP_H

#include "base/pool.h"
#include "base/tensor.h"
#include "ops/matrix.h"

#ifdef __cplusplus
extern "C" {
#endif

enum { LS_MAX_OUTPUTS = 5, LS_MAX_STATES = 2, LS_MAX_WEIGHTS = 9, LS_MAX_WIDTH = 1 << 24 };

typedef enum ls_kind {
    LS_FIXED,    /* the same for every record */
    LS_RECORD,   /* a row a record; in a window, a row for each record that ends there */
    LS_SEQUENCE, /* a row a token; in a window, step after step */
    LS_STATE,    /* after lowering only: a row for each row of the window */
    LS_LAYOUT    /* after lowering only: the window's ls_layout */
} ls_kind;

typedef struct ls_type {
    ls_kind kind;
    int width;      /* 0 while only a weight file could tell */
    int rows;       /* LS_FIXED only */
    bool vector;    /* LS_FIXED only: of rank 1 */
    bool exact;     /* LS_SEQUENCE only: fp32 in every precision */
    int vocabulary; /* above 0 for token ids, which lie below it */
} ls_type;

/* A key of a node in the model file, and the field of the op's settings that it fills. */
typedef enum ls_key_type {
    LS_KEY_COUNT,  /* int, above 0 */
    LS_KEY_INDEX,  /* ls_index */
    LS_KEY_FLAG,   /* bool */
    LS_KEY_TEXT,   /* const char * */
    LS_KEY_NUMBERS /* ls_tensor of fp32 */
} ls_key_type;

typedef struct ls_index {
    bool given;
    int value;
} ls_index;

typedef struct ls_key {
    const char *name;
    ls_key_type type;
    unsigned offset;
    bool required;
} ls_key;

typedef struct ls_weight {
    ls_tensor tensor;   /* its data is NULL when the model was loaded without weights; its name when there is none */
    float mean, spread; /* of random values that would keep the op well scaled */
} ls_weight;

/* What the gradient pass adds to an operator. */
typedef struct ls_learning {
    int roles;       /* how many of ls_role it keeps for each weight */
    int state_slots; /* rows of recurrent state that it keeps between windows */
    /* A backward operator's. */
    const struct ls_operator *forward;
    int argument;       /* the forward input whose gradient it gives */
    unsigned gradients; /* a bit for each forward output whose gradient it is given */
} ls_learning;

/* An op with its settings, types and weights: a node without its name and edges. */
typedef struct ls_operator {
    const struct ls_op *op;
    void *settings;
    int input_count;
    ls_type *inputs;
    ls_type outputs[LS_MAX_OUTPUTS];
    ls_weight weights[LS_MAX_WEIGHTS];
    const char *weight_suffix;           /* after each tensor's name; may be NULL */
    const struct ls_operator *embedding; /* folded into this operator, whose input is then that embedding's ids */
    ls_learning learning;
    const char *doubt; /* static text, for a warning: it runs, but is likely a mistake. May be NULL. */
} ls_operator;

typedef struct ls_weight_source {
    const char *label;        /* for messages */
    const ls_tensor *tensors; /* NULL without weights */
    int count;
    ls_pool *pool;
} ls_weight_source;

/* The weights in the one internal form that all of an op's kernels pack from. Row-major fp32. */
typedef struct ls_folded {
    const float *arrays[LS_MAX_WEIGHTS];
} ls_folded;

typedef struct ls_state_type {
    bool operand;    /* stored in the device's precision */
    ls_dtype dtype;  /* otherwise */
    bool like_input; /* as wide as the first input, not the first output */
} ls_state_type;

typedef struct ls_work {
    double flops, bytes;
    double parameters; /* held on the device */
    double streamed;   /* parameters read, counting each step's reading */
    int launches;
} ls_work;

typedef enum ls_backend_kind { LS_CPU, LS_CUDA, LS_BACKENDS } ls_backend_kind;

struct ls_piece;
struct ls_kernel;
struct ls_workers;

typedef struct ls_op {
    const char *name;
    const ls_key *keys; /* ends with a NULL name; may be NULL */
    size_t settings_size;
    int min_inputs, max_inputs;
    const char *extra_outputs[LS_MAX_OUTPUTS - 1]; /* reached as NODE.NAME */
    int state_count;                               /* rows that windows hand on */
    ls_state_type states[LS_MAX_STATES];
    bool takes_ids;
    bool recurrent, multiplicative; /* can be stacked, unrolled and sharded; has a mix before its cell */
    bool whole_records;             /* cannot work on a part of a record */
    bool needs_layout;              /* though it hands on no state */
    bool absorbs_embedding;         /* starts with a product, so an embedding before it can become a table */
    int variant;                    /* tells apart ops that share their functions */

    /* Checks settings and inputs, binds the weights and sets the output types. */
    loomstep_status (*infer)(ls_operator *self, const ls_weight_source *source, loomstep_error *err);
    /* NULL for an op without weights. */
    loomstep_status (*fold)(const ls_operator *self, struct ls_workers *workers, ls_pool *pool, ls_folded *out,
                            loomstep_error *err);
    /* For a full window of `rows` rows. NULL: the op reads its inputs and writes its output once. */
    ls_work (*cost)(const struct ls_piece *piece, int rows);
    /* One whole record from the weights as they were given: unpadded fp32 matrices, sums in double. NULL for the ops
     * that only lowering makes. */
    loomstep_status (*reference)(const ls_operator *self, const ls_matrix *inputs, const ls_matrix *outputs,
                                 loomstep_error *err);
    const struct ls_kernel *kernels[LS_BACKENDS];
    const struct ls_gradient *gradient; /* NULL if training cannot pass through it */
} ls_op;

/* For the kernels that .cu files define. */
#ifdef __cplusplus
#define LS_EXTERN extern "C"
#else
#define LS_EXTERN extern
#endif

#ifdef LS_WITH_CUDA
#define LS_IF_CUDA(kernel) (kernel)
#else
#define LS_IF_CUDA(kernel) NULL
#endif

/* The ops that a model file may name; NULL past the last. */
const ls_op *ls_op_at(int index);

#ifdef __cplusplus
}
#endif
#endif
