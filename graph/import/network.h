/* A recognised model: an embedding, stacks of recurrent layers one after another, and a linear head. */
#ifndef LS_GRAPH_IMPORT_NETWORK_H
#define LS_GRAPH_IMPORT_NETWORK_H

#include "base/text.h"
#include "graph/import/checkpoint.h"

/* An mLSTM layer's tensors, in the order of the op's weight slots. The gains come last. */
enum { LS_MLSTM_PARTS = 9 };
extern const char *const LS_MLSTM_PART_NAMES[LS_MLSTM_PARTS];

enum { LS_UNIREP_TOKENS = 26 };

/* UniRep's files are named for the part, and in a stack twice for the layer. */
#define LS_UNIREP_LAYER "rnn_mlstm_mlstm_"
#define LS_UNIREP_STACKED_LAYER "rnn_mlstm_stack_mlstm_stack%d_mlstm_stack%d_"

typedef struct ls_stack {
    const char *op, *weights;
    int inputs, units, first_layer, layers;
    bool bidirectional, weight_norm, no_bias;
} ls_stack;

/* Its tensors have the names and layouts that the ops expect. */
typedef struct ls_network {
    const char *layout;    /* as people call it */
    const char *tokenizer; /* the one that goes with the layout, or NULL */
    const char *caveat;    /* what the user should check, or NULL */
    int vocabulary, width; /* of the tensor `embedding`; 0 without one */
    int classes;           /* of `dense.w`; 0 without a head */
    bool has_head_bias;
    int stack_count, tensor_count;
    ls_stack *stacks;
    ls_tensor *tensors;
} ls_network;

/* Each leaves the network's `layout` NULL when the checkpoint is not of its kind. */
typedef loomstep_status ls_layout_reader(ls_checkpoint *saved, ls_network *network);
ls_layout_reader ls_read_openai, ls_read_unirep, ls_read_jax_unirep, ls_read_tape, ls_read_nvidia, ls_read_tensorflow,
    ls_read_pytorch;

loomstep_status ls_network_recognise(ls_checkpoint *saved, ls_network *network);

/* ---- For the readers ---- */

loomstep_status ls_network_add(ls_checkpoint *saved, ls_network *network, const char *name, ls_values values);
loomstep_status ls_network_add_embedding(ls_checkpoint *saved, ls_network *network, ls_values table);
/* `matrix` is [in, out]; the data of `bias` may be NULL. */
loomstep_status ls_network_add_head(ls_checkpoint *saved, ls_network *network, ls_values matrix, ls_values bias);
/* The same from the tensors PREFIX + `matrix` and PREFIX + `bias`, of which the second or both may be absent. */
loomstep_status ls_network_take_head(ls_checkpoint *saved, ls_network *network, const char *prefix, const char *matrix,
                                     const char *bias, bool transposed);
/* Adds one layer, to the top stack if that goes on with it. */
loomstep_status ls_network_add_layer(ls_checkpoint *saved, ls_network *network, ls_stack layer);
/* The width of what the network gives so far; 0 before anything is added. */
int ls_network_width(const ls_network *network);

loomstep_status ls_values_transpose(ls_values *values, ls_pool *pool, loomstep_error *err);
/* Exchanges two of the four gates in each row. */
void ls_values_swap_gates(ls_values values, int first, int second);

/* ---- The model file ---- */

typedef struct ls_reading {
    const char *yaml; /* the value of the key `tokenizer`; NULL without one */
    const char *summary;
    int vocabulary;
    bool proteins, feeds_stop, cell_first;
} ls_reading;

/* From the options `tokenizer` and `alphabet`, either of which may be NULL, or else from the network. */
loomstep_status ls_choose_reading(ls_checkpoint *saved, ls_network *network, const char *tokenizer,
                                  const char *alphabet, ls_reading *out);
void ls_network_write_yaml(const ls_network *network, const ls_reading *reading, const char *weights_file,
                           ls_text *yaml);
void ls_network_summarise(const ls_checkpoint *saved, const ls_network *network, const ls_reading *reading,
                          ls_text *text);

#endif
