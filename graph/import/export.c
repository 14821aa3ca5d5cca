#include "graph/import/export.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "graph/import/network.h"
#include "io/weight_arrays.h"
#include "ops/move/move.h"
#include "ops/product/product.h"
#include "ops/recurrent/recurrent.h"
#include "ops/weights.h"

/* The model as all three layouts hold it: [in, out], gates i f o g, and with gains. */
typedef struct plain_model {
    ls_pool *pool;
    loomstep_error *err;
    ls_tensor embedding, head[2]; /* the head's data is NULL when there is none */
    int layer_count;
    ls_tensor (*layers)[LS_MLSTM_PARTS];
} plain_model;

static loomstep_status copy_floats(plain_model *model, const ls_tensor *from, ls_tensor *to) {
    loomstep_error *err = model->err;
    float *values;
    LS_NEW(model->pool, values, ls_tensor_count(from));
    ls_to_floats(values, from->data, from->dtype, ls_tensor_count(from));
    *to = *from;
    to->dtype = LS_F32;
    to->data = values;
    return LOOMSTEP_OK;
}

static loomstep_status reorder_gates(plain_model *model, const int *stored_order, ls_tensor *tensor) {
    static const int WRITTEN[LS_GATES] = {LS_GATE_I, LS_GATE_F, LS_GATE_O, LS_GATE_G};
    loomstep_error *err = model->err;
    size_t units = (size_t)tensor->shape[tensor->rank - 1] / LS_GATES, count = ls_tensor_count(tensor);
    float *row, *values = (float *)tensor->data;
    LS_NEW(model->pool, row, LS_GATES * units);
    for (size_t at = 0; at < count; at += LS_GATES * units) {
        memcpy(row, values + at, LS_GATES * units * sizeof *row);
        for (int gate = 0; gate < LS_GATES; gate++)
            memcpy(values + at + gate * units, row + stored_order[WRITTEN[gate]] * units, units * sizeof *row);
    }
    return LOOMSTEP_OK;
}

/* The gains with which normalising changes nothing. */
static loomstep_status column_lengths(plain_model *model, const ls_tensor *matrix, ls_tensor *gains) {
    loomstep_error *err = model->err;
    size_t columns = (size_t)matrix->shape[1];
    double *squares;
    float *lengths;
    LS_NEW(model->pool, squares, columns);
    LS_NEW(model->pool, lengths, columns);
    for (size_t row = 0; row < (size_t)matrix->shape[0]; row++) {
        const float *values = (const float *)matrix->data + row * columns;
        for (size_t j = 0; j < columns; j++) squares[j] += (double)values[j] * values[j];
    }
    for (size_t j = 0; j < columns; j++) lengths[j] = (float)sqrt(fmax(squares[j], 1e-12));
    *gains = (ls_tensor){NULL, LS_F32, 1, {(int64_t)columns}, lengths};
    return LOOMSTEP_OK;
}

static loomstep_status add_layer(plain_model *model, const ls_operator *body) {
    static const int MATRIX_OF_GAINS[] = {[LS_GX] = LS_WX, [LS_GH] = LS_WH, [LS_GMX] = LS_WMX, [LS_GMH] = LS_WMH};
    const ls_recurrent_settings *settings = body->settings;
    ls_tensor *parts = model->layers[model->layer_count++];
    for (int slot = 0; slot < LS_MLSTM_PARTS; slot++) {
        if (slot >= LS_GX && !settings->weight_norm) {
            LS_TRY(column_lengths(model, &parts[MATRIX_OF_GAINS[slot]], &parts[slot]));
            continue;
        }
        LS_TRY(copy_floats(model, &body->weights[slot].tensor, &parts[slot]));
        if (slot <= LS_B || slot == LS_GX || slot == LS_GH) LS_TRY(reorder_gates(model, settings->order, &parts[slot]));
    }
    return LOOMSTEP_OK;
}

static loomstep_status add_head(plain_model *model, const ls_operator *body) {
    loomstep_error *err = model->err;
    ls_workers *workers;
    ls_folded folded = {0};
    LS_TRY(ls_workers_create(1, &workers, err));
    loomstep_status status = body->op->fold(body, workers, model->pool, &folded, err);
    ls_workers_destroy(workers);
    LS_TRY(status);
    int classes = body->outputs[0].width;
    model->head[0] = (ls_tensor){NULL, LS_F32, 2, {body->inputs[0].width, classes}, folded.arrays[LS_LINEAR_MATRIX]};
    model->head[1] = (ls_tensor){NULL, LS_F32, 1, {classes}, folded.arrays[LS_LINEAR_BIAS]};
    if (!model->head[1].data) LS_NEED(model->head[1].data = ls_pool_alloc(model->pool, (size_t)classes, sizeof(float)));
    return LOOMSTEP_OK;
}

/* Every node with weights must be the next link of the chain: embedding, mLSTM layers, a head on every token. */
static loomstep_status follow_chain(const ls_graph *graph, plain_model *model) {
    loomstep_error *err = model->err;
    LS_NEW(model->pool, model->layers, graph->node_count);
    for (int i = 0, top = LS_NONE; i < graph->node_count; i++) {
        const ls_node *node = &graph->nodes[i];
        if (!node->body.weights[0].tensor.name || node->weight_error) continue;
        bool linked = node->body.input_count && node->inputs[0].node == top && !node->inputs[0].output;
        if (node->body.op == &ls_op_embedding && top == LS_NONE)
            LS_TRY(copy_floats(model, &node->body.weights[0].tensor, &model->embedding));
        else if (linked && !model->head[0].data && node->body.op->multiplicative)
            LS_TRY(add_layer(model, &node->body));
        else if (linked && !model->head[0].data && strcmp(node->body.op->name, "linear") == 0)
            LS_TRY(add_head(model, &node->body));
        else
            return ls_reject(err,
                             "%s: the %s node '%s' has no place in that layout, which holds an embedding, forward "
                             "mLSTM layers and a next-token head",
                             graph->file, node->body.op->name, node->name);
        top = i;
    }
    return model->layer_count ? LOOMSTEP_OK : ls_reject(err, "%s has no mLSTM layer to write", graph->file);
}

static loomstep_status write_array(ls_folder *folder, const ls_tensor *tensor, const char *name) {
    const char *path;
    LS_TRY(ls_folder_add(folder, name, &path));
    return ls_npy_write(path, tensor, folder->err);
}

static loomstep_status cut_gate(plain_model *model, const ls_tensor *matrix, int gate, ls_tensor *block) {
    loomstep_error *err = model->err;
    size_t units = (size_t)matrix->shape[0];
    float *values;
    LS_NEW(model->pool, values, units * units);
    for (size_t row = 0; row < units; row++)
        memcpy(values + row * units, (const float *)matrix->data + (row * LS_GATES + (size_t)gate) * units,
               units * sizeof *values);
    *block = (ls_tensor){NULL, LS_F32, 2, {matrix->shape[0], matrix->shape[0]}, values};
    return LOOMSTEP_OK;
}

static loomstep_status write_openai(plain_model *model, ls_folder *folder) {
    enum { FIRST_GATE_FILE = 2 };
    if (model->layer_count != 1 || !model->head[0].data)
        return ls_reject(model->err, "OpenAI's layout holds one layer and a head, but this model has %d layer%s%s",
                         model->layer_count, model->layer_count == 1 ? "" : "s",
                         model->head[0].data ? "" : " and no head");
    const ls_tensor *parts = model->layers[0];
    ls_tensor files[] = {model->embedding, parts[LS_WX],  [FIRST_GATE_FILE + LS_GATES] = parts[LS_WMX],
                         parts[LS_WMH],    parts[LS_B],   parts[LS_GX],
                         parts[LS_GH],     parts[LS_GMX], parts[LS_GMH],
                         model->head[0],   model->head[1]};
    for (int gate = 0; gate < LS_GATES; gate++)
        LS_TRY(cut_gate(model, &parts[LS_WH], gate, &files[FIRST_GATE_FILE + gate]));
    for (int i = 0; i < LS_COUNT(files); i++)
        LS_TRY(write_array(folder, &files[i], ls_pool_format(model->pool, "%d.npy", i)));
    return LOOMSTEP_OK;
}

static loomstep_status write_unirep(plain_model *model, ls_folder *folder) {
    LS_TRY(write_array(folder, &model->embedding, "embed_matrix:0.npy"));
    for (int layer = 0; layer < model->layer_count; layer++)
        for (int part = 0; part < LS_MLSTM_PARTS; part++) {
            const char *last = LS_MLSTM_PART_NAMES[part];
            const char *name = model->layer_count == 1 ? ls_pool_format(model->pool, LS_UNIREP_LAYER "%s:0.npy", last)
                                                       : ls_pool_format(model->pool, LS_UNIREP_STACKED_LAYER "%s:0.npy",
                                                                        layer, layer, last);
            LS_TRY(write_array(folder, &model->layers[layer][part], name));
        }
    if (model->head[0].data) {
        LS_TRY(write_array(folder, &model->head[0], "fully_connected_weights:0.npy"));
        LS_TRY(write_array(folder, &model->head[1], "fully_connected_biases:0.npy"));
    }
    LS_TRY(ls_folder_refuse_leftovers(folder, "rnn_mlstm_*:0.npy"));
    return ls_folder_refuse_leftovers(folder, "fully_connected_*:0.npy");
}

static ls_tensor named(ls_tensor tensor, const char *name) {
    tensor.name = name;
    return tensor;
}

static loomstep_status write_npz(plain_model *model, ls_folder *folder) {
    loomstep_error *err = model->err;
    ls_tensor *tensors = NULL;
    int count = 0;
    LS_APPEND(model->pool, tensors, count, named(model->embedding, "embedding"));
    for (int layer = 0; layer < model->layer_count; layer++)
        for (int part = 0; part < LS_MLSTM_PARTS; part++) {
            const char *name = ls_pool_format(model->pool, "mlstm.%d.%s", layer, LS_MLSTM_PART_NAMES[part]);
            LS_NEED(name);
            LS_APPEND(model->pool, tensors, count, named(model->layers[layer][part], name));
        }
    for (int i = 0; model->head[0].data && i < LS_COUNT(model->head); i++)
        LS_APPEND(model->pool, tensors, count, named(model->head[i], i ? "dense.b" : "dense.w"));
    const char *path;
    LS_TRY(ls_folder_add(folder, "model_weights.npz", &path));
    return ls_npz_write(path, tensors, count, err);
}

typedef struct layout {
    const char *name;
    int vocabulary; /* that its tool expects; 0 for any */
    loomstep_status (*write)(plain_model *model, ls_folder *folder);
} layout;

static const layout *find_layout(const char *format) {
    static const layout LAYOUTS[] = {
        {"openai", 256, write_openai}, {"unirep", LS_UNIREP_TOKENS, write_unirep}, {"npz", 0, write_npz}};
    for (int i = 0; i < LS_COUNT(LAYOUTS); i++)
        if (strcmp(format, LAYOUTS[i].name) == 0) return &LAYOUTS[i];
    return NULL;
}

loomstep_status ls_export_check_format(const char *format, loomstep_error *err) {
    return find_layout(format) ? LOOMSTEP_OK : ls_reject(err, "--format needs openai, unirep or npz, not '%s'", format);
}

loomstep_status ls_export(const ls_graph *graph, const char *format, ls_folder *folder, ls_text *notes) {
    const layout *chosen = find_layout(format);
    plain_model model = {.pool = folder->pool, .err = folder->err};
    LS_TRY(follow_chain(graph, &model));
    if (chosen->vocabulary && chosen->vocabulary != model.embedding.shape[0])
        ls_text_printf(notes, "The model has %d token ids, where that layout's tool expects %d.\n",
                       (int)model.embedding.shape[0], chosen->vocabulary);
    return chosen->write(&model, folder);
}
