/* Files and options ignore the embedding program's locale, where 1.5 may be 1,5 and I not the capital of i. */
#ifndef LS_BASE_C_LOCALE_H
#define LS_BASE_C_LOCALE_H

#include <locale.h>
#include <stdbool.h>
#include <strings.h>

/* glibc and musl answer with a built-in object, so this cannot fail and nothing is to be freed. */
static inline locale_t ls_c_locale(void) {
    return newlocale(LC_ALL_MASK, "C", (locale_t)0);
}

/* Whether the first `most` bytes are the same in any letter case. */
static inline bool ls_same_start(const char *a, const char *b, size_t most) {
    return strncasecmp_l(a, b, most, ls_c_locale()) == 0;
}

static inline bool ls_same_word(const char *a, const char *b) {
    return strcasecmp_l(a, b, ls_c_locale()) == 0;
}

#endif
