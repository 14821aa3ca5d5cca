#include "graph/yaml_file.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/c_locale.h"
#include "base/numbers.h"
#include "base/text.h"
#include "io/files.h"

enum { LONGEST_WORD = 255 };

loomstep_status ls_yaml_open(ls_yaml *yaml, const char *file, const char *text, int newest_format, ls_pool *pool,
                             loomstep_error *err) {
    *yaml = (ls_yaml){.file = file, .pool = pool, .err = err};
    size_t length = text ? strlen(text) : 0;
    char *contents = NULL;
    if (!text) LS_TRY(ls_file_read(file, LS_LARGEST_YAML, &yaml->tree, &contents, &length, err));
    LS_TRY(ls_yaml_parse(file, (ls_span){text ? text : contents, length}, &yaml->tree, &yaml->root, err));
    if (!yaml->root) return ls_reject(err, "%s:1: the file is empty", file);
    LS_TRY(ls_yaml_mapping(yaml, yaml->root, "the file", NULL));
    ls_yaml_node node = ls_yaml_find(yaml->root, "format");
    if (!node)
        return ls_yaml_reject(yaml, yaml->root, "the key 'format' is missing; write 'format: %d'", newest_format);
    int format = 0;
    LS_TRY(ls_yaml_integer(yaml, node, "format", 1, INT32_MAX, &format));
    if (format <= newest_format) return LOOMSTEP_OK;
    return ls_yaml_reject(yaml, node, "format %d needs a newer Loomstep; this one reads up to %d", format,
                          newest_format);
}

void ls_yaml_close(ls_yaml *yaml) {
    ls_pool_free(&yaml->tree);
}

int ls_yaml_length(ls_yaml_node node) {
    return node->kind == LS_YAML_SCALAR ? 1 : node->kind == LS_YAML_LIST ? node->count : node->count / 2;
}

ls_yaml_node ls_yaml_item(ls_yaml_node node, int index) {
    return node->kind == LS_YAML_SCALAR ? node : node->items[node->kind == LS_YAML_LIST ? index : 2 * index + 1];
}

ls_yaml_node ls_yaml_key(ls_yaml_node mapping, int index) {
    return mapping->items[2 * index];
}

ls_yaml_node ls_yaml_find(ls_yaml_node mapping, const char *key) {
    for (int i = 0; i < ls_yaml_length(mapping); i++)
        if (strcmp(ls_yaml_key(mapping, i)->text, key) == 0) return ls_yaml_item(mapping, i);
    return NULL;
}

loomstep_status ls_yaml_need(ls_yaml *yaml, ls_yaml_node mapping, const char *key, ls_yaml_node *out) {
    *out = ls_yaml_find(mapping, key);
    return *out ? LOOMSTEP_OK : ls_yaml_reject(yaml, mapping, "the key '%s' is missing", key);
}

static int by_text_then_line(const void *a, const void *b) {
    ls_yaml_node first = *(const ls_yaml_node *)a, second = *(const ls_yaml_node *)b;
    int order = strcmp(first->text, second->text);
    return order ? order : first->line - second->line;
}

static loomstep_status check_distinct(ls_yaml *yaml, ls_yaml_node mapping, const char *what) {
    loomstep_error *err = yaml->err;
    int count = ls_yaml_length(mapping);
    ls_yaml_node *keys;
    LS_NEW(&yaml->tree, keys, count);
    for (int i = 0; i < count; i++) keys[i] = ls_yaml_key(mapping, i);
    qsort(keys, (size_t)count, sizeof *keys, by_text_then_line);
    for (int i = 1; i < count; i++)
        if (strcmp(keys[i - 1]->text, keys[i]->text) == 0)
            return ls_yaml_reject(yaml, keys[i], "the key '%s' appears twice in %s", keys[i]->text, what);
    return LOOMSTEP_OK;
}

static loomstep_status check_known(ls_yaml *yaml, ls_yaml_node key, const char *what, const char *const *keys) {
    for (const char *const *known = keys; *known; known++)
        if (strcmp(*known, key->text) == 0) return LOOMSTEP_OK;
    ls_nearest nearest = {.wrong = key->text};
    for (const char *const *known = keys; *known; known++) ls_nearest_offer(&nearest, *known);
    return ls_yaml_reject(yaml, key, "unknown key '%s' in %s%s", key->text, what, ls_nearest_hint(&nearest).text);
}

loomstep_status ls_yaml_mapping(ls_yaml *yaml, ls_yaml_node node, const char *what, const char *const *keys) {
    if (node->kind != LS_YAML_MAPPING)
        return ls_yaml_reject(yaml, node, "%s must be a mapping of keys to values", what);
    for (int i = 0; i < ls_yaml_length(node); i++) {
        ls_yaml_node key = ls_yaml_key(node, i);
        if (key->kind != LS_YAML_SCALAR) return ls_yaml_reject(yaml, key, "a key in %s must be plain text", what);
        if (keys) LS_TRY(check_known(yaml, key, what, keys));
    }
    return check_distinct(yaml, node, what);
}

loomstep_status ls_yaml_list(ls_yaml *yaml, ls_yaml_node node, const char *what) {
    if (node->kind == LS_YAML_LIST && ls_yaml_length(node) > 0) return LOOMSTEP_OK;
    return ls_yaml_reject(yaml, node, "'%s' must be a list with at least one item", what);
}

loomstep_status ls_yaml_text(ls_yaml *yaml, ls_yaml_node node, const char *what, const char **out) {
    if (!node) return LOOMSTEP_OK;
    if (node->kind != LS_YAML_SCALAR)
        return ls_yaml_reject(yaml, node, "'%s' must be text, not a list or mapping", what);
    if (strlen(node->text) != (size_t)node->count)
        return ls_yaml_reject(yaml, node, "'%s' holds a NUL character", what);
    *out = ls_pool_format(yaml->pool, "%s", node->text);
    return *out ? LOOMSTEP_OK : ls_out_of_memory(yaml->err);
}

loomstep_status ls_yaml_word(ls_yaml *yaml, ls_yaml_node node, const char *what, const char **out) {
    if (node && strlen(node->text) > LONGEST_WORD)
        return ls_yaml_reject(yaml, node, "'%s' is longer than %d bytes", what, LONGEST_WORD);
    return ls_yaml_text(yaml, node, what, out);
}

loomstep_status ls_yaml_integer(ls_yaml *yaml, ls_yaml_node node, const char *what, int least, int most, int *out) {
    if (!node) return LOOMSTEP_OK;
    char *end;
    long long value = strtoll(node->text, &end, 10);
    if (end == node->text || *end || value < least || value > most)
        return ls_yaml_reject(yaml, node, "'%s' must be a whole number from %d to %d, not '%s'", what, least, most,
                              node->text);
    *out = (int)value;
    return LOOMSTEP_OK;
}

loomstep_status ls_yaml_number(ls_yaml *yaml, ls_yaml_node node, const char *what, double least, double *out) {
    if (!node) return LOOMSTEP_OK;
    char *end;
    double value = strtod_l(node->text, &end, ls_c_locale());
    if (end == node->text || *end || !(fabs(value) <= FLT_MAX))
        return ls_yaml_reject(yaml, node, "'%s' needs a finite number, not '%s'", what, node->text);
    if (value < least) return ls_yaml_reject(yaml, node, "'%s' must be at least %g, not %s", what, least, node->text);
    *out = value;
    return LOOMSTEP_OK;
}

loomstep_status ls_yaml_choice(ls_yaml *yaml, ls_yaml_node node, const char *what, const char *const *choices,
                               int *out) {
    if (!node) return LOOMSTEP_OK;
    ls_nearest nearest = {.wrong = ""};
    LS_TRY(ls_yaml_text(yaml, node, what, &nearest.wrong));
    for (*out = 0; choices[*out]; ++*out) {
        if (strcmp(choices[*out], nearest.wrong) == 0) return LOOMSTEP_OK;
        ls_nearest_offer(&nearest, choices[*out]);
    }
    return ls_yaml_reject(yaml, node, "unknown %s '%s'%s", what, nearest.wrong, ls_nearest_hint(&nearest).text);
}

loomstep_status ls_yaml_flag(ls_yaml *yaml, ls_yaml_node node, const char *what, bool *out) {
    static const char *const WORDS[] = {"false", "true", "no", "yes"};
    for (int i = 0; node && i < LS_COUNT(WORDS); i++)
        if (ls_same_word(node->text, WORDS[i])) {
            *out = i % 2;
            return LOOMSTEP_OK;
        }
    return node ? ls_yaml_reject(yaml, node, "'%s' must be true or false, not '%s'", what, node->text) : LOOMSTEP_OK;
}

loomstep_status ls_yaml_numbers(ls_yaml *yaml, ls_yaml_node node, const char *what, ls_tensor *out) {
    if (!node) return LOOMSTEP_OK;
    loomstep_error *err = yaml->err;
    LS_TRY(ls_yaml_list(yaml, node, what));
    bool matrix = ls_yaml_item(node, 0)->kind == LS_YAML_LIST;
    int rows = matrix ? ls_yaml_length(node) : 1, width = ls_yaml_length(matrix ? ls_yaml_item(node, 0) : node);
    for (int row = 0; matrix && row < rows; row++) {
        ls_yaml_node list = ls_yaml_item(node, row);
        LS_TRY(ls_yaml_list(yaml, list, what));
        if (ls_yaml_length(list) != width)
            return ls_yaml_reject(yaml, list, "row %d of '%s' has %d numbers, but the first has %d", row + 1, what,
                                  ls_yaml_length(list), width);
    }
    float *values;
    LS_NEW(yaml->pool, values, (size_t)rows * width);
    for (int row = 0; row < rows; row++) {
        ls_yaml_node list = matrix ? ls_yaml_item(node, row) : node;
        for (int column = 0; column < width; column++) {
            double value = 0;
            LS_TRY(ls_yaml_number(yaml, ls_yaml_item(list, column), what, -FLT_MAX, &value));
            values[row * width + column] = (float)value;
        }
    }
    *out = (ls_tensor){.dtype = LS_F32, .rank = 1 + matrix, .shape = {matrix ? rows : width, width}, .data = values};
    return LOOMSTEP_OK;
}
