#include "io/variants.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/c_locale.h"
#include "base/numbers.h"
#include "io/unicode.h"

static const char RESIDUES[] = "ACDEFGHIKLMNPQRSTVWY";
static const char THREE_LETTERS[] = "AlaCysAspGluPheGlyHisIleLysLeuMetAsnProGlnArgSerThrValTrpTyr";
enum { RESIDUE_COUNT = sizeof RESIDUES - 1, MOST_DIGITS = 9 };

static bool is_letter(char c) {
    return (c | 0x20) >= 'a' && (c | 0x20) <= 'z';
}

static char upper(char letter) {
    return (char)(letter & ~0x20);
}

static loomstep_status adopt(ls_variants *v, ls_span text, loomstep_error *err) {
    text = ls_strip(text);
    text.length -= text.length && text.data[text.length - 1] == '*';
    LS_NEW(&v->pool, v->wild_type, text.length);
    LS_NEW(&v->pool, v->sequence, text.length);
    LS_NEW(&v->pool, v->changed, text.length);
    for (const char *at = text.data; at < text.data + text.length; at++) {
        if (is_letter(*at))
            v->wild_type[v->length++] = upper(*at);
        else if (!ls_is_space((unsigned char)*at))
            return ls_reject(err, "residue %lld of the wild type is not a letter", (long long)v->length + 1);
    }
    v->first_number = 1;
    return v->length ? LOOMSTEP_OK : ls_reject(err, "the wild type is empty");
}

loomstep_status ls_variants_read_wild_type(ls_variants *v, ls_record_reader *reader, const char *name,
                                           loomstep_error *err) {
    for (;;) {
        ls_record record;
        bool found;
        LS_TRY(ls_record_reader_next(reader, &record, &found, err));
        if (!found) return v->length ? LOOMSTEP_OK : ls_reject(err, "%s: it holds no sequence", name);
        ls_span text = {record.text, record.length};
        if (!ls_strip(text).length) continue;
        loomstep_status status =
            v->length
                ? ls_reject(err, "a second sequence, but there is only one wild type; a wrapped one needs a '>' line")
                : adopt(v, text, err);
        if (status != LOOMSTEP_OK) ls_record_locate(reader, &record, 0, err);
        LS_TRY(status);
    }
}

static loomstep_status read_file(ls_variants *v, const char *path, loomstep_error *err) {
    ls_record_reader *reader;
    LS_TRY(ls_record_reader_open(path, &(ls_record_options){.residues = true}, &reader, err));
    loomstep_status status = ls_variants_read_wild_type(v, reader, path, err);
    ls_record_reader_close(reader);
    return status;
}

loomstep_status ls_variants_set_wild_type(ls_variants *v, const char *given, loomstep_error *err) {
    const char *mark = strrchr(given, '@');
    char *end = NULL;
    long long first = mark ? strtoll(mark + 1, &end, 10) : 1;
    bool numbered = mark && end > mark + 1 && !*end && end - mark <= MOST_DIGITS + 1 && access(given, F_OK) != 0;
    if (numbered) LS_NEED(given = ls_pool_format(&v->pool, "%.*s", (int)(mark - given), given));
    if (access(given, F_OK) == 0 || strpbrk(given, "./"))
        LS_TRY(read_file(v, given, err));
    else
        LS_TRY(adopt(v, (ls_span){given, strlen(given)}, err));
    v->first_number = numbered ? first : 1;
    return LOOMSTEP_OK;
}

typedef struct change {
    ls_span text;
    char from, to; /* 0 where it cannot be read */
    int64_t number;
} change;

static bool spells(ls_span text, const char *word) {
    return text.length == strlen(word) && ls_same_start(text.data, word, text.length);
}

static char residue_named(ls_span name) {
    if (name.length == 1 && is_letter(*name.data)) return upper(*name.data);
    if (spells(name, "*") || spells(name, "Ter")) return '*';
    for (int i = 0; name.length == 3 && i < RESIDUE_COUNT; i++)
        if (ls_same_start(name.data, THREE_LETTERS + 3 * i, 3)) return RESIDUES[i];
    return 0;
}

static change read_change(ls_span text) {
    change c = {text};
    const char *at = text.data, *end = at + text.length;
    while (at < end && is_letter(*at)) at++;
    ls_span from = {text.data, (size_t)(at - text.data)};
    /* Sarkisyan et al. put an S, for substitution, before each. */
    if (from.length == 2 && *from.data == 'S') from = (ls_span){from.data + 1, 1};
    const char *digits = at;
    for (; at < end && *at >= '0' && *at <= '9' && at - digits < MOST_DIGITS; at++)
        c.number = 10 * c.number + *at - '0';
    if (at == digits) return c;
    ls_span to = {at, (size_t)(end - at)};
    c.from = residue_named(from);
    c.to = spells(to, "=") ? c.from : residue_named(to);
    return c;
}

static bool is_separator(char c) {
    return c && strchr(":;,/+_ \t[]()", c);
}

static bool next_change(ls_span *rest, change *c) {
    const char *at = rest->data, *end = at + rest->length;
    for (;; at++) {
        if (end - at >= 2 && memcmp(at, "p.", 2) == 0)
            at++;
        else if (at == end || !is_separator(*at))
            break;
    }
    const char *start = at;
    while (at < end && !is_separator(*at)) at++;
    *rest = (ls_span){at, (size_t)(end - at)};
    *c = read_change((ls_span){start, (size_t)(at - start)});
    return at > start;
}

static bool names_wild_type(ls_span text) {
    static const char *const NAMES[] = {"",          "WT",        "_wt", "wildtype", "wild-type",
                                        "wild type", "wild_type", "p.=", "p.(=)"};
    for (int i = 0; i < LS_COUNT(NAMES); i++)
        if (spells(text, NAMES[i])) return true;
    return false;
}

/* 0 beyond either end. */
static char residue_at(const ls_variants *v, int64_t site) {
    return site >= 0 && site < v->length ? v->wild_type[site] : '\0';
}

static bool fits(const ls_variants *v, ls_span text, int64_t first_number) {
    for (change c; next_change(&text, &c);)
        if (!c.from || residue_at(v, c.number - first_number) != c.from) return false;
    return true;
}

static loomstep_status reject_mismatch(ls_variants *v, ls_span text, change c, bool *can_skip, loomstep_error *err) {
    long long first = v->first_number;
    char actual = residue_at(v, c.number - first), fact[100], hint[200] = "";
    if (actual)
        snprintf(fact, sizeof fact, "the wild type has %c at %lld, not %c", actual, (long long)c.number, c.from);
    else
        snprintf(fact, sizeof fact, "the wild type's positions are %lld to %lld", first, first + v->length - 1);
    bool lower = fits(v, text, first - 1), higher = fits(v, text, first + 1);
    if (lower && higher)
        snprintf(
            hint, sizeof hint,
            "; the numbering may be off by one: end --wild-type with @%lld or @%lld, the number of its first residue",
            first - 1, first + 1);
    else if (lower || higher)
        snprintf(hint, sizeof hint,
                 "; the numbering may be off by one: if the first residue is number %lld, end --wild-type with @%lld",
                 first + higher - lower, first + higher - lower);
    /* Skipping would keep just those variants that happen to fit the wrong site. */
    if (*hint && ++v->off_by_one > v->matched) *can_skip = false;
    return ls_reject(err, "'%.*s' does not fit: %s%s", ls_excerpt_length(c.text), c.text.data, fact, hint);
}

static loomstep_status make_changes(ls_variants *v, ls_span text, bool *can_skip, loomstep_error *err) {
    ls_span rest = text;
    change c;
    for (bool more = next_change(&rest, &c), first = true; more || first;
         more = next_change(&rest, &c), first = false) {
        int shown = ls_excerpt_length(more ? c.text : text);
        const char *name = more ? c.text.data : text.data;
        int64_t site = c.number - v->first_number;
        if (!c.from || !c.to)
            return ls_reject(err, "'%.*s' is not a substitution such as K3A or p.Lys3Ala", shown, name);
        if (residue_at(v, site) != c.from) return reject_mismatch(v, text, c, can_skip, err);
        if (c.to == '*') return ls_reject(err, "'%.*s' is a stop, which cuts the protein short", shown, name);
        if (v->changed[site]) return ls_reject(err, "position %lld is changed twice", (long long)c.number);
        v->changed[site] = true;
        v->sequence[site] = c.to;
    }
    v->matched++;
    return LOOMSTEP_OK;
}

loomstep_status ls_variants_apply(ls_variants *v, ls_record *record, bool *can_skip, loomstep_error *err) {
    ls_span text = ls_strip((ls_span){record->text, record->length});
    memcpy(v->sequence, v->wild_type, (size_t)v->length);
    memset(v->changed, 0, (size_t)v->length);
    if (!names_wild_type(text)) LS_TRY(make_changes(v, text, can_skip, err));
    if (record->numbered) {
        record->id = text.data;
        record->id_length = text.length;
    }
    record->text = v->sequence;
    record->length = (size_t)v->length;
    record->break_count = 0;
    return LOOMSTEP_OK;
}

bool ls_variants_scan(ls_variants *v, ls_record *record) {
    for (; v->site < v->length; v->site++, v->residue = 0)
        while (v->residue < RESIDUE_COUNT) {
            char from = v->wild_type[v->site], to = RESIDUES[v->residue++];
            if (to == from) continue;
            memcpy(v->sequence, v->wild_type, (size_t)v->length);
            v->sequence[v->site] = to;
            int length = snprintf(v->name, sizeof v->name, "%c%lld%c", from, (long long)v->site + 1, to);
            *record = (ls_record){v->name, v->sequence, (size_t)length, (size_t)v->length, .number = ++v->scanned};
            return true;
        }
    return false;
}
