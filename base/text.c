#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/c_locale.h"
#include "base/numbers.h"

static bool reserve(ls_text *text, size_t extra) {
    if (text->failed) return false;
    if (text->length + extra < text->capacity) return true;
    size_t capacity = 2 * (text->length + extra) + 64;
    char *larger = realloc(text->data, capacity);
    text->failed = !larger;
    if (!larger) return false;
    text->data = larger;
    text->capacity = capacity;
    return true;
}

void ls_text_append(ls_text *text, const char *bytes, size_t length) {
    if (!reserve(text, length)) return;
    if (length) memcpy(text->data + text->length, bytes, length);
    text->length += length;
    text->data[text->length] = '\0';
}

void ls_text_printf(ls_text *text, const char *format, ...) {
    va_list arguments;
    locale_t usual = uselocale(ls_c_locale());
    va_start(arguments, format);
    int length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    if (length >= 0 && reserve(text, (size_t)length)) {
        va_start(arguments, format);
        vsnprintf(text->data + text->length, (size_t)length + 1, format, arguments);
        va_end(arguments);
        text->length += (size_t)length;
    }
    uselocale(usual);
}

loomstep_status ls_text_finish(ls_text *text, char **out, loomstep_error *err) {
    ls_text_append(text, "", 0);
    bool failed = text->failed;
    if (failed) free(text->data);
    *out = failed ? NULL : text->data;
    *text = (ls_text){0};
    return failed ? ls_out_of_memory(err) : LOOMSTEP_OK;
}

ls_label ls_bytes_label(double bytes) {
    static const char *const UNITS[] = {"B", "KiB", "MiB", "GiB", "TiB"};
    int unit = 0;
    for (; bytes >= 1024 && unit + 1 < LS_COUNT(UNITS); unit++) bytes /= 1024;
    ls_label label;
    snprintf(label.text, sizeof label.text, "%.*f %s", unit > 0, bytes, UNITS[unit]);
    return label;
}

ls_label ls_seconds_label(double seconds) {
    static const char *const UNITS[] = {"s", "ms", "us"};
    int unit = 0;
    for (; seconds < 1 && unit + 1 < LS_COUNT(UNITS); unit++) seconds *= 1000;
    ls_label label;
    snprintf(label.text, sizeof label.text, "%.*f %s", seconds < 10 ? 2 : 1, seconds, UNITS[unit]);
    return label;
}

ls_label ls_shape_label(const int64_t *shape, int rank) {
    ls_label label = {"["};
    size_t used = 1;
    for (int axis = 0; axis < LS_MIN(rank, LS_MAX_RANK); axis++)
        used += (size_t)snprintf(label.text + used, sizeof label.text - used, "%s%lld", axis ? ", " : "",
                                 (long long)shape[axis]);
    snprintf(label.text + used, sizeof label.text - used, "]");
    return label;
}

static int edit_distance(const char *a, const char *b) {
    enum { LONGEST = 128 };
    int a_length = (int)strnlen(a, LONGEST), b_length = (int)strnlen(b, LONGEST), row[LONGEST + 1];
    for (int j = 0; j <= LONGEST; j++) row[j] = j;
    for (int i = 1; i <= a_length; i++) {
        int diagonal = row[0]++;
        for (int j = 1; j <= b_length; j++) {
            int replaced = diagonal + (a[i - 1] != b[j - 1]);
            diagonal = row[j];
            row[j] = LS_MIN(replaced, LS_MIN(row[j], row[j - 1]) + 1);
        }
    }
    return row[b_length];
}

void ls_nearest_offer(ls_nearest *nearest, const char *name) {
    int distance = edit_distance(nearest->wrong, name);
    if (nearest->best && distance >= nearest->distance) return;
    nearest->best = name;
    nearest->distance = distance;
}

ls_label ls_nearest_hint(const ls_nearest *nearest) {
    ls_label label = {""};
    if (nearest->best) snprintf(label.text, sizeof label.text, "; did you mean '%.160s'?", nearest->best);
    return label;
}

bool ls_ends_with(const char *text, const char *suffix) {
    size_t length = strlen(text), suffix_length = strlen(suffix);
    return length >= suffix_length && ls_same_word(text + length - suffix_length, suffix);
}
