/* CSV and TSV: one column of each row below the header. */
#include <stdlib.h>
#include <string.h>

#include "io/record_formats.h"
#include "io/tab_quoting.h"
#include "io/table_layout.h"

typedef struct table_state {
    ls_row_parser row;
    size_t named_width; /* the header's width without its trailing unnamed columns */
    size_t width, text_index, id_index;
    ls_text breaks, held_line;
    bool saw_quoted_lines;
} table_state;

static ls_quoting usual_quoting(const ls_record_reader *reader) {
    const table_state *table = reader->state;
    if (reader->format_was_named && reader->format == &LS_CSV_FORMAT) return LS_QUOTES_ARE_SYNTAX;
    if (table->saw_quoted_lines) return LS_QUOTES_ARE_SYNTAX;
    return reader->format_was_named || table->row.saw_bare_quote ? LS_QUOTES_ARE_TEXT : LS_QUOTING_UNKNOWN;
}

static loomstep_status settle_open_quote(ls_record_reader *reader, ls_line line, loomstep_error *err) {
    table_state *table = reader->state;
    table->held_line.length = 0;
    ls_text_append(&table->held_line, line.text.data, line.text.length + line.ending);
    if (table->held_line.failed) return ls_out_of_memory(err);
    line.text.data = table->held_line.data;
    ls_span ahead;
    ls_quoting verdict;
    LS_TRY(ls_line_reader_peek(&reader->lines, LS_QUOTING_SAMPLE_LINES, &ahead, err));
    LS_TRY(ls_judge_open_quote(line, ahead, table->width, usual_quoting(reader), &verdict, err));
    if (verdict == LS_QUOTING_UNKNOWN)
        return ls_reject_record(
            reader, reader->lines.number, err,
            "a quote opens here and closes on a later line, but those lines are also rows by themselves; "
            "give --input-format tsv if quotes are ordinary text, or csv if they join lines");
    table->saw_quoted_lines |= verdict == LS_QUOTES_ARE_SYNTAX;
    return verdict == LS_QUOTES_ARE_TEXT ? ls_row_parser_feed_unquoted(&table->row, line, err) : LOOMSTEP_OK;
}

/* Leaves *first_line 0 at the end of the input. */
static loomstep_status read_row(ls_record_reader *reader, int64_t *first_line, loomstep_error *err) {
    table_state *table = reader->state;
    ls_row_parser *row = &table->row;
    size_t bytes = 0;
    *first_line = 0;
    do {
        ls_line line;
        LS_TRY(ls_line_reader_next(&reader->lines, &line, err));
        if (!line.text.data)
            return *first_line ? ls_reject_record(reader, *first_line, err, "a quote is opened and never closed")
                               : LOOMSTEP_OK;
        if (!*first_line) *first_line = reader->lines.number;
        bytes += line.text.length;
        LS_TRY(ls_check_record_size(reader, *first_line, bytes, LS_LONGEST_LINE, "; is a quote left open?", err));
        LS_TRY(ls_row_parser_feed(row, line, err));
        if (row->state == LS_ROW_IN_QUOTES && row->separator == '\t' && table->width &&
            *first_line == reader->lines.number)
            LS_TRY(settle_open_quote(reader, line, err));
    } while (row->state == LS_ROW_IN_QUOTES);
    if (row->width > LS_MOST_FIELDS)
        return ls_reject_record(reader, *first_line, err, "the row has more than %d fields", LS_MOST_FIELDS);
    if (row->state == LS_ROW_COMPLETE) return LOOMSTEP_OK;
    reader->can_go_on = *first_line == reader->lines.number;
    return ls_reject_record(reader, *first_line, err,
                            "text follows a closing quote on line %lld: either a quote was left unclosed, or one "
                            "inside a field was not doubled (\"\")",
                            (long long)reader->lines.number);
}

static size_t count_matches(const ls_row_parser *header, const char *wanted, bool exactly, size_t *index) {
    size_t matches = 0;
    for (size_t i = 0; i < header->width; i++) {
        ls_span name = ls_row_field(header, i);
        if (exactly ? name.length != strlen(wanted) || memcmp(name.data, wanted, name.length) != 0
                    : !ls_column_name_matches(name, wanted))
            continue;
        *index = i;
        matches++;
    }
    return matches;
}

static loomstep_status find_column(const ls_row_parser *header, const char *wanted, const char *option, size_t *index,
                                   loomstep_error *err) {
    size_t matches = count_matches(header, wanted, true, index);
    if (!matches) matches = count_matches(header, wanted, false, index);
    if (matches == 1) return LOOMSTEP_OK;
    if (matches) return ls_reject(err, "%zu columns are named '%s'; rename all but one", matches, wanted);
    ls_label names = {""};
    for (size_t i = 0; i < header->width; i++) ls_list_column_name(&names, ls_row_field(header, i));
    return ls_reject(err, "there is no column '%s'; choose one of %s with %s%s", wanted, names.text, option,
                     header->width == 1 ? ", or use --input-format text if the file has no header" : "");
}

/* "id, label, text": whoever typed a space after each separator of the header did so in the rows too. */
static bool is_padded(const ls_row_parser *header) {
    for (size_t i = 1; i < header->width; i++) {
        ls_span name = ls_row_field(header, i);
        if (!name.length || *name.data != ' ') return false;
    }
    return header->width > 1;
}

static loomstep_status read_header(ls_record_reader *reader, const char *column, loomstep_error *err) {
    table_state *table = reader->state;
    int64_t line;
    LS_TRY(read_row(reader, &line, err));
    if (!line) return ls_reject(err, "%s: the table is empty: it has no header row", reader->lines.name);
    if (is_padded(&table->row)) ls_row_parser_trim_spaces(&table->row);
    table->width = table->named_width = table->row.width;
    loomstep_status status = find_column(&table->row, column, "--column", &table->text_index, err);
    if (status == LOOMSTEP_OK && reader->id_column)
        status = find_column(&table->row, reader->id_column, reader->id_option, &table->id_index, err);
    if (status != LOOMSTEP_OK) ls_error_prefix(err, "%s:%lld: ", reader->lines.name, (long long)line);
    while (table->named_width > 1 && !ls_row_field(&table->row, table->named_width - 1).length) table->named_width--;
    return status;
}

static loomstep_status start_table(ls_record_reader *reader, loomstep_error *err) {
    const char *column = reader->column ? reader->column : reader->usual_column;
    ls_span sample;
    LS_TRY(ls_line_reader_peek(&reader->lines, LS_TABLE_SAMPLE_LINES, &sample, err));
    ls_row_parser *row = &((table_state *)reader->state)->row;
    row->never_quoted = reader->format == &LS_PLAIN_TSV_FORMAT;
    ls_table_layout layout;
    LS_TRY(ls_find_table_layout(sample, reader->format == &LS_CSV_FORMAT ? ',' : '\t', row->never_quoted, column,
                                &layout, err));
    for (int64_t number = 1; number < layout.header_line; number++) {
        ls_line title;
        LS_TRY(ls_line_reader_next(&reader->lines, &title, err));
    }
    ls_row_parser_restart(row, layout.separator);
    return read_header(reader, column, err);
}

/* A row of the wrong width usually means an unquoted separator or line break, which would cut the text short. */
static loomstep_status check_width(const ls_record_reader *reader, int64_t line, loomstep_error *err) {
    const table_state *table = reader->state;
    size_t width = table->row.width;
    while (width > table->width && !ls_row_field(&table->row, width - 1).length) width--;
    if (width <= table->width && (width >= table->named_width || table->width == 1)) return LOOMSTEP_OK;
    return ls_reject_record(
        reader, line, err, "the row has %zu field%s but the header has %zu; a field that holds %s must be quoted%s",
        width, width == 1 ? "" : "s", table->width, width > table->width ? "the separator" : "a line break",
        table->row.never_quoted ? ", which plain-tsv does not allow" : "");
}

/* In a table of one column, a blank line is how an empty record is saved. */
static bool is_spacing(const table_state *table) {
    return table->width > 1 && table->row.width <= 1 && !ls_strip(ls_row_field(&table->row, 0)).length;
}

static loomstep_status find_breaks(table_state *table, ls_record *record, loomstep_error *err) {
    table->breaks.length = 0;
    for (size_t i = 0; i <= table->text_index; i++) {
        ls_span field = ls_row_field(&table->row, i);
        for (size_t at = 0; at < field.length; at++) {
            size_t before = i == table->text_index ? at + 1 : 0;
            if (field.data[at] == '\r' || (field.data[at] == '\n' && (at == 0 || field.data[at - 1] != '\r')))
                ls_text_append(&table->breaks, (const char *)&before, sizeof before);
        }
    }
    record->breaks = (const size_t *)table->breaks.data;
    record->break_count = table->breaks.length / sizeof(size_t);
    return table->breaks.failed ? ls_out_of_memory(err) : LOOMSTEP_OK;
}

static loomstep_status next_row(ls_record_reader *reader, ls_record *record, loomstep_error *err) {
    table_state *table = reader->state;
    do {
        LS_TRY(read_row(reader, &record->line, err));
        if (!record->line) return LOOMSTEP_OK;
    } while (is_spacing(table));
    reader->can_go_on = true;
    LS_TRY(check_width(reader, record->line, err));
    if (reader->lines.number > record->line) LS_TRY(find_breaks(table, record, err));
    ls_span text = ls_row_field(&table->row, table->text_index);
    record->text = text.data;
    record->length = text.length;
    if (!reader->id_column) return LOOMSTEP_OK;
    ls_span id = ls_row_field(&table->row, table->id_index);
    record->id = id.data;
    record->id_length = id.length;
    return LOOMSTEP_OK;
}

static void release_table(void *state) {
    ls_row_parser_free(&((table_state *)state)->row);
    free(((table_state *)state)->breaks.data);
    free(((table_state *)state)->held_line.data);
}

#define TABLE_FORMAT(format_name)                                                                                      \
    {                                                                                                                  \
        .name = (format_name), .has_columns = true, .state_size = sizeof(table_state), .start = start_table,           \
        .next = next_row, .release = release_table                                                                     \
    }

const ls_record_format LS_CSV_FORMAT = TABLE_FORMAT("csv"), LS_TSV_FORMAT = TABLE_FORMAT("tsv"),
                       LS_PLAIN_TSV_FORMAT = TABLE_FORMAT("plain-tsv");
