#include "runtime/queue.h"

#include <string.h>

#include "base/numbers.h"

enum { AMPLE_STEPS = 8192, SLOW_REPLICA_RATIO = 4 };

void ls_queue_init(ls_queue *queue, const double *rates, int replica_count, int total_rows) {
    *queue = (ls_queue){.total_rows = total_rows};
    pthread_mutex_init(&queue->mutex, NULL);
    pthread_cond_init(&queue->changed, NULL);
    double total = 0;
    for (int i = 0; i < replica_count; i++) total += rates[i];
    for (int i = 0; i < replica_count; i++) queue->shares[i] = rates[i] / total;
}

void ls_queue_destroy(ls_queue *queue) {
    for (int i = 0; i < queue->chunk_count; i++) ls_chunk_free(queue->chunks[i]);
    pthread_mutex_destroy(&queue->mutex);
    pthread_cond_destroy(&queue->changed);
}

/* A chunk waits behind the one in use. So does a second, where a record as long as those seen so far would otherwise
 * come into sight too late to end with the rest. */
bool ls_queue_has_room(const ls_queue *queue) {
    int waiting = 0;
    for (int i = 0; i < queue->chunk_count; i++) waiting += queue->chunks[i]->front < queue->chunks[i]->back;
    bool sees_enough = queue->waiting / queue->total_rows >= LS_MIN(2 * queue->longest, AMPLE_STEPS);
    return waiting <= (sees_enough ? 1 : 2) && queue->chunk_count < LS_MOST_CHUNKS;
}

bool ls_queue_push(ls_queue *queue, ls_chunk *chunk, bool last) {
    int64_t tokens = chunk->offsets ? chunk->offsets[chunk->count] - chunk->offsets[0] : 0, longest = 0;
    for (int i = 0; i < chunk->count; i++) longest = LS_MAX(longest, ls_record_length(chunk, i));
    pthread_mutex_lock(&queue->mutex);
    queue->longest = LS_MAX(queue->longest, longest);
    queue->waiting += tokens + chunk->count;
    queue->read_work += tokens + chunk->count;
    queue->closed = last;
    if (chunk->count)
        queue->chunks[queue->chunk_count++] = chunk;
    else
        ls_chunk_free(chunk);
    pthread_cond_broadcast(&queue->changed);
    while (!last && !queue->abandoned && !ls_queue_has_room(queue)) pthread_cond_wait(&queue->changed, &queue->mutex);
    bool wanted = !last && !queue->abandoned;
    pthread_mutex_unlock(&queue->mutex);
    return wanted;
}

void ls_queue_abandon(ls_queue *queue) {
    pthread_mutex_lock(&queue->mutex);
    queue->abandoned = true;
    pthread_cond_broadcast(&queue->changed);
    pthread_mutex_unlock(&queue->mutex);
}

static int64_t front_length(const ls_chunk *chunk) {
    return ls_record_length(chunk, chunk->order[chunk->front]);
}

/* The oldest chunk, unless a newer one starts with a record so long that it would outlast all the work in sight. */
static ls_chunk *choose_chunk(const ls_queue *queue) {
    int64_t steps_in_sight = (queue->waiting + queue->all_held) / queue->total_rows;
    ls_chunk *chosen = NULL;
    for (int i = 0; i < queue->chunk_count; i++) {
        ls_chunk *chunk = queue->chunks[i];
        if (chunk->front == chunk->back) continue;
        if (!chosen || 2 * front_length(chunk) > LS_MAX(steps_in_sight, 3 * front_length(chosen))) chosen = chunk;
    }
    return chosen;
}

bool ls_queue_peek(ls_queue *queue, int replica, bool wait, ls_ticket *ticket) {
    double share = queue->shares[replica];
    if (share == 0) return false;
    while (wait && !queue->waiting && !queue->closed && !queue->abandoned)
        pthread_cond_wait(&queue->changed, &queue->mutex);
    if (!queue->waiting || queue->abandoned) return false;
    /* Once the end is in sight, nobody holds more than their share of what is left, so that all finish together. */
    if (!wait && queue->closed && (double)queue->held[replica] > share * (double)(queue->waiting + queue->all_held))
        return false;
    ls_chunk *chunk = choose_chunk(queue);
    if (!chunk) return false;
    /* Replicas come fastest first. A much slower one takes the short records, which it can finish in time. */
    *ticket = (ls_ticket){chunk, SLOW_REPLICA_RATIO * share < queue->shares[0] ? chunk->back - 1 : chunk->front};
    return true;
}

void ls_queue_take(ls_queue *queue, int replica, ls_ticket ticket, int64_t work) {
    ls_chunk *chunk = ticket.chunk;
    queue->waiting -= ls_record_length(chunk, chunk->order[ticket.position]) + 1;
    queue->held[replica] += work;
    queue->all_held += work;
    if (ticket.position == chunk->front)
        chunk->front++;
    else
        chunk->back--;
    if (chunk->front == chunk->back) pthread_cond_broadcast(&queue->changed);
}

void ls_queue_finish(ls_queue *queue, int replica, int64_t work, ls_ticket ticket, int count) {
    queue->held[replica] -= work;
    queue->all_held -= work;
    queue->finished_records += count;
    for (int i = 0; i < count; i++)
        queue->finished_tokens += ls_record_length(ticket.chunk, ticket.chunk->order[ticket.position + i]);
    if (!count || (ticket.chunk->undelivered -= count)) return;
    int at = 0;
    while (queue->chunks[at] != ticket.chunk) at++;
    memmove(&queue->chunks[at], &queue->chunks[at + 1], (size_t)(--queue->chunk_count - at) * sizeof queue->chunks[0]);
    ls_chunk_free(ticket.chunk);
    pthread_cond_broadcast(&queue->changed);
}
