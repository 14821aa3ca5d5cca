/* A state dict of nn.Embedding, nn.LSTM, nn.GRU and nn.Linear. It lacks the model's forward(), so the modules are put
 * in the one order in which their widths meet, or in the order of the file where several would do. */
#include <string.h>

#include "base/c_locale.h"
#include "base/numbers.h"
#include "graph/import/leftovers.h"
#include "graph/import/network.h"
#include "io/printable.h"

enum { MOST_MODULES = 8 };

#define FIRST_MATRIX "weight_ih_l0"

typedef struct module {
    const char *prefix;
    ls_stack stack;
} module;

typedef struct chain {
    int count;
    module modules[MOST_MODULES];
} chain;

static int output_width(const module *self) {
    return self->stack.units * (1 + self->stack.bidirectional);
}

static loomstep_status measure_module(const ls_checkpoint *saved, module *self) {
    const char *prefix = self->prefix;
    const ls_saved_tensor *recurrent = ls_checkpoint_find(saved, "%sweight_hh_l0", prefix);
    int units = ls_saved_extent(recurrent, 1), rows = ls_saved_extent(recurrent, 0);
    if (ls_checkpoint_find(saved, "%sweight_hr_l0", prefix))
        return ls_reject(saved->err, "%s: '%sweight_hr_l0' belongs to an LSTM with proj_size, which is not supported",
                         saved->source, prefix);
    if (!units || (rows != 3 * units && rows != 4 * units))
        return ls_reject(saved->err, "%s: the tensor '%sweight_hh_l0' is %s", saved->source, prefix,
                         recurrent ? "not that of an nn.LSTM or nn.GRU" : "missing");
    self->stack = (ls_stack){.op = rows == 4 * units ? "lstm" : "gru",
                             .inputs = ls_saved_extent(ls_checkpoint_find(saved, "%s" FIRST_MATRIX, prefix), 1),
                             .units = units,
                             .bidirectional = ls_checkpoint_find(saved, "%sweight_hh_l0_reverse", prefix) ||
                                              ls_checkpoint_find(saved, "%sweight_ih_l0_reverse", prefix),
                             .no_bias = !ls_checkpoint_find(saved, "%sbias_ih_l0", prefix) &&
                                        !ls_checkpoint_find(saved, "%sbias_hh_l0", prefix)};
    return LOOMSTEP_OK;
}

/* The part of a tensor's name before `last`, if that is its last part. */
static const char *module_of(const ls_checkpoint *saved, const ls_saved_tensor *found, const char *last) {
    const char *name = found->tensor.name, *dot = strrchr(name, '.'), *part = dot ? dot + 1 : name;
    return strcmp(part, last) == 0 ? ls_pool_format(saved->pool, "%.*s", (int)(part - name), name) : NULL;
}

static loomstep_status find_modules(const ls_checkpoint *saved, chain *found) {
    for (int i = 0; i < saved->count; i++) {
        module next = {module_of(saved, &saved->tensors[i], FIRST_MATRIX)};
        if (!next.prefix) continue;
        if (found->count == MOST_MODULES)
            return ls_reject(saved->err, "%s: more than %d recurrent modules", saved->source, MOST_MODULES);
        LS_TRY(measure_module(saved, &next));
        found->modules[found->count++] = next;
    }
    return LOOMSTEP_OK;
}

/* Whether the module's own name, without its parents', starts with one of the words. */
static bool is_named(const char *prefix, const char *const *words) {
    size_t start = strlen(prefix) - (*prefix != '\0');
    while (start && prefix[start - 1] != '.') start--;
    for (; *words; words++)
        if (ls_same_start(prefix + start, *words, strlen(*words))) return true;
    return false;
}

static bool is_named_like_a_head(const char *prefix) {
    return is_named(prefix, (const char *const[]){"fc", "head", "lm_head", "out", "linear", "dense", "decoder.",
                                                  "classif", "logit", NULL});
}

static bool is_named_like_an_embedding(const char *prefix) {
    return (strcasestr(prefix, "emb") || ls_ends_with(prefix, "encoder.")) && !is_named_like_a_head(prefix);
}

/* The module of a matrix with `width` columns and no bias. A linear layer may look the same, so names decide. One named
 * like a head will do only if it is as tall as a vocabulary: a file may keep just that name of two tied weights. */
static const char *find_embedding(const ls_checkpoint *saved, int width) {
    const char *unnamed = NULL, *tied = NULL;
    for (const ls_saved_tensor *each = saved->tensors; each < saved->tensors + saved->count; each++) {
        const char *prefix = module_of(saved, each, "weight");
        if (!prefix || ls_saved_extent(each, 1) != width || ls_checkpoint_find(saved, "%sbias", prefix)) continue;
        if (is_named_like_an_embedding(prefix)) return prefix;
        if (!unnamed && !is_named_like_a_head(prefix)) unnamed = prefix;
        if (!tied && ls_saved_extent(each, 0) > width) tied = prefix;
    }
    return unnamed ? unnamed : tied;
}

/* A wrapper for dropout saves the embedding again, under its own name. */
static void pass_over_aliases(const ls_checkpoint *saved, const ls_tensor *table) {
    for (ls_saved_tensor *each = saved->tensors; each < saved->tensors + saved->count; each++) {
        const char *prefix = module_of(saved, each, "weight");
        const ls_tensor *other = &each->tensor;
        each->used |= prefix && is_named_like_an_embedding(prefix) && other->dtype == table->dtype &&
                      ls_tensor_count(other) == ls_tensor_count(table) &&
                      memcmp(other->data, table->data, ls_tensor_count(table) * ls_dtype_size(table->dtype)) == 0;
    }
}

/* Arranges the modules from `placed` on. */
static bool arrange(const ls_checkpoint *saved, chain *order, int placed, bool from_embedding) {
    if (placed == order->count) return true;
    for (int i = placed; i < order->count; i++) {
        module next = order->modules[i];
        if (placed ? next.stack.inputs != output_width(&order->modules[placed - 1])
                   : from_embedding && !find_embedding(saved, next.stack.inputs))
            continue;
        chain tried = *order;
        memmove(&tried.modules[placed + 1], &tried.modules[placed], (size_t)(i - placed) * sizeof next);
        tried.modules[placed] = next;
        if (!arrange(saved, &tried, placed + 1, from_embedding)) continue;
        *order = tried;
        return true;
    }
    return false;
}

static loomstep_status take_layer(ls_checkpoint *saved, ls_network *network, const module *self, int inputs,
                                  const char *ending) {
    static const char *const NAMES[] = {"weight_ih", "weight_hh", "bias_ih", "bias_hh"};
    const ls_stack *stack = &self->stack;
    int rows = (strcmp(stack->op, "lstm") == 0 ? 4 : 3) * stack->units;
    for (int i = 0; i < (stack->no_bias ? 2 : 4); i++) {
        ls_values values = i < 2 ? LS_MATRIX(rows, i ? stack->units : inputs) : LS_VECTOR(rows);
        LS_TRY(ls_checkpoint_take(saved, &values, "%s%s_l%d%s", self->prefix, NAMES[i], stack->first_layer, ending));
        const char *name =
            ls_pool_format(saved->pool, "%s.%s_l%d%s", stack->weights, NAMES[i], stack->first_layer, ending);
        LS_TRY(ls_network_add(saved, network, name, values));
    }
    return LOOMSTEP_OK;
}

static loomstep_status take_module(ls_checkpoint *saved, ls_network *network, module self) {
    loomstep_error *err = saved->err;
    ls_stack *stack = &self.stack;
    int earlier = 0;
    for (int i = 0; i < network->stack_count; i++) earlier += strcmp(network->stacks[i].op, stack->op) == 0;
    LS_NEED(stack->weights = earlier ? ls_pool_format(saved->pool, "%s%d", stack->op, earlier + 1) : stack->op);
    for (; ls_checkpoint_find(saved, "%sweight_ih_l%d", self.prefix, stack->first_layer) ||
           ls_checkpoint_find(saved, "%sweight_hh_l%d", self.prefix, stack->first_layer);
         stack->first_layer++) {
        int inputs = stack->first_layer ? output_width(&self) : stack->inputs;
        LS_TRY(take_layer(saved, network, &self, inputs, ""));
        if (stack->bidirectional) LS_TRY(take_layer(saved, network, &self, inputs, "_reverse"));
        LS_TRY(ls_network_add_layer(saved, network, *stack));
    }
    return LOOMSTEP_OK;
}

/* With several linear layers, nothing says what lies between them. One for the input is no head. */
static const char *find_only_linear(const ls_checkpoint *saved, int width) {
    const char *chosen = NULL;
    for (int i = 0, count = 0; i < saved->count; i++) {
        const ls_saved_tensor *each = &saved->tensors[i];
        const char *prefix = each->used || each->tensor.rank != 2 ? NULL : module_of(saved, each, "weight");
        if (prefix) chosen = !count++ && ls_saved_extent(each, 1) == width ? prefix : NULL;
    }
    return chosen && is_named(chosen, (const char *const[]){"in.", "in_", "inp", NULL}) ? NULL : chosen;
}

static loomstep_status note_role(const ls_checkpoint *saved, ls_network *network, const char *role,
                                 const char *prefix) {
    loomstep_error *err = saved->err;
    if (!prefix) return LOOMSTEP_OK;
    LS_NEED(network->caveat = ls_pool_format(saved->pool, "%s\nThe %s is '%sweight'.", network->caveat, role,
                                             ls_printable_label(prefix).text));
    return LOOMSTEP_OK;
}

loomstep_status ls_read_pytorch(ls_checkpoint *saved, ls_network *network) {
    const char *caveat = "A state dict does not say how its modules are joined: compare the nodes in model.yaml with "
                         "your forward().";
    chain order = {0};
    LS_TRY(ls_drop_copies(saved, &caveat));
    LS_TRY(ls_prefer_undropped_weights(saved));
    LS_TRY(find_modules(saved, &order));
    if (!order.count) return LOOMSTEP_OK;
    *network = (ls_network){.layout = "PyTorch", .caveat = caveat};
    if (!arrange(saved, &order, 0, true) && !arrange(saved, &order, 0, false))
        return ls_reject(saved->err,
                         "%s: by their widths, the recurrent modules ('%s', '%s'%s) do not feed one another; write the "
                         "model's YAML by hand, naming these tensors",
                         saved->source, order.modules[0].prefix, order.modules[1].prefix,
                         order.count > 2 ? ", ..." : "");
    const char *embedding = find_embedding(saved, order.modules[0].stack.inputs);
    if (embedding) {
        ls_values table = LS_MATRIX(0, 0);
        LS_TRY(ls_checkpoint_take(saved, &table, "%sweight", embedding));
        LS_TRY(ls_network_add_embedding(saved, network, table));
        pass_over_aliases(saved, &ls_checkpoint_find(saved, "%sweight", embedding)->tensor);
    }
    for (int i = 0; i < order.count; i++) LS_TRY(take_module(saved, network, order.modules[i]));
    const char *head = find_only_linear(saved, ls_network_width(network));
    LS_TRY(note_role(saved, network, "embedding", embedding));
    LS_TRY(note_role(saved, network, "head", head));
    return ls_network_take_head(saved, network, head, "weight", "bias", true);
}
