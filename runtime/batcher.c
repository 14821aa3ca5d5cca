#include "runtime/batcher.h"

#include <string.h>

/* A fork is booked at most HORIZON windows ahead, which bounds a shared prefix. */
enum { HORIZON = 256, TRACKS_A_ROW = 4, NO_TRACK = -1 };

/* One record's stay in the batch. It starts from zeros, or later from the state of the track it forks from. */
typedef struct track {
    ls_row row;
    int64_t length;
    int delay; /* windows until it starts */
    int parent;
    int place; /* its row in the newest window */
} track;

struct ls_batcher {
    int rows, steps;
    ls_feed feed;
    ls_ticket misfit;
    track *tracks;
    int *free, *running, *booked, *sorted, free_count, running_count, booked_count;
    int *counts; /* [steps + 2], for sorting */
    /* While admitting: the rows promised for each coming window, and the furthest in which a fork starts. */
    int occupied[HORIZON + 1], last_start;
};

loomstep_status ls_batcher_create(int rows, int steps, ls_pool *pool, ls_batcher **out, loomstep_error *err) {
    LS_NEW(pool, *out, 1);
    ls_batcher *b = *out;
    b->rows = rows;
    b->steps = steps;
    LS_NEW(pool, b->tracks, TRACKS_A_ROW * rows);
    LS_NEW(pool, b->free, TRACKS_A_ROW * rows);
    LS_NEW(pool, b->booked, TRACKS_A_ROW * rows);
    LS_NEW(pool, b->running, rows);
    LS_NEW(pool, b->sorted, rows);
    LS_NEW(pool, b->counts, steps + 2);
    for (; b->free_count < TRACKS_A_ROW * rows; b->free_count++)
        b->free[b->free_count] = TRACKS_A_ROW * rows - 1 - b->free_count;
    return LOOMSTEP_OK;
}

void ls_batcher_start(ls_batcher *b, ls_feed feed) {
    b->feed = feed;
    b->misfit = (ls_ticket){0};
    while (b->running_count) b->free[b->free_count++] = b->running[--b->running_count];
    while (b->booked_count) b->free[b->free_count++] = b->booked[--b->booked_count];
}

static int end_window(const ls_batcher *b, const track *t) {
    return (int)LS_MIN(HORIZON, t->delay + LS_MAX(1, LS_CEIL_DIV(t->length - t->row.done, b->steps)));
}

static void count_occupied(ls_batcher *b) {
    memset(b->occupied, 0, sizeof b->occupied);
    b->last_start = 0;
    if (!b->feed.share_prefixes) {
        b->occupied[0] = b->running_count;
        return;
    }
    for (int i = 0; i < b->running_count + b->booked_count; i++) {
        const track *t = &b->tracks[i < b->running_count ? b->running[i] : b->booked[i - b->running_count]];
        b->occupied[t->delay]++;
        b->occupied[end_window(b, t)]--;
        b->last_start = LS_MAX(b->last_start, t->delay);
    }
    for (int window = 1; window < HORIZON; window++) b->occupied[window] += b->occupied[window - 1];
}

/* After the last start rows only end, so the windows up to it are the ones to check. */
static bool reserve(ls_batcher *b, const track *t) {
    int end = b->feed.share_prefixes ? end_window(b, t) : 1, last_start = LS_MAX(b->last_start, t->delay);
    for (int window = t->delay; window < end && window <= last_start; window++)
        if (b->occupied[window] == b->rows) return false;
    for (int window = t->delay; window < end; window++) b->occupied[window]++;
    b->last_start = last_start;
    return true;
}

/* Makes `next` a fork where it shares whole windows with the track admitted just before. True if the two are the
 * same record, so that one row serves both. */
static bool relate(ls_batcher *b, int previous, track *next) {
    const track *kin = &b->tracks[previous];
    ls_ticket ticket = next->row.ticket;
    bool before = ticket.position + 1 == kin->row.ticket.position,
         after = ticket.position == kin->row.ticket.position + kin->row.copies;
    if (kin->row.ticket.chunk != ticket.chunk || !(before || after)) return false;
    int64_t common = ticket.chunk->common[ticket.position + before];
    if (common == kin->length && common == next->length) return true;
    next->delay = (int)LS_MIN(LS_MIN(common, LS_MAX(next->length - 1, 0)) / b->steps, HORIZON - 1);
    next->row.done = (int64_t)next->delay * b->steps;
    if (!next->delay) return false;
    /* The parent is whichever of the kin's line computes the last shared window. */
    for (next->parent = previous; b->tracks[next->parent].delay >= next->delay;)
        next->parent = b->tracks[next->parent].parent;
    return false;
}

static void admit(ls_batcher *b) {
    ls_queue *queue = b->feed.queue;
    ls_ticket ticket;
    int64_t tokens = 0;
    count_occupied(b);
    pthread_mutex_lock(&queue->mutex);
    for (int previous = NO_TRACK; b->free_count && ls_queue_peek(queue, b->feed.replica, !b->running_count, &ticket);) {
        int record = ticket.chunk->order[ticket.position];
        track next = {.row = {.ticket = ticket, .copies = 1},
                      .length = ls_record_length(ticket.chunk, record),
                      .parent = NO_TRACK,
                      .place = b->feed.resumption ? b->feed.resumption->source[record] : -1};
        if (b->feed.share_prefixes && previous != NO_TRACK && relate(b, previous, &next)) {
            ls_row *twin = &b->tracks[previous].row;
            twin->ticket.position = LS_MIN(twin->ticket.position, ticket.position);
            twin->copies++;
            ls_queue_take(queue, b->feed.replica, ticket, 0);
            continue;
        }
        if (b->feed.token_limit && next.length > b->steps) {
            b->misfit = ticket;
            ls_queue_take(queue, b->feed.replica, ticket, 0); /* never delivered, so its chunk outlives the message */
        }
        if (b->misfit.chunk || (b->feed.token_limit && (tokens += next.length) > b->feed.token_limit)) break;
        if (!reserve(b, &next)) break;
        ls_queue_take(queue, b->feed.replica, ticket, next.length - next.row.done + 1);
        previous = b->free[--b->free_count];
        b->tracks[previous] = next;
        *(next.delay ? &b->booked[b->booked_count++] : &b->running[b->running_count++]) = previous;
    }
    pthread_mutex_unlock(&queue->mutex);
}

/* From 0, for a row that goes on past this window, up to steps + 1 for one with nothing left. */
static int shortfall(const ls_batcher *b, const track *t) {
    return b->steps + 1 - (int)LS_MIN(t->length - t->row.done, b->steps + 1);
}

/* A counting sort, longest first. Afterwards counts[k] is the number of rows with a shortfall of at most k. */
static void sort_running(ls_batcher *b) {
    memset(b->counts, 0, (size_t)(b->steps + 2) * sizeof *b->counts);
    for (int i = 0; i < b->running_count; i++) b->counts[shortfall(b, &b->tracks[b->running[i]])]++;
    for (int k = 0, before = 0; k < b->steps + 2; k++) {
        before += b->counts[k];
        b->counts[k] = before - b->counts[k];
    }
    for (int i = 0; i < b->running_count; i++)
        b->sorted[b->counts[shortfall(b, &b->tracks[b->running[i]])]++] = b->running[i];
    int *unsorted = b->running;
    b->running = b->sorted;
    b->sorted = unsorted;
}

static void describe(ls_batcher *b, ls_batch *batch, int32_t *memory) {
    const ls_resumption *resumption = b->feed.resumption;
    int rows = b->running_count, going_on = b->counts[0];
    ls_layout layout = ls_layout_at(memory, b->steps, rows);
    layout.offsets[0] = 0;
    for (int step = 0; step < b->steps; step++)
        layout.offsets[step + 1] = layout.offsets[step] + b->counts[b->steps - step];
    batch->window = (ls_window){rows, resumption && going_on ? 0 : rows - going_on, layout.offsets};
    for (int i = 0; i < rows; i++) {
        track *t = &b->tracks[b->running[i]];
        t->row.steps = (int)LS_MIN(t->length - t->row.done, b->steps);
        batch->rows[i] = t->row;
        int64_t seen = t->row.done + (resumption ? resumption->seen[ls_row_record(&t->row, 0)] : 0);
        layout.source[i] = t->place;
        layout.seen[i] = (int32_t)LS_MIN(seen, INT32_MAX - b->steps);
        if (resumption) resumption->final_row[ls_row_record(&t->row, 0)] = i;
        for (int step = 0; b->feed.token_limit && step < t->row.steps; step++)
            layout.mirror[layout.offsets[step] + i] = layout.offsets[t->row.steps - 1 - step] + i;
        t->place = i;
        t->row.done += t->row.steps;
    }
}

/* Retires the finished rows and starts the forks that are due. A retired track is not reused before the next
 * admission, so it can still be a parent here. */
static void turn_over(ls_batcher *b, int finished) {
    for (; finished; finished--) b->free[b->free_count++] = b->running[--b->running_count];
    int kept = 0;
    for (int i = 0; i < b->booked_count; i++) {
        track *t = &b->tracks[b->booked[i]];
        if (--t->delay == 0) t->place = b->tracks[t->parent].place;
        *(t->delay ? &b->booked[kept++] : &b->running[b->running_count++]) = b->booked[i];
    }
    b->booked_count = kept;
}

bool ls_batcher_next(ls_batcher *b, ls_batch *batch, int32_t *layout) {
    admit(b);
    if (!b->running_count || b->misfit.chunk) return false;
    sort_running(b);
    describe(b, batch, layout);
    turn_over(b, batch->window.finished);
    return true;
}

ls_ticket ls_batcher_misfit(const ls_batcher *b) {
    return b->misfit;
}
