/* Every kind of device behind one table: memory, streams, events and copies.
 *
 * Each stream is driven by a thread of its own. On a CPU that thread does the work, so a call returns when it is
 * done and no events are needed. On a GPU a call only enqueues. Any thread may make any call: none depends on, or
 * changes, the thread's current device. */
#ifndef LS_RUNTIME_DEVICE_H
#define LS_RUNTIME_DEVICE_H

#include <stdatomic.h>

#include "ops/kernel.h"
#include "placer/topology.h"

typedef struct ls_device {
    const struct ls_device_ops *ops;
    int card; /* slices of one GPU have the same */
    bool sliced;
    ls_device_info info;
} ls_device;

typedef struct ls_stream {
    ls_device *device;
    ls_backend backend; /* only if it computes */
} ls_stream;

typedef struct ls_event ls_event;

typedef struct ls_transfer {
    void *to;
    const void *from;
    const ls_device *to_device, *from_device; /* NULL for the host */
    size_t bytes;
} ls_transfer;

typedef loomstep_status ls_stream_work(const ls_backend *backend, void *context, loomstep_error *err);

typedef struct ls_device_ops {
    void (*close)(ls_device *device);
    /* Aligned to 1024 bytes, and not cleared. `pinned` asks a GPU for host memory that every GPU can copy quickly. */
    loomstep_status (*allocate)(ls_device *device, size_t bytes, bool pinned, void **out, loomstep_error *err);
    void (*release)(ls_device *device, void *memory, bool pinned);
    /* Long work may stop early once *abandon is set. */
    loomstep_status (*open_stream)(ls_device *device, bool computes, const atomic_bool *abandon, ls_stream **out,
                                   loomstep_error *err);
    void (*close_stream)(ls_stream *stream);
    loomstep_status (*launch)(ls_stream *stream, ls_stream_work *work, void *context, loomstep_error *err);
    loomstep_status (*copy)(ls_stream *stream, const ls_transfer *transfer, loomstep_error *err);
    loomstep_status (*synchronize)(ls_stream *stream, loomstep_error *err);

    /* The rest is NULL for a CPU. */
    bool (*connect)(ls_device *device, const ls_device *peer); /* turns on direct copies, if the pair claims them */
    loomstep_status (*create_event)(ls_device *device, bool timed, ls_event **out, loomstep_error *err);
    void (*destroy_event)(ls_device *device, ls_event *event);
    loomstep_status (*record)(ls_stream *stream, ls_event *event, loomstep_error *err); /* an event of its own device */
    loomstep_status (*wait)(ls_stream *stream, ls_event *event, loomstep_error *err);   /* any GPU's, once recorded */
    loomstep_status (*query)(ls_device *device, ls_event *event, bool *done, loomstep_error *err);
    loomstep_status (*is_idle)(ls_stream *stream, bool *idle, loomstep_error *err);
    loomstep_status (*elapsed)(ls_device *device, ls_event *from, ls_event *to, double *seconds, loomstep_error *err);
    /* For the embedding program's memory. The first gives LS_HOST for what the host can read. The second copies to or
     * from the host after that program's work on the default stream, and waits. */
    int (*card_of)(const ls_device *device, const void *memory);
    loomstep_status (*copy_for_caller)(const ls_device *device, const ls_transfer *transfer, loomstep_error *err);
} ls_device_ops;

/* One of `siblings` CPU devices, which divide the cores and the memory among them. */
loomstep_status ls_cpu_open(int siblings, ls_device **out, loomstep_error *err);

/* How many GPUs there are; when none, `why` says so. */
int ls_cuda_count(loomstep_error *why);
/* Opens a GPU whole, or with `slices` cuts it into that many devices. LOOMSTEP_BAD_INPUT if it is of no use. */
loomstep_status ls_cuda_open(int card, int slices, ls_device **out, loomstep_error *err);

/* Memory that remembers how to be released. A zeroed one holds nothing. */
typedef struct ls_memory {
    ls_device *owner;
    char *data;
    bool pinned;
} ls_memory;

loomstep_status ls_memory_allocate(ls_memory *memory, ls_device *owner, size_t bytes, bool pinned, loomstep_error *err);
void ls_memory_release(ls_memory *memory);

/* Copies, and waits for that. */
loomstep_status ls_copy_now(ls_stream *stream, ls_transfer transfer, loomstep_error *err);
/* Packs a piece's weights through a stream that computes. */
loomstep_status ls_pack_now(ls_stream *stream, const ls_piece *piece, const ls_folded *folded, void *packed,
                            loomstep_error *err);
/* Fills in call->backend and runs the piece's kernel. */
loomstep_status ls_launch(ls_stream *stream, ls_call *call, loomstep_error *err);

static inline void ls_stream_close(ls_stream *stream) {
    if (stream) stream->device->ops->close_stream(stream);
}

#endif
