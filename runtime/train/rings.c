#include "runtime/train/rings.h"

#include "base/clock.h"

static uint64_t devices_of(const ls_copy *copies, int count) {
    uint64_t devices = 0;
    for (int i = 0; i < count; i++) devices |= (uint64_t)1 << copies[i].holder->device;
    return __builtin_popcountll(devices) == count ? devices : 0;
}

ls_ring *ls_ring_of(const ls_rings *rings, const ls_copy *copies, int count) {
    uint64_t devices = devices_of(copies, count);
    for (int i = 0; devices && i < rings->count; i++)
        if (rings->local[i].devices == devices) return &rings->local[i];
    return NULL;
}

/* NCCL takes whole GPUs, and trusts peer access that the start-up check may have found to corrupt data. */
static bool suits_nccl(const ls_stations *stations, uint64_t devices) {
    const ls_topology *topology = &stations->engine->crew.machine->topology;
    for (int a = 0; a < stations->count; a++) {
        if (!(devices >> a & 1)) continue;
        if (!ls_station_is_gpu(&stations->at[a]) || stations->at[a].stream->device->sliced) return false;
        for (int b = 0; b < stations->count; b++)
            if (b != a && devices >> b & 1 && !topology->links[a][b].direct) return false;
    }
    return devices != 0 && !stations->engine->plan->copy_through_host;
}

typedef struct forming {
    ls_ring *ring;
    const ls_stations *stations;
    ls_nccl_id id;
    int first_rank, size;
    atomic_bool failed; /* which is no error: the runtime's own copies then serve */
} forming;

static bool is_member(const forming *f, const ls_station *station) {
    return f->ring->devices >> station->index & 1;
}

typedef struct patience {
    const forming *forming;
    ls_stopwatch waited;
} patience;

static bool others_may_yet_join(void *context) {
    patience *p = context;
    const loomstep_engine *engine = p->forming->stations->engine;
    return !p->forming->failed && !engine->crew.abandoned && ls_stopwatch_read(&p->waited) < engine->stall_seconds;
}

static loomstep_status join(ls_station *station, void *context, loomstep_error *err) {
    (void)err;
    forming *f = context;
    if (!is_member(f, station)) return LOOMSTEP_OK;
    int before = __builtin_popcountll(f->ring->devices & (((uint64_t)1 << station->index) - 1));
    ls_nccl_seat seat = {f->id, f->first_rank + before, f->size, station->stream->device->card};
    ls_nccl_member *member =
        ls_nccl_join(f->ring->nccl, seat, others_may_yet_join, &(patience){f, ls_stopwatch_start()});
    if (!(f->ring->members[station->index] = member)) f->failed = true;
    return LOOMSTEP_OK;
}

/* Small whole numbers, whose sums are exact in any order. */
static float pattern_at(size_t index) {
    return (float)(index % 251) + 1;
}

/* NCCL chooses its own routes, also to other processes' GPUs, which the start-up check never saw. */
static loomstep_status add_pattern(ls_station *station, void *context, loomstep_error *err) {
    forming *f = context;
    if (!is_member(f, station)) return LOOMSTEP_OK;
    const ls_device *device = station->stream->device;
    float *values = (float *)station->relay.data;
    size_t count = f->stations->staged_floats, bytes = count * sizeof *values;
    for (size_t i = 0; i < count; i++) values[i] = pattern_at(i);
    LS_TRY(ls_station_copy(f->stations, station, (ls_transfer){station->staging, values, device, NULL, bytes}, err));
    LS_TRY(ls_ring_add(f->ring, station, station->staging, count, err));
    LS_TRY(ls_station_copy(f->stations, station, (ls_transfer){values, station->staging, NULL, device, bytes}, err));
    for (size_t i = 0; i < count; i++)
        if (values[i] != (float)f->size * pattern_at(i)) f->failed = true;
    return LOOMSTEP_OK;
}

static loomstep_status form_local(ls_ring *ring, ls_stations *stations, loomstep_error *err) {
    forming f = {ring, stations, .size = __builtin_popcountll(ring->devices)};
    f.failed = ls_nccl_new_id(ring->nccl, &f.id, NULL) != LOOMSTEP_OK;
    if (!f.failed) LS_TRY(ls_stations_do(stations, join, &f, err));
    if (!f.failed) LS_TRY(ls_stations_do(stations, add_pattern, &f, err));
    if (f.failed) ring->devices = 0;
    return LOOMSTEP_OK;
}

typedef struct offer {
    int32_t able;
    ls_nccl_id id;
} offer;

static loomstep_status poll_ranks(const loomstep_group *group, offer *mine, offer *all, loomstep_error *err) {
    LS_TRY(ls_group_gather(group, mine, all, sizeof *mine, err));
    for (int rank = 0; rank < group->size; rank++) mine->able = mine->able && all[rank].able;
    return LOOMSTEP_OK;
}

static loomstep_status form_across(ls_rings *rings, ls_stations *stations, ls_pool *pool, loomstep_error *err) {
    const loomstep_group *group = &stations->engine->plan->group;
    ls_ring *ring = &rings->across;
    offer mine = {0}, *all;
    LS_NEW(pool, all, group->size);
    ring->devices = (uint64_t)1 << rings->gateway->index;
    mine.able = suits_nccl(stations, ring->devices) && (ring->nccl = ls_nccl_load(pool)) &&
                (group->rank > 0 || ls_nccl_new_id(ring->nccl, &mine.id, NULL) == LOOMSTEP_OK);
    LS_TRY(poll_ranks(group, &mine, all, err));
    forming f = {ring, stations, all[0].id, group->rank, group->size};
    ls_station_work *const stages[] = {join, add_pattern};
    for (int i = 0; mine.able && i < LS_COUNT(stages); i++) {
        LS_TRY(ls_stations_do(stations, stages[i], &f, err));
        mine.able = !f.failed;
        LS_TRY(poll_ranks(group, &mine, all, err));
    }
    if (!mine.able) ring->devices = 0;
    return LOOMSTEP_OK;
}

loomstep_status ls_rings_open(ls_rings *rings, ls_stations *stations, const ls_parameters *parameters, ls_pool *pool,
                              loomstep_error *err) {
    bool trying = true;
    LS_NEW(pool, rings->local, parameters->count);
    for (const ls_parameter *p = parameters->at; trying && p < parameters->at + parameters->count; p++) {
        ls_ring ring = {.devices = devices_of(p->copies, p->count)};
        if (p->count < 2 || !suits_nccl(stations, ring.devices) || ls_ring_of(rings, p->copies, p->count)) continue;
        if (!(ring.nccl = ls_nccl_load(pool))) break;
        rings->local[rings->count] = ring;
        LS_TRY(form_local(&rings->local[rings->count++], stations, err));
        trying = rings->local[rings->count - 1].devices != 0;
    }
    rings->gateway = &stations->at[parameters->at[0].copies[0].holder->device];
    return stations->engine->plan->group.size > 1 ? form_across(rings, stations, pool, err) : LOOMSTEP_OK;
}

static loomstep_status leave(const ls_backend *backend, ls_station *station, void *context, loomstep_error *err) {
    (void)backend, (void)err;
    const ls_ring *ring = context;
    ls_nccl_leave(ring->nccl, ring->members[station->index]);
    return LOOMSTEP_OK;
}

void ls_rings_close(ls_rings *rings, ls_stations *stations) {
    for (int i = 0; i <= rings->count; i++) {
        ls_ring *ring = i < rings->count ? &rings->local[i] : &rings->across;
        for (int d = 0; d < stations->count; d++)
            if (ring->members[d]) ls_station_launch(&stations->at[d], leave, ring, NULL);
    }
}

typedef struct addition {
    const ls_ring *ring;
    float *values;
    size_t count;
} addition;

static loomstep_status add(const ls_backend *backend, ls_station *station, void *context, loomstep_error *err) {
    const addition *a = context;
    return ls_nccl_add(a->ring->nccl, a->ring->members[station->index], backend, a->values, a->count, err);
}

loomstep_status ls_ring_add(const ls_ring *ring, ls_station *station, float *values, size_t count,
                            loomstep_error *err) {
    return ls_station_launch(station, add, &(addition){ring, values, count}, err);
}
