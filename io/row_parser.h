/* Splits delimited text into rows of fields, through libcsv. Fields keep their spaces. */
#ifndef LS_IO_ROW_PARSER_H
#define LS_IO_ROW_PARSER_H

#include <csv.h>

#include "base/text.h"
#include "io/line_reader.h"

/* The line reader lets no NUL through, so as a separator it makes a table of one column. */
#define LS_NO_SEPARATOR '\0'

enum { LS_MOST_FIELDS = 1 << 20 };

/* Zero it to start; it may be restarted with another separator. */
typedef struct ls_row_parser {
    struct csv_parser csv;
    char separator;
    bool trims_spaces, never_quoted;
    bool saw_bare_quote;        /* in any row so far: one that no writer who quotes would leave */
    ls_text fields, field_ends; /* the fields end to end, and a size_t for each */
    size_t width;               /* the number of fields; 0 for a blank line. It stops just past LS_MOST_FIELDS. */
    enum {
        LS_ROW_COMPLETE, /* the next line starts a new row */
        LS_ROW_IN_QUOTES,
        LS_ROW_TEXT_AFTER_QUOTE /* broken; the next line starts a new row */
    } state;
} ls_row_parser;

void ls_row_parser_restart(ls_row_parser *parser, char separator);
/* From now on, spaces round a field are padding rather than text. */
void ls_row_parser_trim_spaces(ls_row_parser *parser);
/* Fails only when memory is short; look at `state` afterwards. */
loomstep_status ls_row_parser_feed(ls_row_parser *parser, ls_line line, loomstep_error *err);
/* Starts the row again, as this one line, whose quotes are ordinary characters. */
loomstep_status ls_row_parser_feed_unquoted(ls_row_parser *parser, ls_line line, loomstep_error *err);
ls_span ls_row_field(const ls_row_parser *parser, size_t index);
void ls_row_parser_free(ls_row_parser *parser);

#endif
