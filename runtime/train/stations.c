#include "runtime/train/stations.h"

#include <sched.h>
#include <string.h>

#include "base/clock.h"
#include "ops/learn/algebra.h"

enum { MOST_STAGED_FLOATS = 1 << 22 };

static size_t carve(const ls_stations *stations, ls_station *station, int widest, char *base) {
    ls_carver carver = {base};
    station->scratch = ls_carve_scratch(&carver, widest, 0);
    station->staging = ls_carve(&carver, LS_F32, 1, (int)stations->staged_floats).data;
    station->squares = ls_carve(&carver, LS_F32, stations->engine->executor_count, widest);
    return carver.used;
}

loomstep_status ls_stations_open(ls_stations *stations, loomstep_engine *engine, int widest, size_t largest,
                                 loomstep_error *err) {
    const ls_machine *machine = engine->crew.machine;
    stations->engine = engine;
    stations->count = machine->topology.device_count;
    stations->staged_floats = LS_MIN(largest, MOST_STAGED_FLOATS);
    for (int d = 0; d < stations->count; d++) {
        ls_station *station = &stations->at[d];
        ls_device *device = machine->devices[station->index = d];
        if (!engine->crew.weights[d].data) continue;
        LS_TRY(device->ops->open_stream(device, true, NULL, &station->stream, err));
        LS_TRY(ls_memory_allocate(&station->memory, device, carve(stations, station, widest, NULL), false, err));
        carve(stations, station, widest, station->memory.data);
        if (!ls_station_is_gpu(station)) continue;
        LS_TRY(ls_memory_allocate(&station->relay, device, stations->staged_floats * sizeof(float), true, err));
    }
    return ls_workers_create(stations->count, &stations->workers, err);
}

void ls_stations_close(ls_stations *stations) {
    ls_workers_destroy(stations->workers);
    for (ls_station *station = stations->at; station < stations->at + stations->count; station++) {
        /* Releasing a GPU's resources waits for its work, which on a stalled one never ends. */
        if (!station->stream || (stations->engine->stalled && ls_station_is_gpu(station))) continue;
        ls_stream_close(station->stream);
        ls_memory_release(&station->memory);
        ls_memory_release(&station->relay);
    }
}

loomstep_status ls_station_settle(const ls_stations *stations, const ls_station *station, loomstep_error *err) {
    const double SPIN_SECONDS = 0.01, NAP_SECONDS = 2e-4;
    loomstep_engine *engine = stations->engine;
    if (!ls_station_is_gpu(station)) return LOOMSTEP_OK;
    for (ls_stopwatch waited = ls_stopwatch_start(); ls_stopwatch_read(&waited) < engine->stall_seconds;) {
        bool idle;
        LS_TRY(station->stream->device->ops->is_idle(station->stream, &idle, err));
        if (idle) return LOOMSTEP_OK;
        if (atomic_load(&engine->crew.rounds_started.closed) || atomic_load(&stations->failed))
            return ls_fail(err, LOOMSTEP_CANCELLED, "cancelled");
        if (waited.seconds < SPIN_SECONDS)
            sched_yield();
        else
            ls_sleep(NAP_SECONDS);
    }
    engine->stalled = true;
    return ls_fail(err, LOOMSTEP_DEVICE_ERROR, "it has made no progress for %g s", engine->stall_seconds);
}

loomstep_status ls_station_copy(const ls_stations *stations, const ls_station *station, ls_transfer transfer,
                                loomstep_error *err) {
    LS_TRY(station->stream->device->ops->copy(station->stream, &transfer, err));
    return ls_station_settle(stations, station, err);
}

typedef struct shift {
    ls_stations *stations;
    ls_station_work *work;
    void *context;
} shift;

static void work_shift(void *context, int64_t first, int64_t end, int member) {
    (void)member;
    const shift *s = context;
    for (ls_station *station = s->stations->at + first; station < s->stations->at + end; station++) {
        loomstep_error *err = &station->error;
        if (station->stream) err->status = s->work(station, s->context, err);
        if (station->stream && err->status == LOOMSTEP_OK) err->status = ls_station_settle(s->stations, station, err);
        if (err->status != LOOMSTEP_OK) atomic_store(&s->stations->failed, true);
    }
}

loomstep_status ls_stations_do(ls_stations *stations, ls_station_work *work, void *context, loomstep_error *err) {
    enum { ALWAYS_WORTH_A_THREAD = 1000000 };
    ls_workers_for(stations->workers, stations->count, ALWAYS_WORTH_A_THREAD, work_shift,
                   &(shift){stations, work, context});
    const ls_station *worst = NULL;
    for (const ls_station *station = stations->at; station < stations->at + stations->count; station++)
        if (station->error.status && (!worst || worst->error.status == LOOMSTEP_CANCELLED)) worst = station;
    return worst ? ls_fail(err, worst->error.status, "%s failed at the update of the weights: %s",
                           worst->stream->device->info.name, worst->error.message)
                 : LOOMSTEP_OK;
}

typedef struct launch {
    ls_station_kernels *kernels;
    void *context;
    ls_station *station;
} launch;

static loomstep_status run_kernels(const ls_backend *backend, void *context, loomstep_error *err) {
    const launch *l = context;
    return l->kernels(backend, l->station, l->context, err);
}

loomstep_status ls_station_launch(ls_station *station, ls_station_kernels *kernels, void *context,
                                  loomstep_error *err) {
    return station->stream->device->ops->launch(station->stream, run_kernels, &(launch){kernels, context, station},
                                                err);
}

static loomstep_status launch_here(ls_station *station, void *context, loomstep_error *err) {
    const launch *l = context;
    return ls_station_launch(station, l->kernels, l->context, err);
}

loomstep_status ls_stations_compute(ls_stations *stations, ls_station_kernels *kernels, void *context,
                                    loomstep_error *err) {
    return ls_stations_do(stations, launch_here, &(launch){kernels, context}, err);
}

loomstep_status ls_station_fetch(const ls_stations *stations, ls_station *station, float *to, const ls_station *other,
                                 const float *from, size_t count, loomstep_error *err) {
    ls_device *here = station->stream->device, *there = other->stream->device;
    ls_transfer whole = {to, from, here, there, count * sizeof *to};
    if (!count) return LOOMSTEP_OK;
    if (!ls_station_is_gpu(station) && ls_station_is_gpu(other)) return ls_station_copy(stations, other, whole, err);
    if (station == other || stations->engine->crew.machine->topology.links[other->index][station->index].direct)
        return here->ops->copy(station->stream, &whole, err);
    for (size_t done = 0; done < count; done += stations->staged_floats) {
        size_t bytes = LS_MIN(count - done, stations->staged_floats) * sizeof *to;
        LS_TRY(
            ls_station_copy(stations, other, (ls_transfer){station->relay.data, from + done, NULL, there, bytes}, err));
        LS_TRY(
            ls_station_copy(stations, station, (ls_transfer){to + done, station->relay.data, here, NULL, bytes}, err));
    }
    return LOOMSTEP_OK;
}

loomstep_status ls_station_download(const ls_station *station, ls_matrix from, ls_pool *pool, float **out,
                                    loomstep_error *err) {
    LS_NEW(pool, *out, ls_floats_in(from));
    ls_transfer transfer = {*out, from.data, NULL, station->stream->device, ls_floats_in(from) * sizeof **out};
    LS_TRY(ls_copy_now(station->stream, transfer, err));
    for (size_t row = 1; row < (size_t)from.rows; row++)
        memmove(*out + row * from.width, *out + row * from.pitch, (size_t)from.width * sizeof **out);
    return LOOMSTEP_OK;
}

static loomstep_status upload(const ls_backend *backend, ls_station *station, void *context, loomstep_error *err) {
    (void)station;
    const ls_matrix *pair = context;
    return backend->upload(backend, ls_with_padding(pair[0]), pair[1], err);
}

loomstep_status ls_station_upload(ls_station *station, ls_matrix to, const float *from, loomstep_error *err) {
    return ls_station_launch(station, upload, (ls_matrix[]){to, ls_host_matrix(from, to.rows, to.width)}, err);
}
