#include "runtime/chunk.h"

#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "runtime/trunk.h"

/* Records stay side by side when they share this many tokens, a usual window's worth. */
enum { KINSHIP_TOKENS = 16 };

/* The first two settle most comparisons without touching the records. */
typedef struct sort_key {
    ls_branches branches;
    uint32_t head;
    int record;
} sort_key;

static int by_head(const void *left, const void *right, void *context) {
    (void)context;
    const sort_key *a = left, *b = right;
    return a->head != b->head ? (a->head < b->head ? -1 : 1) : a->record - b->record;
}

static int by_tokens(const void *left, const void *right, void *context) {
    const ls_chunk *chunk = context;
    const sort_key *a = left, *b = right;
    if (a->head != b->head) return a->head < b->head ? -1 : 1;
    if (a->branches.first != b->branches.first) return a->branches.first < b->branches.first ? -1 : 1;
    if (a->branches.second != b->branches.second) return a->branches.second < b->branches.second ? -1 : 1;
    int64_t a_length = ls_record_length(chunk, a->record), b_length = ls_record_length(chunk, b->record),
            common = LS_MIN(a_length, b_length);
    int order = common ? memcmp(ls_record_ids(chunk, a->record), ls_record_ids(chunk, b->record),
                                (size_t)common * sizeof(int32_t))
                       : 0;
    return order ? order : a_length != b_length ? (a_length < b_length ? -1 : 1) : a->record - b->record;
}

/* A merge sort, in which each worker sorts one run and then writes its share of each merge. */
typedef struct sorting {
    ls_chunk *chunk;
    int (*compare)(const void *, const void *, void *);
    sort_key *keys, *merged;
    int64_t count, run;
    ls_trunk *trunk;
    ls_branches *branches; /* by record */
} sorting;

static void make_keys(void *context, int64_t first, int64_t end, int member) {
    (void)member;
    const sorting *s = context;
    for (int record = (int)first; record < end; record++) {
        int64_t length = ls_record_length(s->chunk, record);
        const int32_t *ids = length ? ls_record_ids(s->chunk, record) : NULL;
        uint64_t hash = 1;
        for (int64_t i = 0; i < LS_MIN(length, KINSHIP_TOKENS); i++)
            hash = (hash ^ (uint32_t)ids[i]) * 0x9e3779b97f4a7c15U;
        s->branches[record] = ls_find_branches(s->trunk, ids, length);
        s->keys[record] = (sort_key){s->branches[record], (uint32_t)(hash >> 32), record};
    }
}

static void measure_common_prefixes(void *context, int64_t first, int64_t end, int member) {
    (void)member;
    const sorting *s = context;
    const int *order = s->chunk->order;
    for (int64_t at = LS_MAX(first, 1); at < end; at++)
        s->chunk->common[at] = ls_common_prefix(s->chunk, s->branches, order[at - 1], order[at]);
}

static void sort_runs(void *context, int64_t first, int64_t end, int member) {
    (void)member;
    const sorting *s = context;
    for (int64_t at = first * s->run; at < end * s->run; at += s->run)
        qsort_r(s->keys + at, (size_t)LS_MIN(s->run, s->count - at), sizeof *s->keys, s->compare, s->chunk);
}

static bool precedes(const sorting *s, int64_t a, int64_t b) {
    return s->compare(&s->keys[a], &s->keys[b], s->chunk) < 0;
}

/* Writes the merged keys from `to` up to `end`, which lie in one pair of runs. */
static void merge_part(const sorting *s, int64_t to, int64_t end) {
    int64_t start = to - to % (2 * s->run), middle = LS_MIN(start + s->run, s->count),
            last = LS_MIN(middle + s->run, s->count);
    int64_t a = LS_MAX(start, to - (last - middle));
    for (int64_t most = LS_MIN(to, middle); a < most;) {
        int64_t tried = (a + most) / 2;
        if (precedes(s, tried, middle + to - tried - 1))
            a = tried + 1;
        else
            most = tried;
    }
    for (int64_t b = middle + to - a; to < end; to++)
        s->merged[to] = s->keys[b == last || (a < middle && precedes(s, a, b)) ? a++ : b++];
}

static void merge_pairs(void *context, int64_t first, int64_t end, int member) {
    (void)member;
    const sorting *s = context;
    for (int64_t stop; first < end; first = stop) {
        stop = LS_MIN(end, LS_ROUND_UP(first + 1, 2 * s->run));
        merge_part(s, first, stop);
    }
}

static void share(sorting *s, int64_t items, ls_loop_body *body) {
    const double NANOSECONDS_A_KEY = 30;
    if (s->chunk->sorters && items)
        ls_workers_for(s->chunk->sorters, items, NANOSECONDS_A_KEY * (double)s->count / (double)items, body, s);
    else
        body(s, 0, items, 0);
}

static void sort_keys(sorting *s) {
    s->run = LS_MAX(1, LS_CEIL_DIV(s->count, s->chunk->sorters ? ls_workers_count(s->chunk->sorters) : 1));
    share(s, LS_CEIL_DIV(s->count, s->run), sort_runs);
    for (; s->run < s->count; s->run *= 2) {
        share(s, s->count, merge_pairs);
        sort_key *unmerged = s->keys;
        s->keys = s->merged;
        s->merged = unmerged;
    }
}

/* Records with one head are a family, and families go longest first. */
static loomstep_status sort(ls_chunk *chunk, bool by_prefix, ls_pool *scratch, loomstep_error *err) {
    sorting records = {chunk, by_tokens, .count = chunk->count}, families = {chunk, by_head};
    LS_NEW(scratch, records.keys, chunk->count);
    LS_NEW(scratch, records.merged, chunk->count);
    LS_NEW(scratch, families.keys, chunk->count);
    LS_NEW(&chunk->pool, chunk->order, chunk->count);
    for (int i = 0; i < chunk->count; i++) records.keys[i] = (sort_key){.head = (uint32_t)i, .record = i};
    by_prefix = by_prefix && chunk->count > 1;
    if (by_prefix) {
        LS_NEW(scratch, records.trunk, 1);
        LS_NEW(scratch, records.branches, chunk->count);
        LS_NEW(&chunk->pool, chunk->common, chunk->count);
        ls_find_trunk(chunk, records.trunk);
        share(&records, chunk->count, make_keys);
        sort_keys(&records);
    }
    const sort_key *keys = records.keys;
    for (int i = 0; i < chunk->count; i++) {
        if (i == 0 || keys[i].head != keys[i - 1].head)
            families.keys[families.count++] = (sort_key){.head = UINT32_MAX, .record = i};
        sort_key *family = &families.keys[families.count - 1];
        family->head = LS_MIN(family->head, UINT32_MAX - (uint32_t)ls_record_length(chunk, keys[i].record));
    }
    families.merged = records.merged;
    sort_keys(&families);
    for (int family = 0, next = 0; family < families.count; family++)
        for (int first = families.keys[family].record, i = first; i < chunk->count && keys[i].head == keys[first].head;)
            chunk->order[next++] = keys[i++].record;
    if (by_prefix) share(&records, chunk->count, measure_common_prefixes);
    chunk->back = chunk->undelivered = chunk->count;
    return LOOMSTEP_OK;
}

loomstep_status ls_chunk_sort(ls_chunk *chunk, bool by_prefix, loomstep_error *err) {
    ls_pool scratch = {0};
    loomstep_status status = sort(chunk, by_prefix, &scratch, err);
    ls_pool_free(&scratch);
    return status;
}

void ls_chunk_free(ls_chunk *chunk) {
    if (!chunk) return;
    ls_pool_free(&chunk->pool);
    free(chunk->spare && chunk->memory ? atomic_exchange(chunk->spare, chunk->memory) : chunk->memory);
    free(chunk);
}
