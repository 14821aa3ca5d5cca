/* Without NCCL each copy adds up one part of the tensor and then fetches the other parts, so no device carries more
 * than twice the tensor, however many there are. */
#include "runtime/train/exchange.h"

typedef struct sum {
    ls_stations *stations;
    const ls_ring *ring;
    const ls_copy *copies;
    int count;
    size_t floats;
} sum;

static ls_station *station_of(const sum *s, int copy) {
    return &s->stations->at[s->copies[copy].holder->device];
}

static float *gradient_of(const sum *s, int copy) {
    return s->copies[copy].as[LS_GRADIENT].data;
}

static size_t part_start(const sum *s, int part) {
    return s->floats / LS_PITCH_MULTIPLE * (size_t)part / (size_t)s->count * LS_PITCH_MULTIPLE;
}

static loomstep_status add_staged(const ls_backend *backend, ls_station *station, void *context, loomstep_error *err) {
    ls_matrix to = *(const ls_matrix *)context;
    return ls_blend(backend, to, 1, ls_host_matrix(station->staging, to.rows, to.width), 1, err);
}

static loomstep_status add_to_part(const sum *s, int mine, int other, loomstep_error *err) {
    ls_station *station = station_of(s, mine);
    for (size_t at = part_start(s, mine), end = part_start(s, mine + 1); at < end; at += s->stations->staged_floats) {
        size_t count = LS_MIN(end - at, s->stations->staged_floats);
        ls_matrix to = ls_host_matrix(gradient_of(s, mine) + at, (int)(count / LS_PITCH_MULTIPLE), LS_PITCH_MULTIPLE);
        LS_TRY(ls_station_fetch(s->stations, station, station->staging, station_of(s, other),
                                gradient_of(s, other) + at, count, err));
        LS_TRY(ls_station_launch(station, add_staged, &to, err));
    }
    return LOOMSTEP_OK;
}

static loomstep_status fetch_range(const sum *s, int mine, int other, size_t start, size_t end, loomstep_error *err) {
    return ls_station_fetch(s->stations, station_of(s, mine), gradient_of(s, mine) + start, station_of(s, other),
                            gradient_of(s, other) + start, end - start, err);
}

static loomstep_status fetch_part(const sum *s, int mine, int other, loomstep_error *err) {
    return fetch_range(s, mine, other, part_start(s, other), part_start(s, other + 1), err);
}

static loomstep_status fetch_first_copy(const sum *s, int mine, int other, loomstep_error *err) {
    return other == 0 ? fetch_range(s, mine, other, 0, s->floats, err) : LOOMSTEP_OK;
}

typedef struct pairing {
    const sum *sum;
    loomstep_status (*meet)(const sum *s, int mine, int other, loomstep_error *err);
} pairing;

/* Each starts with its neighbour, so that they do not all queue at one link. */
static loomstep_status meet_others(ls_station *station, void *context, loomstep_error *err) {
    const pairing *p = context;
    for (int mine = 0; mine < p->sum->count; mine++)
        for (int i = 1; station_of(p->sum, mine) == station && i < p->sum->count; i++)
            LS_TRY(p->meet(p->sum, mine, (mine + i) % p->sum->count, err));
    return LOOMSTEP_OK;
}

static loomstep_status add_in_ring(ls_station *station, void *context, loomstep_error *err) {
    const sum *s = context;
    for (int mine = 0; mine < s->count; mine++)
        if (station_of(s, mine) == station) return ls_ring_add(s->ring, station, gradient_of(s, mine), s->floats, err);
    return LOOMSTEP_OK;
}

static loomstep_status add_through_gateway(const sum *s, const ls_rings *rings, float *values, size_t count,
                                           loomstep_error *err) {
    ls_station *station = station_of(s, 0), *gateway = rings->gateway;
    if (station == gateway) return ls_ring_add(&rings->across, gateway, values, count, err);
    LS_TRY(ls_station_fetch(s->stations, gateway, gateway->staging, station, values, count, err));
    LS_TRY(ls_ring_add(&rings->across, gateway, gateway->staging, count, err));
    LS_TRY(ls_station_settle(s->stations, gateway, err));
    LS_TRY(ls_station_fetch(s->stations, station, values, gateway, gateway->staging, count, err));
    return ls_station_settle(s->stations, station, err);
}

static loomstep_status add_through_host(const sum *s, float *values, size_t count, loomstep_error *err) {
    const loomstep_group *group = &s->stations->engine->plan->group;
    ls_station *station = station_of(s, 0);
    const ls_device *device = station->stream->device;
    float *relay = (float *)station->relay.data;
    if (!ls_station_is_gpu(station)) return ls_group_add(group, values, count, err);
    LS_TRY(
        ls_station_copy(s->stations, station, (ls_transfer){relay, values, NULL, device, count * sizeof *values}, err));
    LS_TRY(ls_group_add(group, relay, count, err));
    return ls_station_copy(s->stations, station, (ls_transfer){values, relay, device, NULL, count * sizeof *values},
                           err);
}

/* Every process cuts the tensor into the same pieces, whatever its devices. */
static loomstep_status add_across(const sum *s, const ls_rings *rings, loomstep_error *err) {
    for (size_t at = 0; at < s->floats; at += s->stations->staged_floats) {
        size_t count = LS_MIN(s->floats - at, s->stations->staged_floats);
        LS_TRY(rings->across.devices ? add_through_gateway(s, rings, gradient_of(s, 0) + at, count, err)
                                     : add_through_host(s, gradient_of(s, 0) + at, count, err));
    }
    LS_TRY(ls_station_settle(s->stations, rings->gateway, err));
    return s->count > 1 ? ls_stations_do(s->stations, meet_others, &(pairing){s, fetch_first_copy}, err) : LOOMSTEP_OK;
}

loomstep_status ls_add_up(ls_stations *stations, const ls_rings *rings, const ls_copy *copies, int count,
                          bool everywhere, loomstep_error *err) {
    sum s = {stations, ls_ring_of(rings, copies, count), copies, count, ls_floats_in(copies->as[LS_GRADIENT])};
    if (s.ring) {
        LS_TRY(ls_stations_do(stations, add_in_ring, &s, err));
    } else if (count > 1) {
        LS_TRY(ls_stations_do(stations, meet_others, &(pairing){&s, add_to_part}, err));
        LS_TRY(ls_stations_do(stations, meet_others, &(pairing){&s, fetch_part}, err));
    }
    return everywhere && stations->engine->plan->group.size > 1 ? add_across(&s, rings, err) : LOOMSTEP_OK;
}
