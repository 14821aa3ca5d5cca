/* Placement as an abstract problem: tasks, devices and costs, with no models and no hardware.
 *
 * Both searches are pure functions. Effort is bounded by counted work, so one problem always gives one answer, and
 * of equally good answers the one on fewer devices wins. Any number of threads may search at once. */
#ifndef LS_PLACER_SEARCH_PROBLEM_H
#define LS_PLACER_SEARCH_PROBLEM_H

#include <stdbool.h>

#include "base/error.h"

/* Edges with the same `value` (>= 0) come from one producer and carry the same data, sent once per destination
 * device; -1: its own. Should their sizes differ, the largest holds for all. */
typedef struct ls_problem_edge {
    int from, to;
    int value;
    double size;
} ls_problem_edge;

/* Every number is at least 0, in any consistent units. Value and group numbers need not be dense. */
typedef struct ls_problem {
    int task_count, device_count, edge_count;
    const double *time;           /* [task * device_count + device]; INFINITY where the task may not run */
    const double *memory;         /* [task * device_count + device], or NULL */
    const double *capacity;       /* [device]; NULL: unlimited */
    const int *group;             /* [task]; tasks with the same group >= 0 share a device; -1 free; NULL: none */
    const ls_problem_edge *edges; /* acyclic */
    /* [from * device_count + to]: a transfer takes latency + size * cost; NULL: 0 and 1. Within a device it is free,
     * whatever the diagonal says. All are finite. */
    const double *link_latency, *link_cost;
    /* [device]: the share of a transfer's time that counts in that device's load (small where copy engines hide
     * it); NULL: 1. Latency ignores it. */
    const double *transfer_share;
} ls_problem;

/* Of the assignment that came nearest to fitting: its most overfull device, and by how much. {-1, 0} if it fits. */
typedef struct ls_shortfall {
    int device;
    double bytes;
} ls_shortfall;

/* Both searches fill device_of[task]; every other output may be NULL. They return
 * - LOOMSTEP_NO_MEMORY with shortfall->device >= 0 when they find nothing that fits; the outputs then describe the
 *   nearest assignment (when it is host memory that is short, shortfall->device is -1);
 * - LOOMSTEP_BAD_INPUT for a cycle, or a task or group that no device can run. */

/* For throughput: the smallest maximum load. Devices may stay unused. With `contiguous`, data flows one way through
 * the devices, unless pins and groups leave no such split; what fits only when it flows both ways does not fit.
 * A device's load is the time of its tasks plus its share of transfers: each value that it reads from another
 * device, once, and each of its own values that is read elsewhere, once, over the slowest link that value takes. */
loomstep_status ls_search_pipeline(const ls_problem *problem, bool contiguous, int *device_of, double *max_load,
                                   ls_shortfall *shortfall, loomstep_error *err);

/* For latency: the earliest finish, with start[task] for each task. A device runs one task at a time; transfers
 * overlap with compute and with each other. Never worse than the best single device that can hold everything. */
loomstep_status ls_search_latency(const ls_problem *problem, int *device_of, double *start, double *makespan,
                                  ls_shortfall *shortfall, loomstep_error *err);

#endif
