#include "runtime/hold.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/c_locale.h"

enum { HIDDEN, CELL }; /* a recurrent op's states */
static const float LARGEST_HALF = 65504;

typedef struct held_unit {
    const char *node;
    int state, unit;
    float value;
} held_unit;

typedef struct ls_held_buffer {
    int buffer, stream;
    int count;
    held_unit *units; /* counted from the buffer's first column */
    char *copy;
} ls_held_buffer;

static loomstep_status find_state(const loomstep_plan *plan, const char *name, held_unit *held, loomstep_error *err) {
    const ls_graph *graph = &plan->model->graph;
    ls_port port = {LS_NONE};
    if (name) LS_TRY(ls_graph_find(graph, name, &port, err));
    for (int i = 0; !name && i < graph->node_count; i++) {
        const ls_op *op = graph->nodes[i].body.op;
        if (op && op->recurrent) port = (ls_port){i, 1 + (op->extra_outputs[CELL] ? CELL : HIDDEN)};
    }
    const ls_node *node = port.node == LS_NONE ? NULL : &graph->nodes[port.node];
    if (!node || !node->body.op || !node->body.op->recurrent || !port.output)
        return ls_reject(err, "only the state of a recurrent node can be held, as NODE.c or NODE.h");
    if (held->unit >= node->body.outputs[0].width)
        return ls_reject(err, "'%s' has the units 0 to %d", node->name, node->body.outputs[0].width - 1);
    held->node = node->name;
    held->state = port.output - 1;
    return LOOMSTEP_OK;
}

static bool read_value(const char *text, float *value) {
    char *end;
    *value = strtof_l(text, &end, ls_c_locale());
    return end != text && !end[strspn(end, " ")] && fabsf(*value) <= LARGEST_HALF;
}

static loomstep_status read_unit(const loomstep_plan *plan, char *item, held_unit *held, loomstep_error *err) {
    item += strspn(item, " ");
    char *colon = strchr(item, ':'), *number = colon ? colon + 1 : item, *end;
    long unit = strtol(number, &end, 10);
    if (!isdigit((unsigned char)*number) || *end != '=' || !read_value(end + 1, &held->value))
        return ls_reject(err, "write it like rnn.c:2388=1, with a value from -%g to %g", LARGEST_HALF, LARGEST_HALF);
    held->unit = (int)LS_MIN(unit, INT32_MAX);
    if (colon) *colon = '\0';
    return find_state(plan, colon ? item : NULL, held, err);
}

/* The column at which a carried buffer has the unit, or a negative number. */
static int column_of(const ls_schedule *schedule, int buffer, const held_unit *held) {
    const ls_program *program = schedule->program;
    int value = schedule->buffers[buffer].value, producer = program->values[value].producer;
    if (producer == LS_NONE) return LS_NONE;
    const ls_task *task = &program->tasks[producer];
    bool matches = strcmp(task->node->name, held->node) == 0 && task->outputs[LS_MAX_OUTPUTS + held->state] == value;
    int column = held->unit - task->piece.first_unit;
    return matches && column < task->piece.unit_count ? column : LS_NONE;
}

static loomstep_status add_unit(const ls_schedule *schedule, ls_held_buffer place, held_unit held, ls_pool *pool,
                                ls_holds *holds, loomstep_error *err) {
    int at = 0;
    while (at < holds->count && holds->buffers[at].buffer != place.buffer) at++;
    if (at == holds->count) {
        ls_matrix matrix = schedule->buffers[place.buffer].matrix;
        LS_NEW(pool, place.copy, (size_t)matrix.rows * matrix.pitch * ls_dtype_size(matrix.dtype));
        LS_APPEND(pool, holds->buffers, holds->count, place);
    }
    LS_APPEND(pool, holds->buffers[at].units, holds->buffers[at].count, held);
    return LOOMSTEP_OK;
}

static loomstep_status locate(const loomstep_plan *plan, held_unit held, ls_pool *pool, ls_holds *holds,
                              loomstep_error *err) {
    const ls_schedule *schedule = &plan->placement.replicas[0]->schedule;
    bool found = false;
    for (const ls_step *step = schedule->steps; step < schedule->steps + schedule->step_count; step++)
        for (const ls_read *read = step->reads; read && read < step->reads + step->read_count; read++) {
            held_unit local = held;
            local.unit = read->lag ? column_of(schedule, read->buffer, &held) : LS_NONE;
            if (local.unit < 0) continue;
            LS_TRY(add_unit(schedule, (ls_held_buffer){read->buffer, step->stream}, local, pool, holds, err));
            found = true;
        }
    return found ? LOOMSTEP_OK : ls_reject(err, "the logits do not depend on '%s'", held.node);
}

loomstep_status ls_holds_read(const char *text, const loomstep_plan *plan, ls_pool *pool, ls_holds *out,
                              loomstep_error *err) {
    *out = (ls_holds){0};
    char *rest = ls_pool_format(pool, "%s", text);
    LS_NEED(rest);
    for (char *item; (item = strsep(&rest, ","));) {
        held_unit held;
        loomstep_status status = read_unit(plan, item, &held, err);
        if (status == LOOMSTEP_OK) status = locate(plan, held, pool, out, err);
        if (status == LOOMSTEP_OK) continue;
        ls_error_prefix(err, "--hold '%.200s': ", text);
        return status;
    }
    return LOOMSTEP_OK;
}

static void store(ls_matrix matrix, int row, const held_unit *held) {
    size_t at = (size_t)row * matrix.pitch + held->unit;
    if (matrix.dtype == LS_F32)
        ((float *)matrix.data)[at] = held->value;
    else
        ((uint16_t *)matrix.data)[at] = (matrix.dtype == LS_F16 ? ls_float_to_half : ls_float_to_bfloat)(held->value);
}

loomstep_status ls_holds_apply(const ls_holds *holds, loomstep_engine *engine, int rows, loomstep_error *err) {
    ls_executor *executor = &engine->executors[0];
    for (int i = 0; i < holds->count; i++) {
        const ls_held_buffer *held = &holds->buffers[i];
        ls_stream *stream = executor->runners[held->stream].stream;
        ls_matrix slot = ls_executor_slot(executor, held->buffer, ls_executor_windows(executor) - 1), copy = slot;
        size_t bytes = (size_t)rows * slot.pitch * ls_dtype_size(slot.dtype);
        copy.data = held->copy;
        LS_TRY(ls_copy_now(stream, (ls_transfer){copy.data, slot.data, NULL, stream->device, bytes}, err));
        for (int row = 0; row < rows; row++)
            for (int unit = 0; unit < held->count; unit++) store(copy, row, &held->units[unit]);
        LS_TRY(ls_copy_now(stream, (ls_transfer){slot.data, copy.data, stream->device, NULL, bytes}, err));
    }
    return LOOMSTEP_OK;
}
