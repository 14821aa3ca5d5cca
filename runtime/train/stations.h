/* What works on the weights between windows: a stream and a thread for each device that holds some. */
#ifndef LS_RUNTIME_TRAIN_STATIONS_H
#define LS_RUNTIME_TRAIN_STATIONS_H

#include "runtime/handles.h"

typedef struct ls_station {
    int index;               /* of its device */
    ls_stream *stream;       /* NULL for a device without weights */
    ls_memory memory, relay; /* the second is the host's, beside a GPU, and as large as `staging` */
    float *scratch, *staging;
    ls_matrix squares; /* a row a replica */
    loomstep_error error;
} ls_station;

typedef struct ls_stations {
    loomstep_engine *engine;
    ls_workers *workers;
    atomic_bool failed; /* the others may be waiting for it in NCCL */
    int count;
    size_t staged_floats;
    ls_station at[LS_MAX_DEVICES];
} ls_stations;

typedef loomstep_status ls_station_work(ls_station *station, void *context, loomstep_error *err);
typedef loomstep_status ls_station_kernels(const ls_backend *backend, ls_station *station, void *context,
                                           loomstep_error *err);

/* `stations` starts zeroed. Close it whatever the outcome. */
loomstep_status ls_stations_open(ls_stations *stations, loomstep_engine *engine, int widest, size_t largest,
                                 loomstep_error *err);
void ls_stations_close(ls_stations *stations);

/* Each has every station do its part at the same time, and returns when the devices are done. */
loomstep_status ls_stations_do(ls_stations *stations, ls_station_work *work, void *context, loomstep_error *err);
loomstep_status ls_stations_compute(ls_stations *stations, ls_station_kernels *kernels, void *context,
                                    loomstep_error *err);

loomstep_status ls_station_launch(ls_station *station, ls_station_kernels *kernels, void *context, loomstep_error *err);
/* Waits for its stream, but no longer than the engine lets a device stall. */
loomstep_status ls_station_settle(const ls_stations *stations, const ls_station *station, loomstep_error *err);
/* Copies on its stream, and settles that. */
loomstep_status ls_station_copy(const ls_stations *stations, const ls_station *station, ls_transfer transfer,
                                loomstep_error *err);
/* Copies from another station's memory, by a route that was found sound. Later work of `station` sees the result. */
loomstep_status ls_station_fetch(const ls_stations *stations, ls_station *station, float *to, const ls_station *other,
                                 const float *from, size_t count, loomstep_error *err);
/* Into *out, without the padding. */
loomstep_status ls_station_download(const ls_station *station, ls_matrix from, ls_pool *pool, float **out,
                                    loomstep_error *err);
loomstep_status ls_station_upload(ls_station *station, ls_matrix to, const float *from, loomstep_error *err);

static inline bool ls_station_is_gpu(const ls_station *station) {
    return station->stream->device->info.id.kind == LS_CUDA;
}

static inline size_t ls_floats_in(ls_matrix matrix) {
    return (size_t)matrix.rows * matrix.pitch;
}

#endif
