/* Results as CSV or TSV: features with a line for each record or token, or scores. Blocks of lines are formatted in
 * parallel. */
#include <stdlib.h>
#include <string.h>

#include "base/c_locale.h"
#include "io/system.h"
#include "io/table_cells.h"
#include "ops/nll/nll.h"
#include "runtime/files/results.h"

enum { BLOCK_VALUES = 1 << 20, BLOCK_LINES = 1 << 14, BLOCK_ID_BYTES = 1 << 22, SLICES = 64 };

typedef struct line {
    size_t id, id_length;
    int64_t position, tokens;
    int64_t first_token; /* in the block */
} line;

typedef struct table {
    ls_results *results;
    int fd;
    char separator;
    bool by_token, scores_stop;
    int64_t record_values, token_values;
    /* The block. */
    int count;
    int64_t first_record, first_token, tokens;
    line *lines;
    char **rows; /* by output */
    ls_text ids, slices[SLICES];
} table;

static void put_value(const table *t, int output, int64_t index, char before, ls_text *to) {
    ls_dtype dtype = t->results->dtype;
    float value;
    ls_to_floats(&value, t->rows[output] + (size_t)index * ls_dtype_size(dtype), dtype, 1);
    /* These are the digits that give back the same bits. */
    char digits[32] = {before};
    int length = snprintf(digits + 1, sizeof digits - 1, "%.*g", dtype == LS_F16 ? 5 : 9, value);
    ls_text_append(to, digits + !before, (size_t)length + !!before);
}

static void put_features(const table *t, int number, ls_text *to) {
    if (t->by_token) ls_text_printf(to, "%c%lld", t->separator, (long long)t->lines[number].position);
    for (int output = 0; output < t->results->store.count; output++)
        for (int64_t width = ls_results_width(t->results, output), i = 0; i < width; i++)
            put_value(t, output, number * width + i, t->separator, to);
}

static void put_score(const table *t, int number, ls_text *to) {
    const line *l = &t->lines[number];
    ls_text_printf(to, "%c%lld", t->separator, (long long)(l->tokens ? l->tokens - 1 + t->scores_stop : 0));
    put_value(t, 0, number, t->separator, to);
    if (t->results->store.count == 1) return;
    ls_text_append(to, &t->separator, 1);
    double rest = ((const float *)t->rows[0])[number];
    for (int64_t i = 1; i < l->tokens; i++) {
        put_value(t, 1, l->first_token + i, i > 1 ? ' ' : '\0', to);
        rest -= ((const float *)t->rows[1])[l->first_token + i];
    }
    if (t->scores_stop && l->tokens) ls_text_printf(to, "%s%.6g", l->tokens > 1 ? " " : "", LS_MAX(rest, 0));
}

static void format_slices(void *context, int64_t first, int64_t end, int member) {
    (void)member;
    table *t = context;
    locale_t usual = uselocale(ls_c_locale());
    for (int64_t slice = first; slice < end; slice++) {
        ls_text text = t->slices[slice];
        for (int i = (int)(t->count * slice / SLICES); i < t->count * (slice + 1) / SLICES; i++) {
            ls_put_text_cell((ls_span){t->ids.data + t->lines[i].id, t->lines[i].id_length}, &text);
            (t->results->scoring ? put_score : put_features)(t, i, &text);
            ls_text_append(&text, "\n", 1);
        }
        t->slices[slice] = text;
    }
    uselocale(usual);
}

static loomstep_status write_text(const table *t, ls_text *text, loomstep_error *err) {
    int code = text->failed ? ENOMEM : ls_write_all(t->fd, text->data, text->length);
    text->length = 0;
    return code ? ls_fail_errno(err, code, "write", ls_row_store_name(&t->results->store)) : LOOMSTEP_OK;
}

static int64_t block_values(const table *t) {
    return t->count * t->record_values + t->tokens * t->token_values;
}

static loomstep_status write_block(table *t, loomstep_error *err) {
    const ls_row_store *store = &t->results->store;
    if (t->ids.failed) return ls_out_of_memory(err);
    if (ls_job_is_cancelled(t->results->job)) return ls_fail(err, LOOMSTEP_CANCELLED, "cancelled");
    for (int i = 0; i < store->count; i++) {
        bool per_token = store->files[i].per_token;
        int64_t count = per_token ? t->tokens : t->count;
        free(t->rows[i]);
        LS_NEED(t->rows[i] = malloc((size_t)count * store->files[i].row_bytes + 1));
        LS_TRY(ls_row_store_get(store, i, per_token ? t->first_token : t->first_record, count, t->rows[i], err));
    }
    ls_workers_for(t->results->workers, SLICES, 100.0 * (double)block_values(t) / SLICES, format_slices, t);
    for (int slice = 0; slice < SLICES; slice++) LS_TRY(write_text(t, &t->slices[slice], err));
    t->first_record += t->count;
    t->first_token += t->tokens;
    t->ids.length = 0;
    t->tokens = t->count = 0;
    return LOOMSTEP_OK;
}

static loomstep_status add_line(table *t, ls_span id, int64_t position, int64_t tokens, loomstep_error *err) {
    t->lines[t->count++] = (line){t->ids.length, id.length, position, tokens, t->tokens};
    ls_text_append(&t->ids, id.data, id.length);
    t->tokens += tokens;
    bool full = t->count == BLOCK_LINES || block_values(t) >= BLOCK_VALUES || t->ids.length >= BLOCK_ID_BYTES;
    return full ? write_block(t, err) : LOOMSTEP_OK;
}

static void name_features(const table *t, ls_text *to) {
    const ls_results *results = t->results;
    ls_text name = {0};
    if (t->by_token) ls_text_printf(to, "%cposition", t->separator);
    for (int output = 0; output < results->store.count; output++)
        for (int i = 0; i < ls_results_width(results, output); i++) {
            const loomstep_port *port = &results->plan->outputs[output];
            name.length = 0;
            ls_text_printf(&name, "%s", port->name);
            if (port->width > 1) ls_text_printf(&name, "_%d", results->job->units ? results->job->units[i] : i);
            ls_text_append(to, &t->separator, 1);
            if (!name.failed) ls_put_text_cell((ls_span){name.data, name.length}, to);
        }
    to->failed |= name.failed;
    free(name.data);
}

static loomstep_status write_header(table *t, loomstep_error *err) {
    ls_text *text = t->slices;
    ls_text_printf(text, "id");
    if (t->results->scoring) ls_text_printf(text, "%ctokens%cnll", t->separator, t->separator);
    if (t->results->scoring && t->results->store.count > 1) ls_text_printf(text, "%ctoken_nll", t->separator);
    if (!t->results->scoring) name_features(t, text);
    ls_text_append(text, "\n", 1);
    return write_text(t, text, err);
}

static loomstep_status write_lines(table *t, loomstep_error *err) {
    ls_results *results = t->results;
    LS_NEW(&results->pool, t->lines, BLOCK_LINES);
    LS_NEW(&results->pool, t->rows, results->store.count);
    for (int i = 0; i < results->store.count; i++)
        *(results->store.files[i].per_token ? &t->token_values : &t->record_values) += ls_results_width(results, i);
    LS_TRY(ls_row_store_second_file(&results->store, &t->fd, err));
    LS_TRY(write_header(t, err));
    LS_TRY(ls_record_index_rewind(&results->index, err));
    for (int64_t record = 0; record < results->index.records; record++) {
        ls_index_entry entry;
        LS_TRY(ls_record_index_next(&results->index, &entry, err));
        if (!t->by_token) LS_TRY(add_line(t, entry.id, 0, entry.tokens, err));
        for (int64_t position = 0; t->by_token && position < entry.tokens; position++)
            LS_TRY(add_line(t, entry.id, position, 1, err));
    }
    return write_block(t, err);
}

static loomstep_status write_table(ls_results *results, loomstep_error *err) {
    const ls_graph *graph = &results->plan->graph;
    table t = {results, .separator = ls_ends_with(results->path, ".csv") ? ',' : '\t',
               .by_token = results->store.files[0].per_token};
    if (results->scoring)
        t.scores_stop = ((const ls_nll_settings *)graph->nodes[graph->outputs[0].port.node].body.settings)->stop.given;
    loomstep_status status = write_lines(&t, err);
    for (int i = 0; t.rows && i < results->store.count; i++) free(t.rows[i]);
    for (int slice = 0; slice < SLICES; slice++) free(t.slices[slice].data);
    free(t.ids.data);
    return status;
}

static loomstep_status prepare(ls_results *results, loomstep_error *err) {
    const loomstep_port *outputs = results->plan->outputs;
    for (int i = 1; !results->scoring && i < results->store.count; i++)
        if (outputs[i].kind != outputs[0].kind)
            return ls_reject(err,
                             "%s: a table has a line for each record or for each token, so it cannot hold both "
                             "'%s' and '%s'; use .npz",
                             ls_row_store_name(&results->store), outputs[0].name, outputs[i].name);
    return LOOMSTEP_OK;
}

const ls_output_form LS_TABLE_FORM = {prepare, write_table};
