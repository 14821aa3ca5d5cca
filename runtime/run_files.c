/* A job on whole tensors from .npy files. Sequences there are [records, time, ...], all of one length. */
#include <math.h>
#include <string.h>

#include "io/array_writer.h"
#include "ops/shapes.h"
#include "runtime/caller_arrays.h"

enum { MOST_VALUES_SHOWN = 1000 };

typedef struct tensor_run {
    const loomstep_plan *plan;
    ls_pool pool;
    int64_t records, steps; /* negative until an input tells */
    const void **inputs;
    float **outputs;
    ls_tensor *results;
    ls_array_writer *writer;
} tensor_run;

static ls_tensor shape_of(const tensor_run *run, ls_type type) {
    ls_tensor tensor = {0};
    if (type.kind != LS_FIXED) tensor.shape[tensor.rank++] = run->records;
    if (type.kind == LS_SEQUENCE) tensor.shape[tensor.rank++] = run->steps;
    if (type.kind == LS_FIXED && !type.vector) tensor.shape[tensor.rank++] = type.rows;
    if (!type.vocabulary) tensor.shape[tensor.rank++] = type.width;
    return tensor;
}

static loomstep_status convert_ids(tensor_run *run, const ls_tensor *given, int vocabulary, const void **out,
                                   loomstep_error *err) {
    if (given->dtype <= LS_F64)
        return ls_reject(err, "token ids must be integers, not %s", ls_dtype_name(given->dtype));
    size_t count = ls_tensor_count(given), size = ls_dtype_size(given->dtype);
    int32_t *ids;
    LS_NEW(&run->pool, ids, count);
    for (size_t i = 0; i < count; i++) {
        int64_t id = 0;
        memcpy(&id, (const char *)given->data + i * size, size);
        if (given->dtype == LS_I32) id = (int32_t)id;
        if (id < 0 || id >= vocabulary)
            return ls_reject(err, "record %zu, token %zu: the id %lld is not from 0 to %d", i / (size_t)run->steps + 1,
                             i % (size_t)run->steps + 1, (long long)id, vocabulary - 1);
        ids[i] = (int32_t)id;
    }
    *out = ids;
    return LOOMSTEP_OK;
}

static loomstep_status convert_input(tensor_run *run, const ls_node *node, const ls_tensor *given, const void **out,
                                     loomstep_error *err) {
    ls_type type = node->body.outputs[0];
    bool fits = given->rank == shape_of(run, type).rank;
    if (fits && type.kind != LS_FIXED && run->records < 0) run->records = given->shape[0];
    if (fits && type.kind == LS_SEQUENCE && run->steps < 0) run->steps = given->shape[1];
    ls_tensor wanted = shape_of(run, type);
    if (!fits || memcmp(given->shape, wanted.shape, (size_t)wanted.rank * sizeof wanted.shape[0]) != 0)
        return ls_reject(err, "its shape is %s, but the input '%s' needs %s",
                         ls_shape_label(given->shape, given->rank).text, node->name,
                         fits ? ls_shape_label(wanted.shape, wanted.rank).text : ls_type_label(type).text);
    if (type.vocabulary) return convert_ids(run, given, type.vocabulary, out, err);
    float *values;
    LS_NEW(&run->pool, values, ls_tensor_count(given));
    ls_to_floats(values, given->data, given->dtype, ls_tensor_count(given));
    *out = values;
    return LOOMSTEP_OK;
}

static loomstep_status read_inputs(tensor_run *run, const char *const *paths, loomstep_error *err) {
    const ls_graph *graph = &run->plan->graph;
    LS_NEW(&run->pool, run->inputs, run->plan->input_count);
    for (int i = 0, input = 0; i < graph->node_count; i++) {
        if (graph->nodes[i].body.op) continue;
        if (!paths || !paths[input])
            return ls_reject(err, "the input '%s' needs a file: --input %s=FILE.npy", graph->nodes[i].name,
                             graph->nodes[i].name);
        ls_tensor_file *file;
        LS_TRY(ls_npy_open(paths[input], &file, err));
        loomstep_status status =
            convert_input(run, &graph->nodes[i], ls_tensor_file_tensors(file, &(int){0}), &run->inputs[input], err);
        ls_tensor_file_close(file);
        if (status != LOOMSTEP_OK) ls_error_prefix(err, "%s: ", paths[input]);
        LS_TRY(status);
        input++;
    }
    return LOOMSTEP_OK;
}

static loomstep_status prepare_outputs(tensor_run *run, const char *path, loomstep_error *err) {
    const ls_graph *graph = &run->plan->graph;
    ls_array_spec *arrays;
    LS_NEW(&run->pool, arrays, graph->output_count);
    LS_NEW(&run->pool, run->outputs, graph->output_count);
    LS_NEW(&run->pool, run->results, graph->output_count);
    for (int i = 0; i < graph->output_count; i++) {
        run->results[i] = shape_of(run, ls_port_type(graph, graph->outputs[i].port));
        LS_NEW(&run->pool, run->outputs[i], ls_tensor_count(&run->results[i]));
        arrays[i] = (ls_array_spec){graph->outputs[i].name, run->plan->outputs[i].width};
    }
    return path ? ls_array_writer_open(path, arrays, graph->output_count, &run->writer, err) : LOOMSTEP_OK;
}

static loomstep_status write_outputs(const tensor_run *run, loomstep_error *err) {
    for (int i = 0; i < run->plan->graph.output_count; i++) {
        size_t width = (size_t)run->plan->outputs[i].width, rows = ls_tensor_count(&run->results[i]) / width;
        for (size_t row = 0; row < rows; row++)
            LS_TRY(ls_array_writer_put(run->writer, i, (int64_t)row, run->outputs[i] + row * width, err));
    }
    return ls_array_writer_finish(run->writer, run->results, err);
}

/* As nested lists, a row a line. */
static void show_values(const ls_tensor *shape, const float *values, ls_text *text) {
    size_t count = ls_tensor_count(shape);
    for (size_t i = 0; i <= count; i++) {
        int turns = 0; /* the axes that end before this value */
        for (size_t span = 1; turns < shape->rank && i % (span *= (size_t)shape->shape[shape->rank - 1 - turns]) == 0;)
            turns++;
        if (i) ls_text_printf(text, "%.*s%s", turns, "]]]", i == count ? "\n" : turns ? ",\n" : ", ");
        if (i < count)
            ls_text_printf(text, "%*s%.*s%.7g", turns ? shape->rank - turns : 0, "", turns, "[[[", values[i]);
    }
}

static loomstep_status show_outputs(const tensor_run *run, char **out, loomstep_error *err) {
    ls_text text = {0};
    for (int i = 0; i < run->plan->graph.output_count; i++) {
        const ls_tensor *result = &run->results[i];
        size_t count = ls_tensor_count(result);
        bool shown = count > 0 && count <= MOST_VALUES_SHOWN;
        ls_text_printf(&text, "%s, shape %s%s\n", run->plan->outputs[i].name,
                       ls_shape_label(result->shape, result->rank).text,
                       shown                   ? ":"
                       : count && !run->writer ? ": too large to show; save it with -o"
                                               : "");
        if (shown) show_values(result, run->outputs[i], &text);
    }
    return ls_text_finish(&text, out, err);
}

/* Asked only once a result is not finite, since a graph may mask such values or leave them unused. */
static loomstep_status blame_inputs(const tensor_run *run, const char *const *paths, loomstep_error *err) {
    ls_extent extent = {run->records, run->records * LS_MAX(run->steps, 0)};
    for (int i = 0; i < run->plan->input_count; i++) {
        const loomstep_port *port = &run->plan->inputs[i];
        const float *values = run->inputs[i];
        for (int64_t at = 0, count = ls_port_rows(port, extent) * port->width; !port->vocabulary && at < count; at++) {
            if (isfinite(values[at])) continue;
            long long row = at / port->width;
            if (port->kind != LOOMSTEP_PER_TOKEN)
                return ls_reject(err, "%s: row %lld holds a NaN or an infinity", paths[i], row + 1);
            return ls_reject(err, "%s: record %lld, step %lld holds a NaN or an infinity", paths[i],
                             row / run->steps + 1, row % run->steps + 1);
        }
    }
    return LOOMSTEP_NOT_FINITE;
}

static loomstep_status run_all(tensor_run *run, loomstep_engine *engine, const char *const *input_paths,
                               const char *output_path, const loomstep_job_options *options, char **text,
                               loomstep_error *err) {
    int64_t *offsets;
    LS_TRY(read_inputs(run, input_paths, err));
    if (run->records < 0) run->records = 1;
    LS_TRY(prepare_outputs(run, output_path, err));
    LS_NEW(&run->pool, offsets, run->records + 1);
    for (int64_t i = 0; i <= run->records; i++) offsets[i] = i * LS_MAX(run->steps, 0);
    loomstep_status status =
        loomstep_engine_run(engine, (size_t)run->records, offsets, run->inputs, run->outputs, options, err);
    LS_TRY(status == LOOMSTEP_NOT_FINITE ? blame_inputs(run, input_paths, err) : status);
    if (run->writer) LS_TRY(write_outputs(run, err));
    return text ? show_outputs(run, text, err) : LOOMSTEP_OK;
}

loomstep_status loomstep_engine_run_files(loomstep_engine *engine, const char *const *input_paths,
                                          const char *output_path, const loomstep_job_options *options, char **text,
                                          loomstep_error *err) {
    LS_GIVEN(engine);
    tensor_run run = {.plan = engine->plan, .records = -1, .steps = -1};
    loomstep_status status = run_all(&run, engine, input_paths, output_path, options, text, err);
    ls_array_writer_close(run.writer);
    ls_pool_free(&run.pool);
    return status;
}
