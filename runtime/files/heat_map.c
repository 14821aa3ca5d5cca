/* Results as a heat map: each record's text, coloured by one unit, as HTML or for a terminal. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "io/printable.h"
#include "io/system.h"
#include "runtime/files/results.h"

enum { BLOCK_VALUES = 1 << 14, FLUSH_BYTES = 1 << 16, LEGEND_STEPS = 5 };

typedef struct heat_map {
    ls_results *results;
    int fd;
    bool html;
    float scale;           /* the value of the deepest colour */
    ls_text text, pending; /* the second is a character that lacks some bytes */
    int colour;            /* the terminal's, or -1 */
    int64_t block_start, block_end;
    float block[BLOCK_VALUES];
} heat_map;

static loomstep_status value_at(heat_map *map, int64_t token, float *value, loomstep_error *err) {
    if (token < map->block_start || token >= map->block_end) {
        map->block_start = token;
        map->block_end = LS_MIN(token + BLOCK_VALUES, map->results->index.tokens);
        LS_TRY(ls_row_store_get(&map->results->store, 0, token, map->block_end - token, map->block, err));
    }
    *value = map->block[token - map->block_start];
    return LOOMSTEP_OK;
}

static void put_escaped(heat_map *map, ls_span text) {
    while (text.length) {
        uint32_t code = ls_take_printable(&text);
        char bytes[LS_UTF8_LONGEST];
        if (map->html && code < 0x80 && strchr("&<>\"'", (int)code))
            ls_text_printf(&map->text, "&#%u;", code);
        else
            ls_text_append(&map->text, bytes, ls_utf8_encode(code, bytes));
    }
}

/* From red through white to blue, which most colour-blind people can tell apart too. */
static void put_coloured(heat_map *map, ls_span text, float value) {
    enum { CUBE = 16, TOP = 5 };
    float depth = map->scale > 0 ? fabsf(value) / map->scale : 0;
    int own = map->html ? 255 : TOP, green = (int)lroundf((float)own * (1 - 0.6F * depth)),
        other = (int)lroundf((float)own * (1 - 0.8F * depth)), red = value < 0 ? own : other,
        blue = value < 0 ? other : own;
    int colour = CUBE + (red * (TOP + 1) + green) * (TOP + 1) + blue;
    if (map->html)
        ls_text_printf(&map->text, "<span style=\"background:#%02x%02x%02x\" title=\"%.4g\">", red, green, blue, value);
    else if (colour != map->colour)
        ls_text_printf(&map->text, "\033[38;5;16;48;5;%dm", map->colour = colour);
    put_escaped(map, text);
    if (map->html) ls_text_printf(&map->text, "</span>");
}

static void start_line(heat_map *map, const char *label, size_t length) {
    ls_text_printf(&map->text, "%s", map->html ? "<tr><th>" : "");
    put_escaped(map, (ls_span){label, length});
    ls_text_printf(&map->text, "%s", map->html ? "</th><td>" : "\t");
    map->colour = -1;
}

static void end_line(heat_map *map) {
    ls_text_printf(&map->text, "%s\n", map->html ? "</td></tr>" : "\033[0m");
}

static loomstep_status flush(heat_map *map, loomstep_error *err) {
    int code =
        map->text.failed || map->pending.failed ? ENOMEM : ls_write_all(map->fd, map->text.data, map->text.length);
    map->text.length = 0;
    if (code) return ls_fail_errno(err, code, "write", ls_row_store_name(&map->results->store));
    return ls_job_is_cancelled(map->results->job) ? ls_fail(err, LOOMSTEP_CANCELLED, "cancelled") : LOOMSTEP_OK;
}

/* A character of several tokens takes the value after its last. */
static void put_token(heat_map *map, int32_t id, float value, bool last) {
    size_t length;
    const char *bytes = ls_token_text(map->results->plan->graph.tokenizer, id, &length);
    ls_text *pending = &map->pending;
    if (bytes) ls_text_append(pending, bytes, length);
    uint32_t code;
    if (!pending->length ||
        !(last || pending->length >= LS_UTF8_LONGEST || ls_utf8_decode(pending->data, pending->length, &code)))
        return;
    put_coloured(map, (ls_span){pending->data, pending->length}, value);
    pending->length = 0;
}

/* Goes over the text twice: to find the scale, and then to draw. */
static loomstep_status visit_records(heat_map *map, bool draw, loomstep_error *err) {
    ls_record_index *index = &map->results->index;
    LS_TRY(ls_record_index_rewind(index, err));
    for (int64_t record = 0, first_token = 0; record < index->records; record++) {
        ls_index_entry entry;
        LS_TRY(ls_record_index_next(index, &entry, err));
        const ls_shown_tokens *shown = (const void *)entry.extra.data;
        int64_t count = (int64_t)((entry.extra.length - sizeof *shown) / sizeof *shown->ids);
        if (draw) start_line(map, entry.id.data, entry.id.length);
        for (int64_t i = 0; i < count; i++) {
            float value;
            LS_TRY(value_at(map, first_token + shown->first + i, &value, err));
            map->scale = fmaxf(map->scale, fabsf(value));
            if (draw) put_token(map, shown->ids[i], value, i == count - 1);
            if (map->text.length >= FLUSH_BYTES) LS_TRY(flush(map, err));
        }
        if (draw) end_line(map);
        first_token += entry.tokens;
    }
    return LOOMSTEP_OK;
}

static void put_legend(heat_map *map) {
    const ls_results *results = map->results;
    ls_label label;
    snprintf(label.text, sizeof label.text, "%.100s[%d]", results->plan->outputs[0].name,
             results->job->units ? results->job->units[0] : 0);
    start_line(map, label.text, strlen(label.text));
    for (int step = 0; step < LEGEND_STEPS; step++) {
        float value = map->scale * (2.0F * (float)step / (LEGEND_STEPS - 1) - 1);
        snprintf(label.text, sizeof label.text, " %.3g ", value);
        put_coloured(map, (ls_span){label.text, strlen(label.text)}, value);
    }
    end_line(map);
}

static loomstep_status draw_map(heat_map *map, loomstep_error *err) {
    LS_TRY(ls_row_store_second_file(&map->results->store, &map->fd, err));
    LS_TRY(visit_records(map, false, err));
    if (map->html)
        ls_text_printf(&map->text,
                       "<!DOCTYPE html>\n<meta charset=\"utf-8\">\n<title>Heat map</title>\n"
                       "<style>body{background:#fff;color:#000;font:16px/1.5 monospace} td{white-space:pre-wrap;"
                       "overflow-wrap:anywhere} th{padding-right:1em;text-align:right;vertical-align:top}</style>\n"
                       "<table>\n");
    put_legend(map);
    LS_TRY(visit_records(map, true, err));
    if (map->html) ls_text_printf(&map->text, "</table>\n");
    return flush(map, err);
}

static loomstep_status write_map(ls_results *results, loomstep_error *err) {
    heat_map *map;
    LS_NEW(&results->pool, map, 1);
    map->results = results;
    map->html = ls_ends_with(results->path, ".html") || ls_ends_with(results->path, ".htm");
    loomstep_status status = draw_map(map, err);
    free(map->text.data);
    free(map->pending.data);
    return status;
}

static loomstep_status prepare(ls_results *results, loomstep_error *err) {
    const loomstep_port *port = results->plan->outputs;
    if (!results->plan->graph.tokenizer)
        return ls_reject(err, "%s has no tokenizer, so there is no text to draw on", results->plan->graph.file);
    if (results->store.count > 1 || port->kind != LOOMSTEP_PER_TOKEN)
        return ls_reject(err, "a heat map needs one output with a value at every token, such as a recurrent node: "
                              "give --output NODE");
    if (ls_results_width(results, 0) != 1)
        return ls_reject(err, "a heat map shows one unit: give --units N, from 0 to %d", port->width - 1);
    if (ls_array_format_of(results->path) != LS_NOT_ARRAYS || results->dtype != LS_F32)
        return ls_reject(
            err, "a heat map is text, not an array, and has no --dtype; write it to a terminal or to FILE.html");
    return LOOMSTEP_OK;
}

const ls_output_form LS_HEAT_MAP_FORM = {prepare, write_map, .needs_text = true};
