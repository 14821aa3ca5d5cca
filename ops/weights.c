#include "ops/weights.h"

#include <math.h>
#include <string.h>

#include "base/text.h"

static loomstep_status reject_shape(const ls_tensor *found, const ls_tensor *wanted, const char *label,
                                    loomstep_error *err) {
    bool open = wanted->shape[0] == 0 || wanted->shape[wanted->rank - 1] == 0;
    return ls_reject(err, "tensor '%s' in %s has shape %s, but %s is needed%s", found->name, label,
                     ls_shape_label(found->shape, found->rank).text, ls_shape_label(wanted->shape, wanted->rank).text,
                     open ? " (0 stands for any size)" : "");
}

const ls_tensor *ls_weight_find(const ls_weight_source *source, const char *name) {
    for (int i = 0; source->tensors && i < source->count; i++)
        if (strcmp(source->tensors[i].name, name) == 0) return &source->tensors[i];
    return NULL;
}

loomstep_status ls_weight_bind(ls_operator *self, int slot, ls_weight wanted, const ls_weight_source *source,
                               loomstep_error *err) {
    LS_NEED(wanted.tensor.name);
    self->weights[slot] = wanted;
    if (!source->tensors) return LOOMSTEP_OK;
    const ls_tensor *found = ls_weight_find(source, wanted.tensor.name);
    if (!found) {
        ls_nearest nearest = {.wrong = wanted.tensor.name};
        for (int i = 0; i < source->count; i++) ls_nearest_offer(&nearest, source->tensors[i].name);
        return ls_reject(err, "no tensor '%s' in %s%s", wanted.tensor.name, source->label,
                         ls_nearest_hint(&nearest).text);
    }
    if (found->dtype > LS_F64)
        return ls_reject(err, "tensor '%s' in %s holds %s, but weights must be floating point", found->name,
                         source->label, ls_dtype_name(found->dtype));
    if (wanted.tensor.rank == 0 && (found->rank == 1 || found->rank == 2)) wanted.tensor.rank = found->rank;
    if (wanted.tensor.rank == 0) wanted.tensor.rank = 2;
    bool fits = found->rank == wanted.tensor.rank;
    for (int axis = 0; fits && axis < found->rank; axis++) {
        int64_t size = found->shape[axis];
        fits = wanted.tensor.shape[axis] ? size == wanted.tensor.shape[axis] : size > 0 && size <= LS_MAX_WIDTH;
    }
    if (!fits) return reject_shape(found, &wanted.tensor, source->label, err);
    self->weights[slot].tensor = *found;
    return LOOMSTEP_OK;
}

typedef struct random_job {
    float *values;
    const ls_weight *weight;
    uint64_t seed;
} random_job;

static void fill_random(void *context, int64_t first, int64_t end, int member) {
    (void)member;
    const random_job *job = context;
    for (int64_t i = first; i < end; i++) {
        uint64_t state = job->seed + (uint64_t)i * 0x2545f4914f6cdd1dU;
        job->values[i] = job->weight->mean + job->weight->spread * (float)(2 * ls_random_unit(&state) - 1);
    }
}

loomstep_status ls_weights_randomise(ls_operator *self, uint64_t seed, ls_workers *workers, ls_pool *pool,
                                     loomstep_error *err) {
    for (ls_weight *weight = self->weights; weight < self->weights + LS_MAX_WEIGHTS; weight++) {
        if (!weight->tensor.name) continue;
        size_t count = ls_tensor_count(&weight->tensor);
        if (count == 0)
            return ls_reject(err, "random values for '%s' need its size: give the node's width", weight->tensor.name);
        random_job job = {.weight = weight, .seed = seed};
        for (const char *letter = weight->tensor.name; *letter; letter++)
            job.seed = ls_random_next(&job.seed) ^ (unsigned char)*letter;
        LS_NEW(pool, job.values, count);
        ls_workers_for(workers, (int64_t)count, 2, fill_random, &job);
        weight->tensor.dtype = LS_F32;
        weight->tensor.data = job.values;
    }
    return LOOMSTEP_OK;
}

loomstep_status ls_weight_floats(const ls_operator *self, int slot, ls_pool *pool, const float **out,
                                 loomstep_error *err) {
    const ls_tensor *tensor = &self->weights[slot].tensor;
    *out = tensor->data;
    if (!tensor->data || (tensor->dtype == LS_F32 && (uintptr_t)tensor->data % sizeof(float) == 0)) return LOOMSTEP_OK;
    float *copy;
    LS_NEW(pool, copy, ls_tensor_count(tensor));
    ls_to_floats(copy, tensor->data, tensor->dtype, ls_tensor_count(tensor));
    *out = copy;
    return LOOMSTEP_OK;
}

enum { STRIP = 256 }; /* columns that one thread folds together */

typedef struct fold_job {
    const float *from;
    float *to;
    size_t rows, columns, block_width, strips_a_block;
    ls_matrix_form form;
} fold_job;

static void fold_strip(const fold_job *job, size_t to_column, size_t from_column, size_t count) {
    size_t row_stride = job->form.transposed ? 1 : job->columns, column_stride = job->form.transposed ? job->rows : 1;
    double squares[STRIP] = {0};
    for (size_t row = 0; row < job->rows; row++) {
        const float *from = job->from + row * row_stride + from_column * column_stride;
        float *to = job->to + row * job->columns + to_column;
        for (size_t j = 0; j < count; j++) to[j] = from[j * column_stride];
        for (size_t j = 0; job->form.gains && j < count; j++) squares[j] += (double)to[j] * to[j];
    }
    if (!job->form.gains) return;
    float scales[STRIP];
    for (size_t j = 0; j < count; j++)
        scales[j] = (float)(job->form.gains[from_column + j] / sqrt(fmax(squares[j], 1e-12)));
    for (size_t row = 0; row < job->rows; row++)
        for (size_t j = 0; j < count; j++) job->to[row * job->columns + to_column + j] *= scales[j];
}

static void fold_strips(void *context, int64_t first, int64_t end, int member) {
    (void)member;
    const fold_job *job = context;
    for (size_t strip = (size_t)first; strip < (size_t)end; strip++) {
        size_t block = strip / job->strips_a_block, offset = strip % job->strips_a_block * STRIP;
        size_t source = job->form.blocks ? (size_t)job->form.order[block] : 0;
        fold_strip(job, block * job->block_width + offset, source * job->block_width + offset,
                   LS_MIN(STRIP, job->block_width - offset));
    }
}

loomstep_status ls_fold_matrix(const ls_operator *self, int slot, ls_matrix_form form, ls_workers *workers,
                               ls_pool *pool, const float **out, loomstep_error *err) {
    const ls_tensor *tensor = &self->weights[slot].tensor;
    fold_job job = {.form = form};
    job.columns = (size_t)tensor->shape[form.transposed ? 0 : tensor->rank - 1];
    job.rows = ls_tensor_count(tensor) / job.columns;
    size_t blocks = (size_t)LS_MAX(form.blocks, 1);
    job.block_width = job.columns / blocks;
    job.strips_a_block = LS_CEIL_DIV(job.block_width, STRIP);
    LS_TRY(ls_weight_floats(self, slot, pool, &job.from, err));
    LS_NEW(pool, job.to, job.rows * job.columns);
    ls_workers_for(workers, (int64_t)(blocks * job.strips_a_block), (double)job.rows * STRIP, fold_strips, &job);
    *out = job.to;
    return LOOMSTEP_OK;
}

typedef struct table_job {
    const float *embedding, *matrix, *bias;
    float *table;
    size_t ids, depth, columns;
} table_job;

static void table_strips(void *context, int64_t first, int64_t end, int member) {
    (void)member;
    const table_job *job = context;
    for (size_t item = (size_t)first; item < (size_t)end; item++) {
        size_t id = item % job->ids, column = item / job->ids * STRIP, count = LS_MIN(STRIP, job->columns - column);
        double sums[STRIP];
        for (size_t j = 0; j < count; j++) sums[j] = job->bias ? job->bias[column + j] : 0;
        for (size_t k = 0; k < job->depth; k++) {
            double x = job->embedding[id * job->depth + k];
            const float *row = job->matrix + k * job->columns + column;
            for (size_t j = 0; j < count; j++) sums[j] += x * row[j];
        }
        for (size_t j = 0; j < count; j++) job->table[id * job->columns + column + j] = (float)sums[j];
    }
}

loomstep_status ls_fold_table(const ls_operator *embedding, const float **matrix, int columns, const float *bias,
                              ls_workers *workers, ls_pool *pool, loomstep_error *err) {
    table_job job = {.matrix = *matrix,
                     .bias = bias,
                     .ids = (size_t)ls_embedding_rows(embedding),
                     .depth = (size_t)embedding->outputs[0].width,
                     .columns = (size_t)columns};
    LS_TRY(ls_weight_floats(embedding, 0, pool, &job.embedding, err));
    LS_NEW(pool, job.table, job.ids * job.columns);
    ls_workers_for(workers, (int64_t)(job.ids * LS_CEIL_DIV(job.columns, STRIP)), (double)job.depth * STRIP / 2,
                   table_strips, &job);
    *matrix = job.table;
    return LOOMSTEP_OK;
}
