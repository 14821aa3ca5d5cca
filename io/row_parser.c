#include "io/row_parser.h"

#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"

enum { SMALLEST_GROWTH = 4096 };

static int is_never_space(unsigned char c) {
    (void)c;
    return 0;
}

static int is_padding(unsigned char c) {
    return c == ' ';
}

static void add_field(void *bytes, size_t length, void *context) {
    ls_row_parser *parser = context;
    if (parser->width > LS_MOST_FIELDS) return;
    ls_text_append(&parser->fields, bytes, length);
    ls_text_append(&parser->field_ends, (const char *)&parser->fields.length, sizeof(size_t));
    parser->width++;
}

static void end_row(int terminator, void *context) {
    (void)terminator;
    ((ls_row_parser *)context)->state = LS_ROW_COMPLETE;
}

void ls_row_parser_restart(ls_row_parser *parser, char separator) {
    csv_free(&parser->csv);
    csv_init(&parser->csv, CSV_STRICT | CSV_REPALL_NL);
    csv_set_delim(&parser->csv, (unsigned char)separator);
    csv_set_space_func(&parser->csv, parser->trims_spaces ? is_padding : is_never_space);
    parser->separator = separator;
    parser->state = LS_ROW_COMPLETE;
}

void ls_row_parser_trim_spaces(ls_row_parser *parser) {
    csv_set_space_func(&parser->csv, is_padding);
    parser->trims_spaces = true;
}

static size_t parse(ls_row_parser *parser, const char *bytes, size_t length) {
    /* libcsv grows its buffer by a fixed step, which is quadratic for a long field. */
    csv_set_blk_size(&parser->csv, LS_MAX(csv_get_buffer_size(&parser->csv), SMALLEST_GROWTH));
    return csv_parse(&parser->csv, bytes, length, add_field, end_row, parser);
}

static loomstep_status parse_line(ls_row_parser *parser, ls_line line, loomstep_error *err) {
    parser->state = LS_ROW_IN_QUOTES;
    size_t length = line.text.length;
    for (size_t at = 0; (at += parse(parser, line.text.data + at, length - at)) < length; at++) {
        if (csv_error(&parser->csv) != CSV_EPARSE) return ls_out_of_memory(err);
        if (line.text.data[at] != '"') {
            ls_row_parser_restart(parser, parser->separator);
            parser->state = LS_ROW_TEXT_AFTER_QUOTE;
            return LOOMSTEP_OK;
        }
        /* Strict mode also refuses a quote inside an unquoted field (a 5" nail), which can mean only itself. */
        csv_set_opts(&parser->csv, CSV_REPALL_NL);
        size_t taken = parse(parser, "\"", 1);
        csv_set_opts(&parser->csv, CSV_STRICT | CSV_REPALL_NL);
        parser->saw_bare_quote = true;
        if (!taken) return ls_out_of_memory(err);
    }
    const char *ending = line.ending ? line.text.data + length : "\n";
    for (size_t at = 0; at < LS_MAX(line.ending, 1) && parser->state == LS_ROW_IN_QUOTES; at++)
        if (!parse(parser, ending + at, 1)) return ls_out_of_memory(err);
    return LOOMSTEP_OK;
}

static void clear_row(ls_row_parser *parser) {
    parser->fields.length = parser->field_ends.length = parser->width = 0;
}

loomstep_status ls_row_parser_feed_unquoted(ls_row_parser *parser, ls_line line, loomstep_error *err) {
    if (parser->state == LS_ROW_IN_QUOTES) ls_row_parser_restart(parser, parser->separator);
    clear_row(parser);
    csv_set_quote(&parser->csv, '\0');
    LS_TRY(parse_line(parser, line, err));
    csv_set_quote(&parser->csv, CSV_QUOTE);
    parser->saw_bare_quote = true;
    return parser->fields.failed || parser->field_ends.failed ? ls_out_of_memory(err) : LOOMSTEP_OK;
}

loomstep_status ls_row_parser_feed(ls_row_parser *parser, ls_line line, loomstep_error *err) {
    if (parser->never_quoted) return ls_row_parser_feed_unquoted(parser, line, err);
    bool starts_row = parser->state != LS_ROW_IN_QUOTES;
    if (starts_row) clear_row(parser);
    LS_TRY(parse_line(parser, line, err));
    /* Many writers of tab-separated text never quote, and only they produce a field like: "Fine," she said. */
    if (starts_row && parser->state == LS_ROW_TEXT_AFTER_QUOTE && parser->separator == '\t')
        return ls_row_parser_feed_unquoted(parser, line, err);
    return parser->fields.failed || parser->field_ends.failed ? ls_out_of_memory(err) : LOOMSTEP_OK;
}

ls_span ls_row_field(const ls_row_parser *parser, size_t index) {
    if (index >= parser->width) return (ls_span){"", 0};
    size_t start = 0, end;
    if (index) memcpy(&start, parser->field_ends.data + (index - 1) * sizeof start, sizeof start);
    memcpy(&end, parser->field_ends.data + index * sizeof end, sizeof end);
    return (ls_span){parser->fields.data + start, end - start};
}

void ls_row_parser_free(ls_row_parser *parser) {
    csv_free(&parser->csv);
    free(parser->fields.data);
    free(parser->field_ends.data);
}
