/* Sizes a replica's window, tries each way to assign its tasks, and keeps the one that simulates best. */
#include "placer/replica.h"

#include <stdlib.h>

enum {
    ROWS_A_MULTIPROCESSOR = 64, /* whole waves of tiles, and enough of them to hide each step's start and end */
    ROWS_ON_A_CPU = 288,        /* enough to hide reading the weights */
    ROWS_ON_BOTH = 1152,
    USUAL_STEPS = 16,  /* carrying the state costs about 1% of a window this long */
    SHARDED_STEPS = 4, /* each step of a sharded layer is several tasks with buffers of their own */
    LONGEST_STEPS = 512,
    LONGEST_WHOLE_RECORD = 16384,
    WHOLE_TOKENS_A_ROW = 64,
    TOKENS_WORTH_A_WINDOW = 4096,
    MOST_TOKENS = 1 << 24,
    SMALL_PROGRAM = 2000 /* tasks; larger programs get one search only */
};

/* A default batch shrinks rather than hold more than this beside the weights on one endpoint. */
static const double MODEST_BYTES = 3.0 * (1 << 30);
/* A later method must win by this much, so that ties go to the simpler one. */
static const double CLEAR_WIN = 0.99;

static const char *const METHOD_REASONS[] = {
    [LS_IN_TURN] = "round-robin",           [LS_AS_SAVED] = "saved plan",
    [LS_AS_SAVED_REORDERED] = "saved plan", [LS_AS_PIPELINE] = "its stage in the best-balanced pipeline",
    [LS_BALANCED] = "evens out the load",   [LS_EARLIEST_FINISH] = "finishes earliest here"};

bool ls_graph_takes(const ls_graph *graph, ls_kind kind) {
    for (int i = 0; i < graph->node_count; i++)
        if (!graph->nodes[i].body.op && graph->nodes[i].body.outputs[0].kind == kind) return true;
    return false;
}

static int usual_rows(const ls_request *request, const ls_site *site) {
    /* A pipeline's stages idle while it fills and empties, which counts for less the more micro-batches there are. */
    int micro_batches = request->update.micro_batches ? request->update.micro_batches
                        : site->count > 1             ? 2 * site->count
                                                      : 1;
    if (request->update.batch) return (int)LS_CEIL_DIV(request->update.batch, (int64_t)site->sharers * micro_batches);
    if (request->low_latency) return 1;
    int gpus = 0, gpu_rows = INT32_MAX, threads = 1;
    for (int i = 0; i < site->count; i++) {
        const ls_device_info *device = &request->costs.topology->devices[site->devices[i]];
        gpus += device->id.kind == LS_CUDA;
        if (device->id.kind == LS_CUDA) gpu_rows = LS_MIN(gpu_rows, ROWS_A_MULTIPROCESSOR * device->processors);
        if (device->id.kind == LS_CPU) threads = LS_MAX(threads, device->processors);
    }
    return gpus == site->count ? gpu_rows : gpus ? ROWS_ON_BOTH : ROWS_ON_A_CPU * LS_CEIL_DIV(threads, 16);
}

static int wanted_rows(const ls_request *request, const ls_site *site) {
    return site->lowering.rows ? site->lowering.rows : usual_rows(request, site);
}

static int usual_steps(const ls_request *request, const ls_site *site, int rows) {
    if (!ls_graph_takes(request->graph, LS_SEQUENCE)) return 1;
    if (ls_needs_whole_records(request->graph)) return LONGEST_WHOLE_RECORD;
    int unroll = 0, steps = USUAL_STEPS;
    for (const ls_node *node = request->graph->nodes; node < request->graph->nodes + request->graph->node_count;
         node++) {
        if (ls_node_shards(node, site->lowering) > 1) return SHARDED_STEPS;
        unroll = LS_MAX(unroll, ls_node_unroll(node, site->lowering));
    }
    if (unroll) return LS_MIN(LS_MOST_STEPS, unroll * LS_MAX(LS_CEIL_DIV(steps, unroll), LS_MAX(site->count, 2)));
    while (steps < LONGEST_STEPS && 2 * steps * rows <= TOKENS_WORTH_A_WINDOW) steps *= 2;
    return steps;
}

void ls_replica_free(ls_replica *replica) {
    if (replica) ls_pool_free(&replica->pool);
    free(replica);
}

typedef struct attempt {
    ls_replica *replica;
    double missing;
    bool modest;
    loomstep_error why;
} attempt;

static loomstep_status build(const ls_placement *placement, const ls_costs *costs, const ls_site *site,
                             ls_method method, ls_lowering lowering, attempt *out, loomstep_error *err) {
    ls_replica *replica = out->replica = calloc(1, sizeof *replica);
    LS_NEED(replica);
    ls_pool *pool = &replica->pool;
    int *device_of, *order = NULL;
    ls_inventory inventory;
    LS_NEW(pool, replica->program, 1);
    LS_TRY(ls_lower(placement->request.graph, lowering, pool, replica->program, err));
    LS_NEW(pool, device_of, replica->program->task_count);
    LS_TRY(ls_assign(placement, costs, site, method, replica->program, pool, device_of, &order, err));
    replica->device_of = device_of;
    replica->method = METHOD_REASONS[method];
    LS_TRY(ls_schedule_build(replica->program, device_of, order, costs, pool, &replica->schedule, err));
    LS_TRY(ls_take_inventory(placement->request.graph, &replica, 1, pool, &inventory, err));
    out->missing = ls_inventory_missing(&inventory, costs->topology, &out->why);
    out->modest = true;
    for (int e = 0; e < LS_ENDPOINTS && !placement->request.update.batch; e++)
        out->modest &= (double)replica->schedule.arenas[e].total_bytes <= MODEST_BYTES;
    return out->missing > 0 ? LOOMSTEP_OK
                            : ls_schedule_simulate(&replica->schedule, costs->topology, &replica->forecast, err);
}

static bool better(const ls_request *request, const attempt *a, const attempt *b) {
    if (a->missing > 0 || b->missing > 0) return a->missing < b->missing;
    const ls_forecast *mine = &a->replica->forecast, *theirs = &b->replica->forecast;
    return request->low_latency ? mine->latency < CLEAR_WIN * theirs->latency
                                : mine->period < CLEAR_WIN * theirs->period;
}

static int list_methods(const ls_request *request, const ls_site *site, ls_method *methods) {
    if (site->saved || request->policy == LS_ROUND_ROBIN || site->count == 1) {
        methods[0] = site->saved ? LS_AS_SAVED : LS_IN_TURN;
        methods[1] = LS_AS_SAVED_REORDERED; /* a file gives the devices, but not the order of their tasks */
        return site->saved && site->saved->node_count ? 2 : 1;
    }
    methods[0] = request->low_latency ? LS_EARLIEST_FINISH : LS_AS_PIPELINE;
    methods[1] = LS_IN_TURN;
    methods[2] = request->low_latency ? LS_AS_PIPELINE : LS_BALANCED;
    methods[3] = LS_EARLIEST_FINISH;
    return request->low_latency ? 3 : 4;
}

/* Replaces *best, which the caller frees whatever the outcome. */
static loomstep_status try_batch(const ls_placement *placement, const ls_costs *costs, const ls_site *site, int rows,
                                 attempt *best, loomstep_error *err) {
    ls_method methods[4];
    int count = list_methods(&placement->request, site, methods);
    ls_lowering lowering = site->lowering;
    lowering.rows = rows;
    /* By the batch that was wanted: a longer window would undo the saving of a smaller one. */
    if (!lowering.steps)
        lowering.steps = usual_steps(&placement->request, site, wanted_rows(&placement->request, site));
    int tokens_a_row = placement->request.update.batch ? LS_TYPICAL_RECORD_TOKENS : WHOLE_TOKENS_A_ROW;
    if (ls_needs_whole_records(placement->request.graph))
        lowering.token_limit =
            (int)LS_MAX(lowering.steps, LS_MIN((int64_t)rows * LS_MIN(lowering.steps, tokens_a_row), MOST_TOKENS));
    else if (lowering.steps > LS_MOST_STEPS)
        return ls_reject(err, "window must be from 1 to %d, not %d", LS_MOST_STEPS, lowering.steps);
    else if ((int64_t)rows * lowering.steps > MOST_TOKENS)
        return ls_reject(err, "a batch of %d rows by %d steps is more than %d tokens a window", rows, lowering.steps,
                         MOST_TOKENS);
    for (int i = 0; i < count; i++) {
        attempt next = {0};
        loomstep_status status = build(placement, costs, site, methods[i], lowering, &next, err);
        bool keep = status == LOOMSTEP_OK && (i == 0 || better(&placement->request, &next, best));
        ls_replica_free(keep ? best->replica : next.replica);
        if (keep) *best = next;
        LS_TRY(status);
        if (i == 1 && best->replica->program->task_count > SMALL_PROGRAM) break;
    }
    return LOOMSTEP_OK;
}

static loomstep_status fit(const ls_placement *placement, const ls_site *site, attempt *best, loomstep_error *err) {
    const ls_costs *costs = &placement->request.costs;
    /* Sizes are settled on estimates, so that only the shapes which will run are calibrated. */
    ls_costs estimates = *costs;
    estimates.measure = NULL;
    int rows = wanted_rows(&placement->request, site);
    int least = site->lowering.rows ? rows : 1, wanted = rows;
    LS_TRY(try_batch(placement, &estimates, site, rows, best, err));
    if (best->missing > 0 && rows > least) {
        LS_TRY(try_batch(placement, &estimates, site, least, best, err));
        if (best->missing > 0) return LOOMSTEP_OK;
        LS_TRY(try_batch(placement, &estimates, site, rows /= 2, best, err));
    }
    while ((best->missing > 0 || !best->modest) && rows > least) {
        if (best->missing == 0) wanted /= 2;
        LS_TRY(try_batch(placement, &estimates, site, rows /= 2, best, err));
    }
    if (best->missing == 0 && costs->measure) {
        attempt measured = {0};
        loomstep_status status = try_batch(placement, costs, site, rows, &measured, err);
        bool keep = status == LOOMSTEP_OK && measured.missing == 0;
        ls_replica_free(keep ? best->replica : measured.replica);
        if (keep) *best = measured;
        LS_TRY(status);
    }
    best->replica->usual_rows = wanted;
    return LOOMSTEP_OK;
}

loomstep_status ls_replica_make(const ls_placement *placement, const ls_site *site, ls_replica **out, double *missing,
                                loomstep_error *err) {
    attempt best = {0};
    loomstep_status status = fit(placement, site, &best, err);
    *missing = status == LOOMSTEP_OK ? best.missing : 0;
    if (best.replica && *missing > 0)
        status = ls_fail(err, LOOMSTEP_NO_MEMORY, "at a batch of %d, %s", best.replica->program->lowering.rows,
                         best.why.message);
    if (status != LOOMSTEP_OK) ls_replica_free(best.replica);
    *out = status == LOOMSTEP_OK ? best.replica : NULL;
    return status;
}
