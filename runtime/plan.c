#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "graph/rewrite.h"
#include "runtime/handles.h"

enum { KNOWN_FLAGS = 2 * LOOMSTEP_REPRODUCIBLE - 1, MOST_OUTPUTS = 1 << 16 };

static loomstep_status check_kernel(const char *kernel, loomstep_error *err) {
    static const char *const KERNELS[] = {"hopper", "cublas", "cudnn", "simd", "winograd", "onednn"};
    ls_nearest nearest = {.wrong = kernel};
    for (int i = 0; kernel && i < LS_COUNT(KERNELS); i++) ls_nearest_offer(&nearest, KERNELS[i]);
    return nearest.distance ? ls_reject(err, "unknown kernel '%s'%s", kernel, ls_nearest_hint(&nearest).text)
                            : LOOMSTEP_OK;
}

static loomstep_status check_options(const loomstep_plan_options *options, loomstep_error *err) {
    const struct {
        const char *name;
        int value, most;
    } counts[] = {{"batch", options->batch, LS_MAX_WIDTH},
                  {"window", options->window, LS_MOST_WHOLE_STEPS},
                  {"unroll", options->unroll, LS_MOST_STEPS},
                  {"shards", options->shards, LS_MOST_SHARDS},
                  {"gpu-slices", options->gpu_slices, LS_MAX_DEVICES},
                  {"precision", (int)options->precision, LOOMSTEP_BF16}};
    for (int i = 0; i < LS_COUNT(counts); i++)
        if (counts[i].value < 0 || counts[i].value > counts[i].most)
            return ls_reject(err, "%s must be from 1 to %d, not %d", counts[i].name, counts[i].most, counts[i].value);
    if (options->flags & ~(uint32_t)KNOWN_FLAGS)
        return ls_reject(err, "these flags need a newer Loomstep than %s", LS_VERSION);
    if (options->topology && options->gpu_slices)
        return ls_reject(err, "a described machine's GPUs cannot be cut into slices");
    if (options->output_count > MOST_OUTPUTS) return ls_reject(err, "more than %d outputs", MOST_OUTPUTS);
    for (size_t i = 0; i < options->output_count; i++) LS_GIVEN(options->outputs && options->outputs[i]);
    return check_kernel(options->kernel, err);
}

static void add_once(ls_device_id *ids, int *count, ls_device_id id) {
    for (int i = 0; i < *count; i++)
        if (ls_same_device(ids[i], id)) return;
    if (*count < LS_MAX_DEVICES) ids[(*count)++] = id;
}

static loomstep_status open_machine(loomstep_plan *plan, const loomstep_plan_options *options, loomstep_error *err) {
    ls_machine_request request = {
        .gpu_slices = options->gpu_slices, .local_rank = plan->group.local_rank, .local_size = plan->group.local_size};
    if (options->devices) LS_TRY(ls_device_parse_list(options->devices, request.ids, &request.count, err));
    for (int r = 0; !options->devices && r < plan->saved.replica_count; r++) {
        const ls_saved_replica *saved = &plan->saved.replicas[r];
        if (saved->has_device) add_once(request.ids, &request.count, saved->device);
        for (int i = 0; i < saved->node_count; i++) add_once(request.ids, &request.count, saved->nodes[i].device);
    }
    for (int i = 0; i < plan->graph.node_count; i++) {
        ls_device_id id;
        const char *pin = plan->graph.nodes[i].pin;
        if (pin && ls_device_parse(pin, &id, NULL) == LOOMSTEP_OK && id.kind == LS_CPU)
            add_once(request.pins, &request.pin_count, id);
    }
    return ls_machine_open(&request, &plan->machine, err);
}

static loomstep_status survey(loomstep_plan *plan, const loomstep_plan_options *options, ls_request *request,
                              loomstep_error *err) {
    ls_topology *topology = &plan->machine.topology;
    LS_TRY(options->topology ? ls_topology_read(options->topology, options->devices, topology, err)
                             : open_machine(plan, options, err));
    int open_devices = 0;
    for (int a = 0; a < topology->device_count; a++) {
        ls_device_info *device = &topology->devices[a];
        open_devices += !device->pins_only;
        if (options->memory_limit) device->memory = LS_MIN(device->memory, (double)options->memory_limit);
        for (int b = 0; plan->copy_through_host && b < topology->device_count; b++)
            if (ls_is_gpu(topology, a) && ls_is_gpu(topology, b))
                topology->links[a][b] = (ls_link){.why_not = "as asked"};
    }
    if (options->topology) return LOOMSTEP_OK;
    LS_TRY(ls_machine_check_links(&plan->machine, err));
    if (!plan->training) request->costs.measure = ls_calibration_measure; /* which times only inference kernels */
    request->costs.context = &plan->calibration;
    /* At small batches a GPU's kernels differ most, and are quick to time. */
    bool choosing =
        request->policy == LS_BY_COST && (open_devices > 1 || (request->low_latency && ls_is_gpu(topology, 0)));
    return ls_calibration_begin(&plan->calibration, &plan->machine, choosing || options->flags & LOOMSTEP_PREDICT, err);
}

static loomstep_status read_policy(loomstep_plan *plan, const char *placement, ls_request *request,
                                   loomstep_error *err) {
    if (!placement || strcmp(placement, "cost") == 0) return LOOMSTEP_OK;
    request->policy = strcmp(placement, "round-robin") == 0 ? LS_ROUND_ROBIN : LS_SAVED_PLAN;
    if (request->policy == LS_ROUND_ROBIN) return LOOMSTEP_OK;
    if (access(placement, F_OK) != 0)
        return ls_reject(err, "the placement '%s' is not 'cost', 'round-robin' or an existing plan file", placement);
    request->saved = &plan->saved;
    return ls_saved_plan_read(placement, &plan->pool, &plan->saved, err);
}

static loomstep_status list_ports(loomstep_plan *plan, loomstep_error *err) {
    const ls_graph *graph = &plan->graph;
    for (const ls_node *node = graph->nodes; node < graph->nodes + graph->node_count; node++)
        if (!node->body.op)
            LS_APPEND(&plan->pool, plan->inputs, plan->input_count, ls_public_port(node->name, node->body.outputs[0]));
    LS_NEW(&plan->pool, plan->outputs, graph->output_count);
    /* Records with equal ids must have equal results, and only a record's last row may be asked for. */
    plan->share_prefixes &= plan->input_count == 1 && plan->inputs[0].vocabulary > 0 && !ls_needs_whole_records(graph);
    for (int i = 0; i < graph->output_count; i++) {
        plan->outputs[i] = ls_public_port(graph->outputs[i].name, ls_port_type(graph, graph->outputs[i].port));
        plan->share_prefixes &= plan->outputs[i].kind != LOOMSTEP_PER_TOKEN;
    }
    return LOOMSTEP_OK;
}

static void announce(const loomstep_plan *plan, const loomstep_plan_options *options) {
    for (int r = 0; r < plan->placement.replica_count; r++) {
        const ls_replica *replica = plan->placement.replicas[r];
        for (int i = 0; i < replica->program->task_count; i++)
            options->on_placed(options->context, replica->program->tasks[i].name,
                               replica->program->tasks[i].piece.of->op->name,
                               plan->machine.topology.devices[replica->device_of[i]].name,
                               ls_task_reason(&plan->placement, replica, i));
    }
}

static loomstep_status make(loomstep_plan *plan, const loomstep_plan_options *options, loomstep_error *err) {
    static const ls_dtype GPU_PRECISIONS[] = {
        LS_F16, [LOOMSTEP_FP32] = LS_F32, [LOOMSTEP_FP16] = LS_F16, [LOOMSTEP_BF16] = LS_BF16};
    LS_TRY(check_options(options, err));
    ls_rewrite_options rewriting = {options->outputs, (int)options->output_count, options->choose_device,
                                    options->context};
    ls_request request = {.model = &plan->model->graph,
                          .graph = &plan->graph,
                          .costs = {.topology = &plan->machine.topology,
                                    .gpu_precision = GPU_PRECISIONS[options->precision],
                                    .reproducible = options->flags & LOOMSTEP_REPRODUCIBLE},
                          .soft = options->flags & LOOMSTEP_SOFT_PLACEMENT,
                          .low_latency = options->flags & LOOMSTEP_LOW_LATENCY,
                          .lowering = {options->batch, options->window, options->unroll, options->shards}};
    if (options->kernel) LS_NEED(request.costs.kernel = ls_pool_format(&plan->pool, "%s", options->kernel));
    plan->share_prefixes = !(options->flags & LOOMSTEP_NO_PREFIX_SHARING);
    plan->copy_through_host = options->flags & LOOMSTEP_COPY_THROUGH_HOST;
    LS_TRY(ls_group_read(options->group, &plan->group, err));
    if (options->training) LS_NEW(&plan->pool, plan->training, 1);
    LS_TRY(options->training ? ls_training_prepare(plan, options, rewriting, &request, err)
                             : ls_graph_rewrite(request.model, &rewriting, &plan->pool, &plan->graph, err));
    LS_TRY(list_ports(plan, err));
    LS_TRY(read_policy(plan, options->placement, &request, err));
    LS_TRY(survey(plan, options, &request, err));
    loomstep_status status = ls_place(&request, &plan->placement, err);
    ls_calibration_end(&plan->calibration);
    if (status == LOOMSTEP_OK && options->on_placed) announce(plan, options);
    return status;
}

loomstep_status loomstep_plan_create(const loomstep_model *model, const loomstep_plan_options *given,
                                     loomstep_plan **plan, loomstep_error *err) {
    loomstep_plan_options options;
    LS_GIVEN(plan);
    *plan = NULL;
    LS_GIVEN(model);
    LS_TRY(ls_read_options(given, &options, sizeof options, err));
    loomstep_plan *made = calloc(1, sizeof *made);
    LS_NEED(made);
    made->model = model;
    loomstep_status status = make(made, &options, err);
    if (status == LOOMSTEP_OK)
        *plan = made;
    else
        loomstep_plan_free(made);
    return status;
}

void loomstep_plan_free(loomstep_plan *plan) {
    if (!plan || atomic_load(&plan->held_by_stalled_engine)) return;
    ls_placement_free(&plan->placement);
    ls_calibration_free(&plan->calibration);
    ls_machine_close(&plan->machine);
    ls_pool_free(&plan->pool);
    free(plan);
}

const loomstep_port *loomstep_plan_input(const loomstep_plan *plan, size_t index) {
    return plan && index < (size_t)plan->input_count ? &plan->inputs[index] : NULL;
}

const loomstep_port *loomstep_plan_output(const loomstep_plan *plan, size_t index) {
    return plan && index < (size_t)plan->graph.output_count ? &plan->outputs[index] : NULL;
}

static loomstep_status report_dot(const ls_placement *placement, char **text, loomstep_error *err) {
    ls_pool pool = {0};
    ls_drawing drawing;
    loomstep_status status = ls_placement_draw(placement, &pool, &drawing, err);
    if (status == LOOMSTEP_OK) status = ls_drawing_dot(&drawing, text, err);
    ls_pool_free(&pool);
    return status;
}

loomstep_status ls_report(const loomstep_plan *plan, const ls_totals *totals, loomstep_report report, char **text,
                          loomstep_error *err) {
    switch (report) {
    case LOOMSTEP_REPORT_YAML: return ls_saved_plan_write(&plan->placement, text, err);
    case LOOMSTEP_REPORT_LINES: return ls_placement_tensorflow_lines(&plan->placement, text, err);
    case LOOMSTEP_REPORT_WARNINGS: return ls_placement_warnings(&plan->placement, text, err);
    case LOOMSTEP_REPORT_DOT: return report_dot(&plan->placement, text, err);
    case LOOMSTEP_REPORT_SUMMARY:
    case LOOMSTEP_REPORT_JSON:
    case LOOMSTEP_REPORT_LOG: break;
    default: return ls_reject(err, "a plan has no report of kind %d", report);
    }
    json_t *log;
    LS_TRY(ls_log_build(&plan->placement, totals, &log, err));
    loomstep_status status = report == LOOMSTEP_REPORT_LOG    ? ls_log_lines(log, text, err)
                             : report == LOOMSTEP_REPORT_JSON ? ls_log_json(log, text, err)
                                                              : ls_log_summary(log, (ls_log_filter){0}, text, err);
    json_decref(log);
    return status;
}

loomstep_status loomstep_plan_report(const loomstep_plan *plan, loomstep_report report, char **text,
                                     loomstep_error *err) {
    LS_GIVEN(plan);
    LS_GIVEN(text);
    return ls_report(plan, NULL, report, text, err);
}
