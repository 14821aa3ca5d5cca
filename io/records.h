/* Streams the records of a user's input file. Memory depends on the longest record alone. */
#ifndef LS_IO_RECORDS_H
#define LS_IO_RECORDS_H

#include <stdbool.h>

#include "base/error.h"

typedef struct ls_record_reader ls_record_reader;

typedef struct ls_record_options {
    const char *format;    /* as --input-format; NULL to tell from name and content */
    const char *column;    /* the field that holds the record, in a table or JSON lines */
    const char *id_column; /* NULL: a record's id is its number, counted from 1 */
    bool ids_are_labels;   /* which changes only messages */
    bool residues;         /* the model reads protein sequences, so a leading '>' means FASTA */
    bool variants;         /* records are variants' names, which changes the usual column */
    int vocabulary, width; /* what a .npy file must hold: ids below the first, or else steps of so many floats */
    /* Asked a few times a second while a pipe has nothing to read; true ends the wait with LOOMSTEP_CANCELLED. */
    bool (*should_stop)(void *context);
    void *context;
} ls_record_options;

/* Valid until the next call on the reader. */
typedef struct ls_record {
    const char *id, *text;
    size_t id_length, length;
    int64_t number, line; /* both counted from 1; the line is 0 where there is none */
    bool numbered;        /* its id is its number */
    const size_t *breaks; /* for each further line that it covers, the length of the text before that line */
    size_t break_count;
} ls_record;

/* "-" is standard input. */
const char *ls_input_name(const char *path);
loomstep_status ls_record_reader_open(const char *path, const ls_record_options *options, ls_record_reader **out,
                                      loomstep_error *err);
/* Sets *found to false at the end of the input. After a failure it is true if only that one record is bad, so that
 * reading may go on. */
loomstep_status ls_record_reader_next(ls_record_reader *reader, ls_record *record, bool *found, loomstep_error *err);
/* Puts "FILE:LINE: record N ('id'): " before the message, for a fault at byte `offset` of the record's text. */
void ls_record_locate(const ls_record_reader *reader, const ls_record *record, size_t offset, loomstep_error *err);
/* Puts "FILE:LINE: " before the message, or "FILE: " for line 0. */
void ls_prefix_place(const char *name, int64_t line, loomstep_error *err);
const char *ls_record_reader_format(const ls_record_reader *reader);
/* True if a record's text is int32 ids or float32 values, ready for the model. */
bool ls_record_reader_gives_tokens(const ls_record_reader *reader);
/* The share of the input read so far, or a negative number when its size is unknown. */
double ls_record_reader_fraction(const ls_record_reader *reader);
void ls_record_reader_close(ls_record_reader *reader); /* NULL is fine */

#endif
