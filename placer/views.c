/* A placement as TensorFlow would log it, and as a picture. */
#include "ops/shapes.h"
#include "placer/report.h"

static ls_label endpoint_label(const ls_topology *topology, int endpoint) {
    return endpoint == LS_HOST ? (ls_label){"host"} : ls_device_full_name(topology->devices[endpoint].id);
}

static void print_replica(const ls_placement *placement, const ls_replica *replica, ls_text *text) {
    const ls_topology *topology = placement->request.costs.topology;
    const ls_schedule *schedule = &replica->schedule;
    for (const ls_step *step = schedule->steps + 1; step < schedule->steps + schedule->step_count - 1; step++) {
        const ls_lane *lane = &schedule->streams[step->stream];
        if (step->kind == LS_COMPUTE)
            ls_text_printf(text, "%s: (%s): %s\n", step->name, step->quote.piece.of->op->name,
                           endpoint_label(topology, lane->device).text);
        else if (schedule->buffers[step->writes[0]].value != LS_LAYOUT_VALUE)
            ls_text_printf(text, "copy %s: %s -> %s%s\n", step->name, endpoint_label(topology, lane->from).text,
                           endpoint_label(topology, lane->to).text, step->relayed ? " (relay)" : "");
    }
}

static bool any_task_is_forced(const ls_placement *placement) {
    for (int r = 0; r < placement->replica_count; r++) {
        const ls_schedule *schedule = &placement->replicas[r]->schedule;
        for (const ls_step *step = schedule->steps; step < schedule->steps + schedule->step_count; step++)
            if (step->quote.piece.choice && ls_is_forced(&placement->request.costs, step->quote.piece.choice))
                return true;
    }
    return false;
}

/* Any replica may get a record, so each must round as the first does. */
static void warn_of_unlike_replicas(const ls_placement *placement, ls_text *text) {
    const ls_device_info *devices = placement->request.costs.topology->devices;
    const ls_replica *first = placement->replicas[0];
    for (int r = 1; r < placement->replica_count; r++) {
        const ls_replica *other = placement->replicas[r];
        for (int i = 0; i < LS_MIN(first->program->task_count, other->program->task_count); i++) {
            const ls_device_info *a = &devices[first->device_of[i]], *b = &devices[other->device_of[i]];
            if (a->id.kind == b->id.kind && a->capability == b->capability) continue;
            ls_text_printf(text,
                           "warning: %s and %s round differently, so --reproducible does not hold; give --devices of "
                           "one kind\n",
                           a->name, b->name);
            return;
        }
    }
}

loomstep_status ls_placement_warnings(const ls_placement *placement, char **out, loomstep_error *err) {
    const ls_costs *costs = &placement->request.costs;
    const ls_graph *graph = placement->request.graph;
    ls_text text = {0};
    ls_text_printf(&text, "%s", costs->topology->warnings);
    for (const ls_node *node = graph->nodes; node < graph->nodes + graph->node_count; node++)
        if (node->body.doubt && !node->leader)
            ls_text_printf(&text, "warning: %s:%d: node '%s': %s\n", graph->file, node->line, node->name,
                           node->body.doubt);
    if (costs->reproducible) warn_of_unlike_replicas(placement, &text);
    if (costs->kernel && !any_task_is_forced(placement))
        ls_text_printf(&text, "warning: the kernel '%s' applies to no node on these devices\n", costs->kernel);
    for (int r = 0; r < placement->replica_count; r++) {
        const ls_replica *replica = placement->replicas[r];
        if (replica->program->lowering.rows < replica->usual_rows)
            ls_text_printf(&text, "warning: memory is short, so the %sbatch on %s is %d instead of %d\n",
                           placement->request.update.batch ? "micro-" : "",
                           costs->topology->devices[replica->device_of[0]].name, replica->program->lowering.rows,
                           replica->usual_rows);
    }
    return ls_text_finish(&text, out, err);
}

loomstep_status ls_placement_tensorflow_lines(const ls_placement *placement, char **out, loomstep_error *err) {
    const ls_topology *topology = placement->request.costs.topology;
    const ls_graph *graph = placement->request.graph;
    ls_text text = {0};
    ls_text_printf(&text, "Device mapping:\n");
    for (const ls_device_info *device = topology->devices; device < topology->devices + topology->device_count;
         device++)
        ls_text_printf(&text, "%s -> device: %d, name: %s\n", ls_device_full_name(device->id).text, device->id.index,
                       device->description);
    for (int r = 0; r < placement->replica_count; r++) {
        if (placement->replica_count > 1) ls_text_printf(&text, "Replica %d of %d:\n", r + 1, placement->replica_count);
        print_replica(placement, placement->replicas[r], &text);
    }
    for (int i = 0; i < graph->node_count; i++)
        if (placement->pins[i].moved)
            ls_text_printf(&text, "Node '%s' was %s\n", graph->nodes[i].name, placement->pins[i].reason);
    for (int a = 0; a < topology->device_count; a++) {
        if (placement->unused[a])
            ls_text_printf(&text, "%s is unused: %s\n", topology->devices[a].name, placement->unused[a]);
        for (int b = 0; b < topology->device_count; b++)
            if (a != b && !topology->links[a][b].direct)
                ls_text_printf(&text, "%s reaches %s through the host: %s\n", topology->devices[a].name,
                               topology->devices[b].name, topology->links[a][b].why_not);
    }
    return ls_text_finish(&text, out, err);
}

typedef struct artist {
    const ls_placement *placement;
    ls_drawing *drawing;
    int cluster_of[LS_MAX_DEVICES];
    int first_output; /* the drawing starts with the inputs and the outputs, which all replicas share */
    ls_pool *pool;
    loomstep_error *err;
} artist;

static loomstep_status draw_frame(artist *a) {
    static const char *const GPU_COLOURS[] = {"#dff0d8", "#d4ece6"}, *const CPU_COLOURS[] = {"#dbe9f6", "#e8e2f4"};
    loomstep_error *err = a->err;
    const ls_topology *topology = a->placement->request.costs.topology;
    const ls_graph *graph = a->placement->request.graph;
    ls_drawing *d = a->drawing;
    for (int i = 0; i < topology->device_count; i++) {
        if (a->placement->unused[i]) continue;
        const char *label = ls_pool_format(a->pool, "%s (%s)", topology->devices[i].name,
                                           ls_bytes_label(ls_footprint_total(a->placement->footprints[i])).text);
        a->cluster_of[i] = d->cluster_count;
        LS_APPEND(a->pool, d->clusters, d->cluster_count,
                  (ls_drawn_cluster){label, (ls_is_gpu(topology, i) ? GPU_COLOURS : CPU_COLOURS)[i % 2]});
    }
    for (const ls_node *node = graph->nodes; node < graph->nodes + graph->node_count; node++)
        if (!node->body.op)
            LS_APPEND(a->pool, d->nodes, d->node_count,
                      (ls_drawn_node){ls_pool_format(a->pool, "input %s", node->name), node->name, LS_NONE, true});
    a->first_output = d->node_count;
    for (const ls_output *output = graph->outputs; output < graph->outputs + graph->output_count; output++)
        LS_APPEND(a->pool, d->nodes, d->node_count,
                  (ls_drawn_node){ls_pool_format(a->pool, "output %s", output->name), output->name, LS_NONE, true});
    return LOOMSTEP_OK;
}

static loomstep_status draw_use(artist *a, const ls_replica *replica, int first_task, ls_use use, int to,
                                int endpoint) {
    loomstep_error *err = a->err;
    const ls_program *program = replica->program;
    const ls_value *value = &program->values[use.value];
    int from = first_task + value->producer,
        home = value->producer == LS_NONE ? LS_HOST : replica->device_of[value->producer];
    for (int i = 0; i < program->input_count; i++)
        if (program->inputs[i] == use.value) from = i;
    if (from == to) return LOOMSTEP_OK; /* a node's own state */
    bool copy = home != endpoint && home != LS_HOST && endpoint != LS_HOST;
    ls_dtype dtype = ls_value_dtype(value, ls_precision_at(&a->placement->request.costs, home));
    const char *label = ls_pool_format(a->pool, " %s%s%s%s", ls_type_label(value->type).text,
                                       use.lag ? "\n to the next window" : "", copy ? "\n copy, " : "",
                                       copy ? ls_bytes_label(ls_typical_bytes(program, value, dtype)).text : "");
    LS_APPEND(a->pool, a->drawing->edges, a->drawing->edge_count, (ls_drawn_edge){from, to, label, copy, use.lag > 0});
    return LOOMSTEP_OK;
}

static loomstep_status draw_replica(artist *a, int r) {
    loomstep_error *err = a->err;
    const ls_replica *replica = a->placement->replicas[r];
    const ls_program *program = replica->program;
    ls_drawing *d = a->drawing;
    int first_task = d->node_count;
    for (int i = 0; i < program->task_count; i++) {
        const ls_task *task = &program->tasks[i];
        const char *id = r ? ls_pool_format(a->pool, "%s (replica %d)", task->name, r) : task->name;
        const char *label = ls_pool_format(a->pool, "%s\n%s%s", task->name, task->piece.of->embedding ? "table + " : "",
                                           task->piece.of->op->name);
        LS_APPEND(a->pool, d->nodes, d->node_count,
                  (ls_drawn_node){id, label, a->cluster_of[replica->device_of[i]], false});
        for (int j = 0; j < task->input_count; j++)
            LS_TRY(draw_use(a, replica, first_task, task->inputs[j], first_task + i, replica->device_of[i]));
    }
    for (int i = 0; i < program->output_count; i++)
        LS_TRY(draw_use(a, replica, first_task, (ls_use){program->outputs[i], 0}, a->first_output + i, LS_HOST));
    return LOOMSTEP_OK;
}

loomstep_status ls_placement_draw(const ls_placement *placement, ls_pool *pool, ls_drawing *out, loomstep_error *err) {
    *out = (ls_drawing){.caption = ls_pool_format(pool, "%s: %s", placement->request.graph->name,
                                                  placement->candidates[placement->chosen].strategy)};
    artist a = {.placement = placement, .drawing = out, .pool = pool, .err = err};
    LS_TRY(draw_frame(&a));
    for (int r = 0; r < placement->replica_count; r++) LS_TRY(draw_replica(&a, r));
    return LOOMSTEP_OK;
}
