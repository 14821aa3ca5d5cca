#include "io/line_reader.h"

#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "base/pool.h"
#include "base/text.h"
#include "io/npy.h"
#include "io/signatures.h"

enum { FIRST_CAPACITY = 1 << 18, LONGEST_PEEK = 1 << 20, LARGEST_FILL = 1 << 20, BINARY_SAMPLE = 512 };
enum { LARGEST_GROWTH = 8 << 20 }; /* doubling would take twice the longest line to refuse it */

int64_t ls_count_line_ends(ls_span text) {
    int64_t count = 0;
    for (size_t at = 0; at < text.length; at++)
        count += text.data[at] == '\r' || (text.data[at] == '\n' && (at == 0 || text.data[at - 1] != '\r'));
    return count;
}

ls_line ls_take_line(ls_span *rest) {
    size_t length = 0;
    while (length < rest->length && rest->data[length] != '\r' && rest->data[length] != '\n') length++;
    bool crlf = length + 1 < rest->length && memcmp(rest->data + length, "\r\n", 2) == 0;
    ls_line line = {{rest->data, length}, crlf ? 2 : length < rest->length};
    *rest = (ls_span){rest->data + length + line.ending, rest->length - length - line.ending};
    return line;
}

static ls_span unread(const ls_line_reader *reader) {
    return (ls_span){reader->buffer + reader->start, reader->end - reader->start};
}

/* Files joined with `cat` have marks in the middle, so every line is looked at. */
static ls_span without_byte_order_mark(ls_span text) {
    while (text.length >= 3 && memcmp(text.data, "\xef\xbb\xbf", 3) == 0)
        text = (ls_span){text.data + 3, text.length - 3};
    return text;
}

static loomstep_status make_room(ls_line_reader *reader, loomstep_error *err) {
    if (reader->capacity - reader->end > LS_TEXT_STREAM_BLOCK) return LOOMSTEP_OK;
    reader->end -= reader->start;
    memmove(reader->buffer, reader->buffer + reader->start, reader->end + 1);
    reader->start = 0;
    if (reader->end < reader->capacity / 2) return LOOMSTEP_OK;
    size_t capacity = reader->capacity + LS_MIN(reader->capacity, LARGEST_GROWTH);
    char *larger = realloc(reader->buffer, capacity);
    LS_NEED(larger);
    reader->buffer = larger;
    reader->capacity = capacity;
    return LOOMSTEP_OK;
}

static void locate(const ls_line_reader *reader, int64_t line, loomstep_error *err) {
    if (reader->record) ls_error_prefix(err, "record %lld: ", (long long)reader->record);
    ls_prefix_place(reader->name, reader->is_npy ? 0 : line, err);
}

static loomstep_status fill(ls_line_reader *reader, loomstep_error *err) {
    LS_TRY(make_room(reader, err));
    size_t got, room = LS_MIN(reader->capacity - reader->end - 1, LARGEST_FILL);
    loomstep_status status = ls_text_stream_read(&reader->text, reader->buffer + reader->end, room, &got, err);
    reader->met_cr = reader->met_cr || memchr(reader->buffer + reader->end, '\r', got);
    reader->end += got;
    reader->buffer[reader->end] = '\0';
    reader->bytes_buffered += (int64_t)got;
    reader->at_end = status == LOOMSTEP_OK && got == 0;
    if (status != LOOMSTEP_OK) locate(reader, reader->number + ls_count_line_ends(unread(reader)) + 1, err);
    return status;
}

static loomstep_status reject_nul(const ls_line_reader *reader, int64_t line, loomstep_error *err) {
    ls_error_set(err, LOOMSTEP_BAD_INPUT, "a NUL byte: this is a binary or damaged file, not text");
    locate(reader, line, err);
    return LOOMSTEP_BAD_INPUT;
}

static loomstep_status reject_long_line(const ls_line_reader *reader, loomstep_error *err) {
    ls_error_set(err, LOOMSTEP_BAD_INPUT, "the line is longer than %s", ls_bytes_label(LS_LONGEST_LINE).text);
    locate(reader, reader->number + 1, err);
    return LOOMSTEP_BAD_INPUT;
}

loomstep_status ls_line_reader_next(ls_line_reader *reader, ls_line *line, loomstep_error *err) {
    *line = (ls_line){0};
    size_t length = 0;
    for (;;) {
        const char *from = reader->buffer + reader->start + length, *end = reader->buffer + reader->end;
        const char *stop =
            reader->lone_cr_ends_line && reader->met_cr ? from + strcspn(from, "\r\n") : strchrnul(from, '\n');
        length += (size_t)(stop - from);
        if (stop < end && *stop == '\0') return reject_nul(reader, reader->number + 1, err);
        if (length > LS_LONGEST_LINE) return reject_long_line(reader, err);
        bool undecided = stop == end || (*stop == '\r' && stop + 1 == end);
        if (!undecided || reader->at_end) break;
        LS_TRY(fill(reader, err));
    }
    const char *start = reader->buffer + reader->start;
    size_t ending = start[length] == '\0' ? 0 : start[length] == '\r' && start[length + 1] == '\n' ? 2 : 1;
    reader->start += length + ending;
    if (length && start[length - 1] == '\r') {
        length--;
        ending++;
    }
    ls_span text = without_byte_order_mark((ls_span){start, length});
    if (text.length + ending == 0) return LOOMSTEP_OK;
    *line = (ls_line){text, ending};
    reader->number++;
    return LOOMSTEP_OK;
}

static bool holds_lines(ls_span text, int lines) {
    for (size_t at = 0; lines > 0; lines--) {
        const char *newline = memchr(text.data + at, '\n', text.length - at);
        if (!newline) return false;
        at = (size_t)(newline - text.data) + 1;
    }
    return true;
}

loomstep_status ls_line_reader_peek(ls_line_reader *reader, int lines, ls_span *ahead, loomstep_error *err) {
    while (!reader->at_end && unread(reader).length < LONGEST_PEEK && !holds_lines(unread(reader), lines))
        LS_TRY(fill(reader, err));
    *ahead = without_byte_order_mark(unread(reader));
    return LOOMSTEP_OK;
}

loomstep_status ls_line_reader_hold(ls_line_reader *reader, size_t size, ls_span *ahead, loomstep_error *err) {
    while (!reader->at_end && unread(reader).length < size) LS_TRY(fill(reader, err));
    *ahead = (ls_span){unread(reader).data, LS_MIN(size, unread(reader).length)};
    return LOOMSTEP_OK;
}

loomstep_status ls_line_reader_take(ls_line_reader *reader, size_t size, ls_span *bytes, loomstep_error *err) {
    LS_TRY(ls_line_reader_hold(reader, size, bytes, err));
    reader->start += bytes->length;
    return LOOMSTEP_OK;
}

loomstep_status ls_line_reader_open(ls_line_reader *reader, const char *path, const char *name,
                                    const ls_record_options *options, loomstep_error *err) {
    *reader = (ls_line_reader){.name = name, .capacity = FIRST_CAPACITY};
    LS_NEED(reader->buffer = calloc(reader->capacity, 1));
    LS_TRY(ls_byte_stream_open(path, options, &reader->text.bytes, err));
    ls_span ahead;
    LS_TRY(ls_line_reader_peek(reader, 1, &ahead, err));
    reader->is_npy = strncmp(ahead.data, LS_NPY_SIGNATURE, strlen(LS_NPY_SIGNATURE)) == 0;
    if (reader->is_npy) return LOOMSTEP_OK;
    const char *kind = ls_recognise_file(ahead.data, ahead.length);
    if (kind) return ls_reject(err, "%s: this is %s, not a text file of records", name, kind);
    const char *nul = memchr(ahead.data, '\0', LS_MIN(ahead.length, BINARY_SAMPLE));
    if (nul) return reject_nul(reader, 1 + ls_count_line_ends((ls_span){ahead.data, (size_t)(nul - ahead.data)}), err);
    reader->lone_cr_ends_line = !holds_lines(ahead, 1) && memchr(ahead.data, '\r', ahead.length);
    return LOOMSTEP_OK;
}

double ls_line_reader_fraction(const ls_line_reader *reader) {
    double buffered = ls_byte_stream_fraction(reader->text.bytes);
    if (buffered < 0 || !reader->bytes_buffered) return buffered;
    return buffered * (1 - (double)unread(reader).length / (double)reader->bytes_buffered);
}

void ls_line_reader_close(ls_line_reader *reader) {
    ls_byte_stream_close(reader->text.bytes);
    free(reader->buffer);
}
