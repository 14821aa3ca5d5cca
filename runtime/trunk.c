#include "runtime/trunk.h"

#include <string.h>

#include "base/numbers.h"

/* A branch is a rank above a token. Ranks rise with the place for tokens below the trunk's, and then fall for those
 * above it. */
enum { TOKEN_BITS = 16, NO_TOKEN = 0, ANY_LARGE_TOKEN = UINT16_MAX };

static int64_t common_start(const int32_t *x, const int32_t *y, int64_t most) {
    enum { STRIDE = 16 };
    int64_t same = 0;
    while (same + STRIDE <= most && memcmp(x + same, y + same, STRIDE * sizeof *x) == 0) same += STRIDE;
    while (same < most && x[same] == y[same]) same++;
    return same;
}

void ls_find_trunk(const ls_chunk *chunk, ls_trunk *trunk) {
    const int a = 0, b = chunk->count / 2, c = chunk->count - 1;
    trunk->length = (int)LS_MIN(LS_MIN(ls_record_length(chunk, a), ls_record_length(chunk, b)),
                                LS_MIN(ls_record_length(chunk, c), LS_TRUNK_TOKENS));
    for (int i = 0; i < trunk->length; i++)
        trunk->ids[i] = ls_record_ids(chunk, ls_record_ids(chunk, a)[i] == ls_record_ids(chunk, b)[i] ? a : c)[i];
}

static uint32_t find_branch(const ls_trunk *trunk, const int32_t *ids, int64_t length, int64_t place) {
    int64_t end = LS_MIN(length, trunk->length);
    if (place < end) place += common_start(ids + place, trunk->ids + place, end - place);
    if (place == trunk->length) return (uint32_t)LS_TRUNK_TOKENS << TOKEN_BITS | NO_TOKEN;
    if (place == length) return (uint32_t)place << TOKEN_BITS | NO_TOKEN;
    uint32_t token = (uint32_t)LS_MIN(ids[place], ANY_LARGE_TOKEN - 1) + 1;
    return (uint32_t)(ids[place] < trunk->ids[place] ? place : 2 * LS_TRUNK_TOKENS - place) << TOKEN_BITS | token;
}

static int64_t place_of(uint32_t branch) {
    int64_t rank = branch >> TOKEN_BITS;
    return LS_MIN(rank, 2 * LS_TRUNK_TOKENS - rank);
}

ls_branches ls_find_branches(const ls_trunk *trunk, const int32_t *ids, int64_t length) {
    uint32_t first = find_branch(trunk, ids, length, 0);
    uint16_t token = (uint16_t)first;
    bool goes_on = token != NO_TOKEN && token != ANY_LARGE_TOKEN;
    return (ls_branches){first, goes_on ? find_branch(trunk, ids, length, place_of(first) + 1) : 0};
}

int64_t ls_common_prefix(const ls_chunk *chunk, const ls_branches *branches, int a, int b) {
    const ls_branches x = branches[a], y = branches[b];
    if (x.first != y.first) return LS_MIN(place_of(x.first), place_of(y.first));
    if (x.second != y.second) return LS_MIN(place_of(x.second), place_of(y.second));
    int64_t most = LS_MIN(ls_record_length(chunk, a), ls_record_length(chunk, b));
    return most ? common_start(ls_record_ids(chunk, a), ls_record_ids(chunk, b), most) : 0;
}
