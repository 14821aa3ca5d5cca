/* A stretch of the input that the batcher may take in any order: its look-ahead. */
#ifndef LS_RUNTIME_CHUNK_H
#define LS_RUNTIME_CHUNK_H

#include <stdatomic.h>

#include "base/pool.h"
#include "base/text.h"
#include "base/workers.h"

/* Where a record of a file came from, and where its results go. */
typedef struct ls_origin {
    int64_t row, first_token; /* in the outputs */
    int64_t number, line;     /* in the input; the line is 0 where there is none */
    uint64_t input_hash;
    uint64_t output_hash; /* of the rows delivered so far */
    char id[64];          /* cut short, for messages */
} ls_origin;

typedef struct ls_chunk {
    /* Filled by the source. */
    int64_t first_record;
    int count;
    const int64_t *offsets;    /* [count + 1], in tokens; NULL without a per-token input */
    const int64_t *starts;     /* [count] into the per-token inputs; NULL when `offsets` says that too */
    const void *const *inputs; /* by input of the plan; a per-record one starts at record 0 of the job */
    ls_origin *origins;        /* NULL unless the records come from a file */
    ls_workers *sorters;       /* may be NULL */
    ls_pool pool;
    void *memory;           /* freed with the chunk, */
    _Atomic(void *) *spare; /* or, unless this is NULL, left here for the source to use again */

    /* Kept by the queue. */
    int *order;      /* the records, with neighbours that share prefixes, and long ones early */
    int64_t *common; /* by place in that order: tokens shared with the record before; NULL unless sorted by prefix */
    int front, back; /* order[front, back) still waits */
    int undelivered;
} ls_chunk;

static inline int64_t ls_record_length(const ls_chunk *chunk, int record) {
    return chunk->offsets ? chunk->offsets[record + 1] - chunk->offsets[record] : 0;
}

static inline int64_t ls_record_start(const ls_chunk *chunk, int record) {
    return (chunk->starts ? chunk->starts : chunk->offsets)[record];
}

/* For a plan whose first input is its token ids. */
static inline const int32_t *ls_record_ids(const ls_chunk *chunk, int record) {
    return (const int32_t *)chunk->inputs[0] + ls_record_start(chunk, record);
}

loomstep_status ls_chunk_sort(ls_chunk *chunk, bool by_prefix, loomstep_error *err);
void ls_chunk_free(ls_chunk *chunk);

#endif
