/* What the reader of each record format provides, and what it is given. */
#ifndef LS_IO_RECORD_FORMATS_H
#define LS_IO_RECORD_FORMATS_H

#include "base/pool.h"
#include "base/text.h"
#include "io/line_reader.h"

typedef struct ls_record_format {
    const char *name;
    bool has_columns, holds_tokens;
    size_t state_size; /* the reader allocates and zeroes the state */
    /* Only `next` is required. It leaves record->text NULL at the end, and record->id NULL to have it numbered. */
    loomstep_status (*start)(ls_record_reader *reader, loomstep_error *err);
    loomstep_status (*next)(ls_record_reader *reader, ls_record *record, loomstep_error *err);
    void (*release)(void *state);
} ls_record_format;

struct ls_record_reader {
    ls_pool pool;
    ls_line_reader lines;
    const char *column, *id_column; /* as the user gave them, or NULL */
    bool ids_are_labels;
    const char *id_option;    /* that names their column */
    const char *usual_column; /* taken when `column` is NULL */
    int vocabulary, width;
    const ls_record_format *format;
    bool format_was_named;
    void *state;
    bool can_go_on; /* set by a `next` that fails, but has used up exactly one record */
    int64_t count;
    char count_digits[20]; /* right-aligned */
    size_t digit_count;
};

extern const ls_record_format LS_FASTA_FORMAT, LS_CSV_FORMAT, LS_TSV_FORMAT, LS_PLAIN_TSV_FORMAT, LS_JSON_LINES_FORMAT,
    LS_NPY_FORMAT;

/* Puts "FILE:LINE: record N: " before the message, for the record that `next` is reading. */
void ls_record_prefix(const ls_record_reader *reader, int64_t line, loomstep_error *err);
#define ls_reject_record(reader, line, err, ...)                                                                       \
    (ls_error_set(err, LOOMSTEP_BAD_INPUT, __VA_ARGS__), ls_record_prefix(reader, line, err), LOOMSTEP_BAD_INPUT)

/* For a record that began on `first_line` and has `bytes` so far. `hint` ends the message. */
loomstep_status ls_check_record_size(const ls_record_reader *reader, int64_t first_line, size_t bytes,
                                     size_t most_bytes, const char *hint, loomstep_error *err);

/* Whether a column or field is the one wanted, letter case and surrounding white space aside. */
bool ls_column_name_matches(ls_span name, const char *wanted);
/* Adds to a list for a message, "'a', 'b'", which stays short. */
void ls_list_column_name(ls_label *list, ls_span name);

#endif
