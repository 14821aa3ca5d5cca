#include "graph/import/leftovers.h"

#include <string.h>

#include "base/text.h"
#include "io/printable.h"

loomstep_status ls_prefer_undropped_weights(ls_checkpoint *saved) {
    loomstep_error *err = saved->err;
    for (int i = 0; i < saved->count; i++) {
        ls_tensor *raw = &saved->tensors[i].tensor;
        if (saved->tensors[i].used || !ls_ends_with(raw->name, "_raw")) continue;
        const char *dot = strrchr(raw->name, '.'), *part = dot ? dot + 1 : raw->name;
        int prefix = (int)(part - raw->name), stem = (int)(strlen(part) - strlen("_raw"));
        /* fastai keeps it in the wrapper, one level above the module. */
        const char *level = ls_checkpoint_find(saved, "%.*smodule.weight_ih_l0", prefix, raw->name) ? "module." : "";
        const char *name = ls_pool_format(saved->pool, "%.*s%s%.*s", prefix, raw->name, level, stem, part);
        LS_NEED(name);
        ls_saved_tensor *masked = ls_checkpoint_find(saved, "%s", name);
        if (masked) *masked = (ls_saved_tensor){*raw, true};
        raw->name = name;
    }
    return LOOMSTEP_OK;
}

static bool lies_under(const ls_saved_tensor *each, ls_span prefix) {
    return strncmp(each->tensor.name, prefix.data, prefix.length) == 0;
}

static bool is_plain_matrix(const ls_saved_tensor *each) {
    return each->tensor.rank == 2 && ls_ends_with(each->tensor.name, ".weight");
}

static bool has_twin_under(const ls_checkpoint *saved, const ls_saved_tensor *outside, ls_span prefix) {
    for (const ls_saved_tensor *each = saved->tensors; each < saved->tensors + saved->count; each++)
        if (is_plain_matrix(each) && lies_under(each, prefix) &&
            ls_ends_with(outside->tensor.name, each->tensor.name + prefix.length))
            return true;
    return false;
}

/* Blocks of one model can be alike too, but then its embedding or its head lies outside them and has no twin. */
static bool is_whole_model(const ls_checkpoint *saved, ls_span prefix) {
    int inside = 0, twins = 0;
    for (const ls_saved_tensor *each = saved->tensors; each < saved->tensors + saved->count; each++) {
        inside += is_plain_matrix(each) && lies_under(each, prefix);
        if (!is_plain_matrix(each) || lies_under(each, prefix)) continue;
        if (!has_twin_under(saved, each, prefix)) return false;
        twins++;
    }
    return inside > 0 && twins >= inside;
}

static bool starts_part(const char *name, size_t at) {
    return at == 0 || name[at - 1] == '.';
}

/* What comes before the longest run of whole parts with which both names end. */
static ls_span own_prefix(const char *name, const char *other) {
    size_t at = strlen(name), other_at = strlen(other), length = at;
    while (at && other_at && name[--at] == other[--other_at])
        if (starts_part(name, at) && starts_part(other, other_at)) length = at;
    return (ls_span){name, length};
}

loomstep_status ls_drop_copies(ls_checkpoint *saved, const char **notes) {
    enum { MOST_TRIES = 16 };
    loomstep_error *err = saved->err;
    const char *first = NULL;
    for (int i = 0, tries = 0; i < saved->count && tries < MOST_TRIES; i++) {
        const char *name = saved->tensors[i].tensor.name;
        if (!ls_ends_with(name, ".weight_ih_l0")) continue;
        if (!first) first = name;
        ls_span prefix = own_prefix(name, first);
        if (strncmp(first, name, prefix.length) == 0) continue;
        tries++;
        if (!is_whole_model(saved, prefix)) continue;
        const char *label = ls_pool_format(saved->pool, "%.*s", (int)prefix.length, name);
        LS_NEED(label);
        LS_NEED(*notes = ls_pool_format(saved->pool, "%s\nNot used: another copy of the model, under '%s'", *notes,
                                        ls_printable_label(label).text));
        int kept = 0;
        for (int j = 0; j < saved->count; j++)
            if (!lies_under(&saved->tensors[j], prefix)) saved->tensors[kept++] = saved->tensors[j];
        saved->count = kept;
        i = -1;
    }
    return LOOMSTEP_OK;
}
