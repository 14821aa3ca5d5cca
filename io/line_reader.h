/* Cuts an input into lines, without copying them, and refuses binary files. Messages name the file and the line. */
#ifndef LS_IO_LINE_READER_H
#define LS_IO_LINE_READER_H

#include "io/text_stream.h"
#include "io/unicode.h"

/* A record of many lines has room for the longest human chromosome. */
enum { LS_LONGEST_LINE = 64 << 20, LS_LARGEST_RECORD = 256 << 20, LS_MOST_RECORD_LINES = 1 << 23 };

typedef struct ls_line_reader {
    const char *name;       /* borrowed; for messages */
    int64_t number;         /* of the newest line, counted from 1 */
    int64_t record;         /* the record being read, which its owner sets for messages; 0 for none */
    bool lone_cr_ends_line; /* LF and CRLF always do. Starts true only when the file seems to have no LF. */
    bool met_cr;            /* until then, the faster search for LF alone will do */
    bool is_npy;            /* the one binary format that is let through, to be read by size */

    ls_text_stream text;
    char *buffer; /* holds a NUL at `end` */
    size_t start, end, capacity;
    int64_t bytes_buffered;
    bool at_end;
} ls_line_reader;

/* Valid until the next call on the reader. */
typedef struct ls_line {
    ls_span text;  /* without a leading byte-order mark; `data` is NULL at the end of the input */
    size_t ending; /* the number of line-ending bytes that follow the text */
} ls_line;

/* The reader needs closing even when this fails. */
loomstep_status ls_line_reader_open(ls_line_reader *reader, const char *path, const char *name,
                                    const ls_record_options *options, loomstep_error *err);
loomstep_status ls_line_reader_next(ls_line_reader *reader, ls_line *line, loomstep_error *err);
/* Shows what comes next without using it up: at least `lines` lines, unless they are very long or the input ends. */
loomstep_status ls_line_reader_peek(ls_line_reader *reader, int lines, ls_span *ahead, loomstep_error *err);
/* The next `size` bytes, or all that are left. The first only shows them, and the second uses them up. */
loomstep_status ls_line_reader_hold(ls_line_reader *reader, size_t size, ls_span *ahead, loomstep_error *err);
loomstep_status ls_line_reader_take(ls_line_reader *reader, size_t size, ls_span *bytes, loomstep_error *err);
double ls_line_reader_fraction(const ls_line_reader *reader);
void ls_line_reader_close(ls_line_reader *reader);

/* LF, CRLF and a lone CR each count once. */
int64_t ls_count_line_ends(ls_span text);
/* Cuts the first line off text that is already in memory. */
ls_line ls_take_line(ls_span *rest);

#endif
