/* The cost model: how a piece would run on a device, how long that takes, and how much memory it holds. */
#ifndef LS_PLACER_COST_H
#define LS_PLACER_COST_H

#include "graph/program.h"
#include "placer/topology.h"

/* A plan is made before any record is read. */
enum { LS_TYPICAL_RECORD_TOKENS = 256 };

typedef struct ls_costs {
    const ls_topology *topology;
    ls_dtype gpu_precision;
    bool reproducible, training;
    const char *kernel; /* forced wherever it is one of the choices; may be NULL */
    /* Sets the measured time of a full window, or leaves it alone if there is none. NULL: estimates only. */
    loomstep_status (*measure)(void *context, const ls_piece *piece, int device, double *seconds, loomstep_error *err);
    void *context;
} ls_costs;

typedef struct ls_quote {
    ls_piece piece; /* with its precision and its kernel's choice */
    double seconds; /* for a full window */
    size_t packed_bytes, workspace_bytes;
} ls_quote;

loomstep_status ls_quote_piece(const ls_costs *costs, const ls_piece *piece, int device, ls_quote *quote,
                               loomstep_error *err);
/* A choice's name may go on after the kernel's, as in "cudnn/persistent". */
bool ls_is_forced(const ls_costs *costs, const char *choice);
/* From the device's rates alone. */
double ls_estimate_seconds(const ls_device_info *device, const ls_piece *piece);

/* The type in which an endpoint keeps operands. */
static inline ls_dtype ls_precision_at(const ls_costs *costs, int endpoint) {
    return ls_is_gpu(costs->topology, endpoint) ? costs->gpu_precision : LS_F32;
}

/* How many records end in a full window. A graph without sequences has windows of one step. */
int ls_typical_finished(int rows, int steps);
/* What a copy of the value moves in a full window. */
double ls_typical_bytes(const ls_program *program, const ls_value *value, ls_dtype dtype);
/* The link as a copy meets it: both legs together when it goes through the host. */
ls_link ls_route(const ls_topology *topology, int from, int to);

#endif
