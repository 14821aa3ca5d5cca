/* Describes records by where they leave a common trunk, so that most pairs compare without their tokens being read. */
#ifndef LS_RUNTIME_TRUNK_H
#define LS_RUNTIME_TRUNK_H

#include "runtime/chunk.h"

enum { LS_TRUNK_TOKENS = 4096 }; /* twice this must fit in 16 bits */

/* What three records mostly agree on. In a library of mutants, that is their wild type. */
typedef struct ls_trunk {
    int length;
    int32_t ids[LS_TRUNK_TOKENS];
} ls_trunk;

/* The first two places at which a record leaves the trunk, and its tokens there. Unequal ones compare as their records
 * would in a dictionary. */
typedef struct ls_branches {
    uint32_t first, second;
} ls_branches;

void ls_find_trunk(const ls_chunk *chunk, ls_trunk *trunk);
ls_branches ls_find_branches(const ls_trunk *trunk, const int32_t *ids, int64_t length);
/* How many tokens records `a` and `b` start with in common. `branches` is by record. */
int64_t ls_common_prefix(const ls_chunk *chunk, const ls_branches *branches, int a, int b);

#endif
