#include <math.h>
#include <string.h>

#include "ops/recurrent/recurrent.h"
#include "ops/shapes.h"
#include "ops/weights.h"

static loomstep_status read_gate_order(ls_recurrent_settings *settings, const char *usual, loomstep_error *err) {
    const char *gates = settings->gates ? settings->gates : usual;
    for (int gate = 0; gate < LS_GATES; gate++) {
        const char *found = strchr(gates, "ifgo"[gate]);
        if (!found || strlen(gates) != LS_GATES)
            return ls_reject(err, "gates '%s' must be the letters i, f, g and o, in the order of the weights", gates);
        settings->order[gate] = (int)(found - gates);
    }
    return LOOMSTEP_OK;
}

static ls_weight matrix(const char *name, int in, int out, bool transposed) {
    ls_tensor tensor = {.name = name, .rank = 2, .shape = {transposed ? out : in, transposed ? in : out}};
    return (ls_weight){tensor, 0, sqrtf(3.0F / (float)LS_MAX(in, 1))};
}

static ls_weight vector(const char *name, int length, float mean) {
    return (ls_weight){{.name = name, .rank = 1, .shape = {length}}, mean, 0.3F};
}

static const char *suffix(const ls_operator *self) {
    return self->weight_suffix ? self->weight_suffix : "";
}

static loomstep_status bind_mlstm(ls_operator *self, const ls_weight_source *source, loomstep_error *err) {
    static const char *const NAMES[] = {"wx", "wh", "b", "wmx", "wmh", "gx", "gh", "gmx", "gmh"};
    const ls_recurrent_settings *settings = self->settings;
    int in = self->inputs[0].width, units = settings->units, wide = LS_GATES * units;
    const int rows[] = {[LS_WX] = in, units, 0, in, units, [LS_GMH] = 0};
    const int columns[] = {wide, wide, wide, units, units, wide, wide, units, units};
    for (int slot = 0; slot < LS_MAX_WEIGHTS; slot++) {
        const char *name = settings->layer.given
                               ? ls_pool_format(source->pool, "%s.%d.%s%s", settings->weights, settings->layer.value,
                                                NAMES[slot], suffix(self))
                               : ls_pool_format(source->pool, "%s.%s%s", settings->weights, NAMES[slot], suffix(self));
        LS_NEED(name);
        if (slot == LS_GX && !settings->weight_norm) {
            if (ls_weight_find(source, name))
                self->doubt = "its weights have gains, which only 'weight_norm: true' applies";
            break;
        }
        ls_weight wanted = slot == LS_B || slot >= LS_GX ? vector(name, columns[slot], slot >= LS_GX)
                                                         : matrix(name, rows[slot], columns[slot], false);
        LS_TRY(ls_weight_bind(self, slot, wanted, source, err));
    }
    return LOOMSTEP_OK;
}

static loomstep_status bind_as_pytorch(ls_operator *self, const ls_weight_source *source, loomstep_error *err) {
    static const char *const NAMES[] = {"weight_ih", "weight_hh", "bias_ih", "bias_hh"};
    static const int SLOTS[] = {LS_WX, LS_WH, LS_B, LS_SECOND_BIAS};
    const ls_recurrent_settings *settings = self->settings;
    const char *prefix = settings->weights ? settings->weights : "";
    int wide = (self->op->variant == LS_GRU ? LS_GRU_GATES : LS_GATES) * settings->units;
    for (int i = 0; i < (settings->no_bias ? 2 : 4); i++) {
        const char *name = ls_pool_format(source->pool, "%s%s%s_l%d%s", prefix, *prefix ? "." : "", NAMES[i],
                                          settings->layer.value, suffix(self));
        ls_weight wanted =
            i < 2 ? matrix(name, i ? settings->units : self->inputs[0].width, wide, true) : vector(name, wide, 0);
        LS_TRY(ls_weight_bind(self, SLOTS[i], wanted, source, err));
    }
    return LOOMSTEP_OK;
}

static loomstep_status infer(ls_operator *self, const ls_weight_source *source, loomstep_error *err) {
    ls_recurrent_settings *settings = self->settings;
    bool multiplicative = self->op->multiplicative;
    LS_TRY(ls_need_sequence(self, err));
    LS_TRY(read_gate_order(settings, multiplicative ? "ifog" : "ifgo", err));
    self->outputs[0] = (ls_type){.kind = LS_SEQUENCE, .width = settings->units};
    self->outputs[1] = self->outputs[2] = (ls_type){.kind = LS_RECORD, .width = settings->units};
    return multiplicative ? bind_mlstm(self, source, err) : bind_as_pytorch(self, source, err);
}

static loomstep_status fold_bias(const ls_operator *self, ls_pool *pool, const float **out, loomstep_error *err) {
    const ls_recurrent_settings *settings = self->settings;
    const float *first, *second = NULL;
    float *bias;
    LS_TRY(ls_weight_floats(self, LS_B, pool, &first, err));
    if (!self->op->multiplicative) LS_TRY(ls_weight_floats(self, LS_SECOND_BIAS, pool, &second, err));
    LS_NEW(pool, bias, LS_GATES * settings->units);
    for (int j = 0; first && j < LS_GATES * settings->units; j++) {
        int source = settings->order[j / settings->units] * settings->units + j % settings->units;
        bias[j] = first[source] + (second ? second[source] : 0);
    }
    *out = bias;
    return LOOMSTEP_OK;
}

/* Spreads a GRU's three gates over four, with the candidate in the given one. Adds to *to, which may start as NULL. */
static loomstep_status spread_gru_gates(const float *from, int rows, int units, int candidate, ls_pool *pool,
                                        float **to, loomstep_error *err) {
    if (!*to) LS_NEW(pool, *to, (size_t)rows * LS_GATES * units);
    for (size_t row = 0; from && row < (size_t)rows; row++)
        for (int gate = 0; gate < LS_GRU_GATES; gate++) {
            float *block = *to + (row * LS_GATES + (gate + 1 < LS_GRU_GATES ? gate : candidate)) * units;
            for (int j = 0; j < units; j++) block[j] += from[(row * LS_GRU_GATES + gate) * units + j];
        }
    return LOOMSTEP_OK;
}

static loomstep_status fold_gru(const ls_operator *self, ls_workers *workers, ls_pool *pool, ls_folded *out,
                                loomstep_error *err) {
    int units = self->outputs[0].width;
    float *bias = NULL;
    for (int slot = LS_WX; slot <= LS_WH; slot++) {
        int candidate = slot == LS_WX ? LS_GATE_G : LS_GATE_O;
        const float *given;
        float *spread = NULL;
        LS_TRY(ls_fold_matrix(self, slot, (ls_matrix_form){.transposed = true}, workers, pool, &given, err));
        LS_TRY(spread_gru_gates(given, (int)self->weights[slot].tensor.shape[1], units, candidate, pool, &spread, err));
        out->arrays[slot] = spread;
        LS_TRY(ls_weight_floats(self, slot == LS_WX ? LS_B : LS_SECOND_BIAS, pool, &given, err));
        LS_TRY(spread_gru_gates(given, 1, units, candidate, pool, &bias, err));
    }
    out->arrays[LS_B] = bias;
    return LOOMSTEP_OK;
}

static loomstep_status fold_lstm(const ls_operator *self, ls_workers *workers, ls_pool *pool, ls_folded *out,
                                 loomstep_error *err) {
    static const int MATRICES[] = {LS_WX, LS_WH, LS_WMX, LS_WMH};
    const ls_recurrent_settings *settings = self->settings;
    bool multiplicative = self->op->multiplicative;
    for (int i = 0; i < (multiplicative ? 4 : 2); i++) {
        ls_matrix_form form = {.transposed = !multiplicative, .blocks = i < 2 ? LS_GATES : 0, .order = settings->order};
        if (settings->weight_norm) LS_TRY(ls_weight_floats(self, LS_GX + i, pool, &form.gains, err));
        LS_TRY(ls_fold_matrix(self, MATRICES[i], form, workers, pool, &out->arrays[MATRICES[i]], err));
    }
    return fold_bias(self, pool, &out->arrays[LS_B], err);
}

static loomstep_status fold(const ls_operator *self, ls_workers *workers, ls_pool *pool, ls_folded *out,
                            loomstep_error *err) {
    const ls_recurrent_settings *settings = self->settings;
    LS_TRY((self->op->variant == LS_GRU ? fold_gru : fold_lstm)(self, workers, pool, out, err));
    if (!self->embedding) return LOOMSTEP_OK;
    LS_TRY(ls_fold_table(self->embedding, &out->arrays[LS_WX], LS_GATES * settings->units, out->arrays[LS_B], workers,
                         pool, err));
    out->arrays[LS_B] = NULL;
    if (!self->op->multiplicative) return LOOMSTEP_OK;
    return ls_fold_table(self->embedding, &out->arrays[LS_WMX], settings->units, NULL, workers, pool, err);
}

static ls_work cost(const ls_piece *piece, int rows) {
    ls_layer_shape shape = ls_layer_shape_of(piece);
    int mixes = shape.multiplicative && (!piece->sharded || piece->mix), cells = !piece->mix;
    double columns = (double)shape.unit_count * (mixes + LS_GATES * cells), steps = piece->step_count;
    double multiplied = columns * (shape.units + shape.inputs);
    double element = (double)ls_dtype_size(piece->precision);
    return (ls_work){.flops = 2 * multiplied * rows * steps,
                     .bytes = steps * rows * shape.unit_count * (2 * element * mixes + (2 * element + 8) * cells),
                     .parameters = (double)shape.unit_count * (shape.multiplicative + LS_GATES) *
                                   (shape.units + shape.inputs + shape.vocabulary),
                     .streamed = multiplied * steps,
                     .launches = 2 * cells + piece->step_count * (mixes + cells)};
}

#define KEY(field, type, required)                                                                                     \
    { #field, type, offsetof(ls_recurrent_settings, field), required }
static const ls_key MLSTM_KEYS[] = {KEY(units, LS_KEY_COUNT, true),       KEY(weights, LS_KEY_TEXT, true),
                                    KEY(layer, LS_KEY_INDEX, false),      KEY(gates, LS_KEY_TEXT, false),
                                    KEY(weight_norm, LS_KEY_FLAG, false), {0}};
static const ls_key LSTM_KEYS[] = {KEY(units, LS_KEY_COUNT, true),   KEY(weights, LS_KEY_TEXT, false),
                                   KEY(layer, LS_KEY_INDEX, false),  KEY(gates, LS_KEY_TEXT, false),
                                   KEY(no_bias, LS_KEY_FLAG, false), {0}};

static const ls_key GRU_KEYS[] = {KEY(units, LS_KEY_COUNT, true),
                                  KEY(weights, LS_KEY_TEXT, false),
                                  KEY(layer, LS_KEY_INDEX, false),
                                  KEY(no_bias, LS_KEY_FLAG, false),
                                  {0}};

#define RECURRENT(op_name, ...)                                                                                        \
    const ls_op ls_op_##op_name = {.name = #op_name,                                                                   \
                                   .settings_size = sizeof(ls_recurrent_settings),                                     \
                                   .min_inputs = 1,                                                                    \
                                   .max_inputs = 1,                                                                    \
                                   .state_count = 2,                                                                   \
                                   .states = {{.operand = true}, {.dtype = LS_F32}},                                   \
                                   .recurrent = true,                                                                  \
                                   .absorbs_embedding = true,                                                          \
                                   .infer = infer,                                                                     \
                                   .fold = fold,                                                                       \
                                   .cost = cost,                                                                       \
                                   .reference = ls_recurrent_reference,                                                \
                                   .gradient = &ls_recurrent_gradient,                                                 \
                                   .kernels = {&ls_recurrent_cpu, LS_IF_CUDA(&ls_recurrent_cuda)},                     \
                                   __VA_ARGS__}

RECURRENT(mlstm, .keys = MLSTM_KEYS, .extra_outputs = {"h", "c"}, .multiplicative = true);
RECURRENT(lstm, .keys = LSTM_KEYS, .extra_outputs = {"h", "c"});
RECURRENT(gru, .keys = GRU_KEYS, .extra_outputs = {"h"}, .variant = LS_GRU);
