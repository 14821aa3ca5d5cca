#include "io/table_layout.h"

#include "base/numbers.h"
#include "io/record_formats.h"

typedef struct row_outline {
    int64_t line;
    size_t width, filled; /* all its fields, and those that are not blank */
    bool is_comment, names_column;
} row_outline;

typedef struct table_outline {
    row_outline rows[LS_TABLE_SAMPLE_LINES];
    int count;
} table_outline;

/* The fields are in order of weight. */
typedef struct header_merit {
    bool names_column, fits_rows_below;
    size_t filled;
} header_merit;

static void outline_row(const ls_row_parser *parser, const char *column, row_outline *row) {
    row->width = parser->width;
    for (size_t i = 0; i < parser->width; i++) {
        row->filled += ls_strip(ls_row_field(parser, i)).length > 0;
        row->names_column |= ls_column_name_matches(ls_row_field(parser, i), column);
    }
}

static loomstep_status outline_table(ls_row_parser *parser, ls_span rest, const char *column, table_outline *table,
                                     loomstep_error *err) {
    table->count = 0;
    row_outline row = {0};
    for (int64_t number = 1; rest.length && number <= LS_TABLE_SAMPLE_LINES; number++) {
        ls_line line = ls_take_line(&rest);
        if (parser->state != LS_ROW_IN_QUOTES)
            row = (row_outline){.line = number, .is_comment = line.text.length && *line.text.data == '#'};
        LS_TRY(ls_row_parser_feed(parser, line, err));
        if (parser->state != LS_ROW_COMPLETE) continue;
        outline_row(parser, column, &row);
        table->rows[table->count++] = row;
    }
    return LOOMSTEP_OK;
}

/* Whatever is above the header gets skipped, so a row directly below one of its own kind is data, whatever it says. */
static bool could_be_header(const table_outline *table, int index) {
    const row_outline *row = &table->rows[index];
    for (int i = index - 1; i >= 0 && table->rows[i].filled; i--) {
        const row_outline *above = &table->rows[i];
        if (!above->is_comment && above->width == row->width && above->filled >= row->filled) return false;
    }
    return row->filled > 0;
}

/* The first row needs no evidence in its favour; a later one does. */
static bool fits_rows_below(const table_outline *table, int index) {
    int balance = 0;
    for (int i = index + 1; i < table->count; i++)
        if (table->rows[i].filled) balance += table->rows[i].width == table->rows[index].width ? 1 : -1;
    return index == 0 ? balance >= 0 : balance > 0;
}

static bool is_better(header_merit a, header_merit b) {
    if (a.names_column != b.names_column) return a.names_column;
    if (a.fits_rows_below != b.fits_rows_below) return a.fits_rows_below;
    return a.filled > b.filled;
}

/* A lower row displaces the first candidate only by naming the column, or when that candidate is a mere title. */
static bool displaces(header_merit lower, header_merit upper) {
    if (upper.names_column) return false;
    return lower.names_column || (upper.filled < 2 && lower.filled >= 2) ||
           (!upper.fits_rows_below && lower.fits_rows_below);
}

static header_merit choose_header(const table_outline *table, size_t least_width, int64_t *line) {
    header_merit best = {0};
    for (int i = 0; i < table->count; i++) {
        const row_outline *row = &table->rows[i];
        if (row->width < least_width || !could_be_header(table, i)) continue;
        header_merit merit = {row->names_column, fits_rows_below(table, i), row->filled};
        if (best.filled && !displaces(merit, best)) continue;
        best = merit;
        *line = row->line;
    }
    return best;
}

loomstep_status ls_find_table_layout(ls_span sample, char usual_separator, bool never_quoted, const char *column,
                                     ls_table_layout *layout, loomstep_error *err) {
    const char separators[] = {usual_separator, usual_separator == ',' ? '\t' : ',', ';', '|', LS_NO_SEPARATOR};
    *layout = (ls_table_layout){usual_separator, 0};
    header_merit best = {0};
    ls_row_parser parser = {.never_quoted = never_quoted};
    loomstep_status status = LOOMSTEP_OK;
    for (int i = 0; i < LS_COUNT(separators) && status == LOOMSTEP_OK; i++) {
        table_outline table;
        ls_row_parser_restart(&parser, separators[i]);
        status = outline_table(&parser, sample, column, &table, err);
        int64_t line = 0;
        header_merit merit = choose_header(&table, separators[i] == LS_NO_SEPARATOR ? 1 : 2, &line);
        if (!is_better(merit, best)) continue;
        best = merit;
        *layout = (ls_table_layout){separators[i], line};
    }
    ls_row_parser_free(&parser);
    return status;
}
