#include "placer/search/loads.h"

#include <string.h>

#include "base/numbers.h"

typedef struct ls_destination {
    int device, readers;
} destination;

loomstep_status ls_loads_init(ls_loads *loads, const ls_instance *instance, ls_pool *pool, loomstep_error *err) {
    size_t devices = (size_t)instance->device_count;
    *loads = (ls_loads){.instance = instance};
    LS_NEW(pool, loads->device_of, instance->task_count);
    LS_NEW(pool, loads->load, devices);
    LS_NEW(pool, loads->memory, devices);
    LS_NEW(pool, loads->task_count, devices);
    LS_NEW(pool, loads->flows, devices * devices);
    LS_NEW(pool, loads->destinations, instance->edge_count);
    LS_NEW(pool, loads->destination_count, instance->value_count);
    LS_NEW(pool, loads->waiting, devices);
    LS_NEW(pool, loads->ready, devices);
    return LOOMSTEP_OK;
}

/* `sign` is 1 to add a value's transfers to the loads and -1 to take them away. */
static void charge_value(ls_loads *loads, int value, int sign) {
    const ls_instance *instance = loads->instance;
    int first = instance->uses.first[value], count = loads->destination_count[value];
    const ls_problem_edge *edge = &instance->edges[instance->uses.items[first]];
    int source = loads->device_of[edge->from];
    double slowest = 0;
    for (int at = first; at < first + count; at++) {
        int device = loads->destinations[at].device;
        double time = ls_transfer_time(instance, source, device, edge->size);
        loads->load[device] += sign * instance->share[device] * time;
        loads->flows[source * instance->device_count + device] += sign;
        slowest = LS_MAX(slowest, time);
    }
    loads->load[source] += sign * instance->share[source] * slowest;
    loads->work += 2 + count;
}

static void charge_task(ls_loads *loads, int task, int sign) {
    const ls_instance *instance = loads->instance;
    int device = loads->device_of[task];
    loads->load[device] += sign * ls_task_time(instance, task, device);
    loads->memory[device] += sign * ls_task_memory(instance, task, device);
    loads->task_count[device] += sign;
    for (LS_EACH(at, instance->products, task)) charge_value(loads, instance->products.items[at], sign);
    loads->work += 2;
}

static void count_reader(ls_loads *loads, int value, int device, int change) {
    destination *list = &loads->destinations[loads->instance->uses.first[value]];
    int *count = &loads->destination_count[value], at = 0;
    while (at < *count && list[at].device != device) at++;
    if (at == *count) list[(*count)++] = (destination){device, 0};
    list[at].readers += change;
    if (list[at].readers == 0) list[at] = list[--*count];
}

void ls_loads_set(ls_loads *loads, const int *device_of) {
    const ls_instance *instance = loads->instance;
    size_t devices = (size_t)instance->device_count;
    memmove(loads->device_of, device_of, (size_t)instance->task_count * sizeof *device_of);
    memset(loads->load, 0, devices * sizeof *loads->load);
    memset(loads->memory, 0, devices * sizeof *loads->memory);
    memset(loads->task_count, 0, devices * sizeof *loads->task_count);
    memset(loads->flows, 0, devices * devices * sizeof *loads->flows);
    memset(loads->destination_count, 0, (size_t)instance->value_count * sizeof *loads->destination_count);
    for (int i = 0; i < instance->edge_count; i++)
        count_reader(loads, instance->edges[i].value, device_of[instance->edges[i].to], 1);
    for (int task = 0; task < instance->task_count; task++) charge_task(loads, task, 1);
}

void ls_loads_move(ls_loads *loads, int task, int device) {
    const ls_instance *instance = loads->instance;
    charge_task(loads, task, -1);
    for (LS_EACH(at, instance->inputs, task)) {
        int value = instance->edges[instance->inputs.items[at]].value;
        charge_value(loads, value, -1);
        count_reader(loads, value, loads->device_of[task], -1);
        count_reader(loads, value, device, 1);
        charge_value(loads, value, 1);
    }
    loads->device_of[task] = device;
    charge_task(loads, task, 1);
}

ls_score ls_loads_score(const ls_loads *loads) {
    ls_score score = {0};
    for (int device = 0; device < loads->instance->device_count; device++) {
        if (loads->task_count[device] == 0) continue;
        double overflow = ls_overflow(loads->instance, device, loads->memory[device]);
        score.overflow = LS_MAX(score.overflow, overflow);
        score.cost = LS_MAX(score.cost, loads->load[device]);
        score.devices++;
    }
    return score;
}

bool ls_loads_flow_one_way(ls_loads *loads) {
    int devices = loads->instance->device_count, sorted = 0;
    for (int to = 0; to < devices; to++) {
        int senders = 0;
        for (int from = 0; from < devices; from++) senders += from != to && loads->flows[from * devices + to] > 0;
        loads->waiting[to] = senders;
        if (senders == 0) loads->ready[sorted++] = to;
    }
    for (int next = 0; next < sorted; next++)
        for (int from = loads->ready[next], to = 0; to < devices; to++)
            if (from != to && loads->flows[from * devices + to] > 0 && --loads->waiting[to] == 0)
                loads->ready[sorted++] = to;
    loads->work += devices * devices;
    return sorted == devices;
}
