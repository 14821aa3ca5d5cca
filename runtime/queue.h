/* The one queue of records from which every replica feeds. It holds a bounded number of chunks. */
#ifndef LS_RUNTIME_QUEUE_H
#define LS_RUNTIME_QUEUE_H

#include <pthread.h>

#include "placer/topology.h"
#include "runtime/chunk.h"

/* A chunk lives until its last record is delivered, so very long records can keep several alive. */
enum { LS_MOST_CHUNKS = 8 };

/* Work is counted in tokens, plus one for each record. */
typedef struct ls_queue {
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    int chunk_count;
    ls_chunk *chunks[LS_MOST_CHUNKS]; /* oldest first */
    bool closed, abandoned;
    int total_rows;
    double shares[LS_MAX_DEVICES]; /* of the predicted rate */
    int64_t waiting, all_held, held[LS_MAX_DEVICES];
    int64_t longest; /* of the records read, in tokens */
    int64_t read_work, finished_records, finished_tokens;
} ls_queue;

typedef struct ls_ticket {
    ls_chunk *chunk;
    int position; /* in its order */
} ls_ticket;

/* `rates` is by replica; one with a rate of 0 is given nothing. */
void ls_queue_init(ls_queue *queue, const double *rates, int replica_count, int total_rows);
void ls_queue_destroy(ls_queue *queue);
/* Takes the chunk, which may be empty. Then, unless it was the last, waits for room; false if no more are wanted. */
bool ls_queue_push(ls_queue *queue, ls_chunk *chunk, bool last);
void ls_queue_abandon(ls_queue *queue);

/* The rest are called with the mutex held. */
bool ls_queue_has_room(const ls_queue *queue);
/* False when the replica should take nothing now. With `wait`, that means never again. */
bool ls_queue_peek(ls_queue *queue, int replica, bool wait, ls_ticket *ticket);
/* `work` is what the replica will compute of it. */
void ls_queue_take(ls_queue *queue, int replica, ls_ticket ticket, int64_t work);
/* Reports `work` done, and `count` records from `ticket` on delivered. */
void ls_queue_finish(ls_queue *queue, int replica, int64_t work, ls_ticket ticket, int count);

#endif
