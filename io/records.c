/* Chooses a format, and does what all formats share: numbering records, checking UTF-8 and locating faults. */
#include "io/records.h"

#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/c_locale.h"
#include "base/numbers.h"
#include "io/record_formats.h"

enum { LINES_TO_RECOGNISE = 32 };
enum { LONGEST_ID = 1 << 16 }; /* an array of ids pads them all to the longest */

static loomstep_status next_text_line(ls_record_reader *reader, ls_record *record, loomstep_error *err) {
    ls_line line;
    LS_TRY(ls_line_reader_next(&reader->lines, &line, err));
    *record = (ls_record){.text = line.text.data, .length = line.text.length, .line = reader->lines.number};
    return LOOMSTEP_OK;
}

static const ls_record_format TEXT_FORMAT = {.name = "text", .next = next_text_line};

static const struct {
    const ls_record_format *format;
    const char *extensions[8];
} FORMATS[] = {
    {&TEXT_FORMAT, {NULL}}, /* .txt says little: spreadsheets and sequence databases use it too */
    {&LS_FASTA_FORMAT, {".fa", ".fasta", ".faa", ".fas", ".fna", ".fsa", ".mfa"}},
    {&LS_CSV_FORMAT, {".csv"}},
    {&LS_TSV_FORMAT, {".tsv", ".tab"}},
    {&LS_PLAIN_TSV_FORMAT, {NULL}},
    {&LS_JSON_LINES_FORMAT, {".jsonl", ".ndjson", ".json"}},
    {&LS_NPY_FORMAT, {".npy"}},
};

static loomstep_status find_named_format(const char *name, const ls_record_format **format, loomstep_error *err) {
    for (int i = 0; i < LS_COUNT(FORMATS); i++) {
        *format = FORMATS[i].format;
        if (ls_same_word(name, (*format)->name)) return LOOMSTEP_OK;
    }
    *format = NULL;
    return ls_reject(
        err, "unknown input format '%.60s'; the formats are text, fasta, csv, tsv, plain-tsv, jsonl and npy", name);
}

static bool has_extension(const char *path, const char *extension) {
    char gzipped[16];
    snprintf(gzipped, sizeof gzipped, "%s.gz", extension);
    return ls_ends_with(path, extension) || ls_ends_with(path, gzipped);
}

static const ls_record_format *format_of_name(const char *path) {
    for (int i = 0; i < LS_COUNT(FORMATS); i++)
        for (const char *const *extension = FORMATS[i].extensions; *extension; extension++)
            if (has_extension(path, *extension)) return FORMATS[i].format;
    return NULL;
}

static bool starts_with_json_object(ls_span text) {
    json_t *value = json_loadb(text.data, text.length, JSON_DISABLE_EOF_CHECK | JSON_ALLOW_NUL, NULL);
    bool is_object = json_is_object(value);
    json_decref(value);
    return is_object;
}

static loomstep_status recognise_content(ls_record_reader *reader, const char *path, bool residues,
                                         loomstep_error *err) {
    /* Look no further than the first line with something on it, so that a slow pipe is not kept waiting. */
    ls_span ahead = {"", 0};
    for (int lines = 1; lines <= LINES_TO_RECOGNISE && !ahead.length; lines++) {
        LS_TRY(ls_line_reader_peek(&reader->lines, lines, &ahead, err));
        ahead = ls_strip(ahead);
    }
    char first = ahead.length ? ahead.data[0] : '\0';
    if (residues && (first == '>' || (first == ';' && !reader->column)))
        reader->format = &LS_FASTA_FORMAT;
    else if (reader->column || reader->id_column)
        reader->format = first == '{' ? &LS_JSON_LINES_FORMAT : &LS_CSV_FORMAT;
    else if (first == '{' && !has_extension(path, ".txt") && starts_with_json_object(ahead))
        reader->format = &LS_JSON_LINES_FORMAT;
    else
        reader->format = &TEXT_FORMAT;
    return LOOMSTEP_OK;
}

const char *ls_input_name(const char *path) {
    return strcmp(path, "-") == 0 ? "standard input" : path;
}

static loomstep_status start_reading(ls_record_reader *reader, const char *path, const ls_record_options *options,
                                     loomstep_error *err) {
    const char *name = ls_pool_format(&reader->pool, "%s", ls_input_name(path));
    LS_NEED(name);
    if (options->column) LS_NEED(reader->column = ls_pool_format(&reader->pool, "%s", options->column));
    if (options->id_column) LS_NEED(reader->id_column = ls_pool_format(&reader->pool, "%s", options->id_column));
    reader->usual_column = options->variants ? "mutant" : options->residues ? "sequence" : "text";
    reader->id_option = options->ids_are_labels ? "--label-column" : "--id-column";
    reader->ids_are_labels = options->ids_are_labels;
    reader->vocabulary = options->vocabulary;
    reader->width = options->width;
    reader->format_was_named = options->format;
    memset(reader->count_digits, '0', sizeof reader->count_digits);

    reader->format = format_of_name(path);
    if (options->format) LS_TRY(find_named_format(options->format, &reader->format, err));
    LS_TRY(ls_line_reader_open(&reader->lines, path, name, options, err));
    if (!reader->format && reader->lines.is_npy) reader->format = &LS_NPY_FORMAT;
    if (reader->lines.is_npy && (reader->format != &LS_NPY_FORMAT || !(reader->vocabulary || reader->width)))
        return ls_reject(err, "%s: this is a NumPy .npy file, not a text file of records", name);
    if (!reader->format) LS_TRY(recognise_content(reader, path, options->residues, err));
    const ls_record_format *format = reader->format;
    if (!format->has_columns && (reader->column || reader->id_column))
        return ls_reject(err, "%s: %s input has no columns, so %s does not apply", name, format->name,
                         reader->column ? "--column" : reader->id_option);
    /* Only in plain text can a lone CR be part of a record without being quoted or escaped. */
    if (format != &TEXT_FORMAT) reader->lines.lone_cr_ends_line = true;
    LS_NEED(reader->state = ls_pool_alloc(&reader->pool, 1, format->state_size));
    return format->start ? format->start(reader, err) : LOOMSTEP_OK;
}

loomstep_status ls_record_reader_open(const char *path, const ls_record_options *options, ls_record_reader **out,
                                      loomstep_error *err) {
    LS_NEED(*out = calloc(1, sizeof **out));
    loomstep_status status = start_reading(*out, path, options ? options : &(ls_record_options){0}, err);
    if (status == LOOMSTEP_OK) return status;
    ls_record_reader_close(*out);
    *out = NULL;
    return status;
}

/* Counting in decimal spares a printf, which costs more than reading a short line does. */
static void count_record(ls_record_reader *reader) {
    reader->count++;
    char *end = reader->count_digits + sizeof reader->count_digits, *digit = end - 1;
    while (*digit == '9') *digit-- = '0';
    ++*digit;
    reader->digit_count = LS_MAX(reader->digit_count, (size_t)(end - digit));
}

static loomstep_status check_utf8(const ls_record_reader *reader, const ls_record *record, bool of_id,
                                  loomstep_error *err) {
    ls_span bytes = of_id ? (ls_span){record->id, record->id_length} : (ls_span){record->text, record->length};
    size_t valid = ls_utf8_valid_length(bytes.data, bytes.length);
    if (valid == bytes.length) return LOOMSTEP_OK;
    ls_error_set(err, LOOMSTEP_BAD_INPUT,
                 "byte %zu of the %s (0x%02X) is not valid UTF-8; save the file as UTF-8, or convert it, as with "
                 "'iconv -f WINDOWS-1252 -t UTF-8'",
                 valid + 1, of_id ? "id" : "text", (unsigned char)bytes.data[valid]);
    if (of_id)
        ls_error_prefix(err, "%s:%lld: record %lld: ", reader->lines.name, (long long)record->line,
                        (long long)record->number);
    else
        ls_record_locate(reader, record, valid, err);
    return LOOMSTEP_BAD_INPUT;
}

loomstep_status ls_record_reader_next(ls_record_reader *reader, ls_record *record, bool *found, loomstep_error *err) {
    *record = (ls_record){0};
    reader->lines.record = reader->count + 1;
    reader->can_go_on = false;
    loomstep_status status = reader->format->next(reader, record, err);
    *found = status == LOOMSTEP_OK ? record->text != NULL : reader->can_go_on && status == LOOMSTEP_BAD_INPUT;
    if (*found) count_record(reader);
    if (status != LOOMSTEP_OK || !*found) return status;
    record->number = reader->count;
    record->numbered = !record->id;
    if (record->id_length > LONGEST_ID) {
        ls_error_set(err, LOOMSTEP_BAD_INPUT, "its id is longer than %s", ls_bytes_label(LONGEST_ID).text);
        ls_record_locate(reader, record, 0, err);
        return LOOMSTEP_BAD_INPUT;
    }
    if (record->id) {
        LS_TRY(check_utf8(reader, record, true, err));
    } else {
        record->id = reader->count_digits + sizeof reader->count_digits - reader->digit_count;
        record->id_length = reader->digit_count;
    }
    return reader->format->holds_tokens ? LOOMSTEP_OK : check_utf8(reader, record, false, err);
}

void ls_record_locate(const ls_record_reader *reader, const ls_record *record, size_t offset, loomstep_error *err) {
    int64_t line = record->line;
    for (size_t i = 0; i < record->break_count && record->breaks[i] <= offset; i++) line++;
    if (reader->ids_are_labels)
        ls_error_prefix(err, "record %lld: ", (long long)record->number);
    else
        ls_error_prefix(err, "record %lld ('%.*s'): ", (long long)record->number,
                        ls_excerpt_length((ls_span){record->id, record->id_length}), record->id);
    ls_prefix_place(reader->lines.name, line, err);
}

void ls_prefix_place(const char *name, int64_t line, loomstep_error *err) {
    if (line)
        ls_error_prefix(err, "%s:%lld: ", name, (long long)line);
    else
        ls_error_prefix(err, "%s: ", name);
}

const char *ls_record_reader_format(const ls_record_reader *reader) {
    return reader->format->name;
}

bool ls_record_reader_gives_tokens(const ls_record_reader *reader) {
    return reader->format->holds_tokens;
}

void ls_record_prefix(const ls_record_reader *reader, int64_t line, loomstep_error *err) {
    ls_error_prefix(err, "%s:%lld: record %lld: ", reader->lines.name, (long long)line, (long long)reader->count + 1);
}

loomstep_status ls_check_record_size(const ls_record_reader *reader, int64_t first_line, size_t bytes,
                                     size_t most_bytes, const char *hint, loomstep_error *err) {
    if (bytes > most_bytes)
        return ls_reject_record(reader, first_line, err, "it is longer than %s%s",
                                ls_bytes_label((double)most_bytes).text, hint);
    if (reader->lines.number - first_line >= LS_MOST_RECORD_LINES)
        return ls_reject_record(reader, first_line, err, "it has more than %d lines%s", LS_MOST_RECORD_LINES, hint);
    return LOOMSTEP_OK;
}

bool ls_column_name_matches(ls_span name, const char *wanted) {
    return ls_equal_in_any_case(ls_strip(name), ls_strip((ls_span){wanted, strlen(wanted)}));
}

void ls_list_column_name(ls_label *list, ls_span name) {
    if (ls_ends_with(list->text, "...")) return;
    size_t used = strlen(list->text), room = sizeof list->text - used;
    int length = ls_excerpt_length(name);
    if ((size_t)length + sizeof ", '', ..." <= room)
        snprintf(list->text + used, room, "%s'%.*s'", used ? ", " : "", length, name.data);
    else
        snprintf(list->text + used, room, ", ...");
}

double ls_record_reader_fraction(const ls_record_reader *reader) {
    return ls_line_reader_fraction(&reader->lines);
}

void ls_record_reader_close(ls_record_reader *reader) {
    if (!reader) return;
    if (reader->state && reader->format->release) reader->format->release(reader->state);
    ls_line_reader_close(&reader->lines);
    ls_pool_free(&reader->pool);
    free(reader);
}
