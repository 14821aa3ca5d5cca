/* Works out a table's separator, and which line is its header, from its first lines. */
#ifndef LS_IO_TABLE_LAYOUT_H
#define LS_IO_TABLE_LAYOUT_H

#include "io/row_parser.h"

enum { LS_TABLE_SAMPLE_LINES = 100 };

typedef struct ls_table_layout {
    char separator;
    int64_t header_line; /* counted from 1; 0 when the sample is blank */
} ls_table_layout;

/* Prefers a header that names `column`. Failing that it gives the likeliest one, so that an error can list its names.
 */
loomstep_status ls_find_table_layout(ls_span sample, char usual_separator, bool never_quoted, const char *column,
                                     ls_table_layout *layout, loomstep_error *err);

#endif
