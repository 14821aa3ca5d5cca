#include "graph/gradients.h"

#include <string.h>

#include "graph/patterns.h"
#include "ops/elementwise/elementwise.h"
#include "ops/learn/holding.h"
#include "ops/nll/nll.h"

/* The gradients that reach one output from those who read it. */
typedef struct inflow {
    int count;
    ls_port *ports;
} inflow;

typedef struct pass {
    ls_graph *graph;
    ls_objective *objective;
    bool *learns; /* by forward node: it has weights to train, or comes after one that has */
    inflow (*inflows)[LS_MAX_OUTPUTS];
    ls_pool *pool;
    loomstep_error *err;
} pass;

static loomstep_status aim_at_tokens(pass *p, ls_port *prediction) {
    const ls_graph *graph = p->graph;
    const ls_node *nll = &graph->nodes[prediction->node];
    if (!ls_node_is(nll, "nll"))
        return ls_blame(graph, nll, ls_reject(p->err, "without --label-column, training needs a node with the op nll"),
                        p->err);
    if (ls_needs_whole_records(graph))
        return ls_reject(p->err, "%s: a reversed layer sees the next token, so it can learn only from labels",
                         graph->file);
    const ls_nll_settings *settings = nll->body.settings;
    p->objective->kind = LS_NEXT_TOKEN;
    p->objective->first_token = settings->first_token.value;
    p->objective->stop = settings->stop.given ? settings->stop.value : LS_NONE;
    *prediction = nll->inputs[LS_NLL_LOGITS];
    p->graph->node_count--;
    return LOOMSTEP_OK;
}

/* A class's loss takes the logits, so a final softmax or sigmoid is left out. */
static loomstep_status aim_at_labels(pass *p, ls_port *prediction) {
    ls_node *node = &p->graph->nodes[prediction->node];
    const char *loss = p->objective->loss;
    ls_type type = ls_port_type(p->graph, *prediction);
    bool squashed =
        type.width == 1 ? ls_node_is(node, "sigmoid") : ls_node_is(node, "softmax") || ls_node_is(node, "log_softmax");
    bool classes = loss ? strcmp(loss, "class") == 0 : type.width > 1 || squashed;
    if (loss && !classes && strcmp(loss, "regression") != 0)
        return ls_reject(p->err, "the loss must be class or regression, not '%s'", loss);
    if (type.kind != LS_RECORD)
        return ls_blame(p->graph, node, ls_reject(p->err, "labels need a row a record; pool it with mean, max or last"),
                        p->err);
    if (!classes && type.width > 1)
        return ls_blame(p->graph, node, ls_reject(p->err, "regression needs one number a record, not %d", type.width),
                        p->err);
    p->objective->kind = !classes ? LS_REGRESSION : type.width > 1 ? LS_CLASS : LS_YES_OR_NO;
    if (type.width > 1 && node->body.op && node->body.op->state_count)
        node->body.doubt = "each of its units is taken for a class; a classifier usually ends in a linear node";
    if (!classes || !squashed) return LOOMSTEP_OK;
    *prediction = node->inputs[0];
    p->graph->node_count--;
    return LOOMSTEP_OK;
}

static loomstep_status check_inputs(const pass *p) {
    int inputs = 0, ids = 0;
    for (const ls_node *node = p->graph->nodes; node < p->graph->nodes + p->graph->node_count; node++) {
        inputs += !node->body.op;
        ids += node->body.outputs[0].vocabulary > 0;
    }
    return inputs == 1 && ids == 1
               ? LOOMSTEP_OK
               : ls_reject(p->err, "%s: training needs a model whose one input is tokens", p->graph->file);
}

static loomstep_status prepare_forward(pass *p, int index) {
    ls_node *node = &p->graph->nodes[index];
    ls_operator *body = &node->body;
    if (!body->op) return LOOMSTEP_OK;
    if (!body->op->gradient)
        return ls_blame(p->graph, node, ls_reject(p->err, "training cannot pass through %s", body->op->name), p->err);
    bool trained = ls_has_weights(body) && !ls_node_matches(node, p->objective->frozen);
    body->learning =
        (ls_learning){trained ? p->objective->roles : 1, body->op->recurrent ? p->objective->state_slots : 0};
    p->learns[index] = trained;
    for (int i = 0; i < body->input_count; i++) p->learns[index] |= p->learns[node->inputs[i].node];
    return ls_make_forward(body, p->pool, p->err);
}

static loomstep_status add_input(pass *p, ls_node *node, ls_port port) {
    loomstep_error *err = p->err;
    int count = node->body.input_count;
    LS_APPEND(p->pool, node->inputs, count, port);
    LS_APPEND(p->pool, node->body.inputs, node->body.input_count, ls_port_type(p->graph, port));
    return LOOMSTEP_OK;
}

/* Room for every node was made at the start, so pointers to them stay good. */
static ls_node *add_node(pass *p, const char *name, const ls_node *leader) {
    ls_node *node = &p->graph->nodes[p->graph->node_count++];
    *node = (ls_node){.name = name, .line = leader ? leader->line : 0, .leader = leader, .group = LS_NONE};
    return name ? node : NULL;
}

static ls_port port_of(const pass *p, const ls_node *node, int output) {
    return (ls_port){(int)(node - p->graph->nodes), output};
}

static loomstep_status flow_into(pass *p, ls_port output, ls_port gradient) {
    loomstep_error *err = p->err;
    inflow *in = &p->inflows[output.node][output.output];
    LS_APPEND(p->pool, in->ports, in->count, gradient);
    return LOOMSTEP_OK;
}

static loomstep_status add_loss(pass *p, ls_port prediction) {
    ls_type type = ls_port_type(p->graph, prediction);
    ls_node *targets = add_node(p, "@targets", NULL), *loss = add_node(p, "@loss", &p->graph->nodes[prediction.node]);
    p->objective->classes = LS_MAX(type.width, p->objective->labelled ? 2 : 1);
    targets->body.outputs[0] =
        (ls_type){.kind = type.kind, .width = 1, .vocabulary = p->objective->labelled ? 0 : type.width};
    loss->body.op = &ls_loss_ops[p->objective->kind];
    loss->body.outputs[LS_LOSS_TOTALS] =
        (ls_type){.kind = LS_FIXED, .width = LS_TOTAL_COUNT, .rows = 1, .vector = true};
    loss->body.outputs[LS_LOSS_GRADIENT] = type;
    LS_TRY(add_input(p, loss, prediction));
    LS_TRY(add_input(p, loss, port_of(p, targets, 0)));
    p->graph->outputs[0] = (ls_output){.name = "loss", .port = port_of(p, loss, LS_LOSS_TOTALS)};
    return flow_into(p, prediction, port_of(p, loss, LS_LOSS_GRADIENT));
}

/* Leaves the whole gradient in the first port. */
static loomstep_status gather(pass *p, const ls_node *forward, int output, inflow *in) {
    loomstep_error *err = p->err;
    if (in->count < 2) return LOOMSTEP_OK;
    ls_node *sum = add_node(
        p,
        output ? ls_pool_format(p->pool, "%s.%s@sum", forward->name, forward->body.op->extra_outputs[output - 1])
               : ls_pool_format(p->pool, "%s@sum", forward->name),
        forward);
    LS_NEED(sum);
    sum->body.op = &ls_op_add_n;
    sum->body.outputs[0] = forward->body.outputs[output];
    for (int i = 0; i < in->count; i++) LS_TRY(add_input(p, sum, in->ports[i]));
    in->ports[0] = port_of(p, sum, 0);
    return LOOMSTEP_OK;
}

static loomstep_status add_backward(pass *p, int index, int argument) {
    loomstep_error *err = p->err;
    const ls_node *forward = &p->graph->nodes[index];
    const ls_gradient *gradient = forward->body.op->gradient;
    ls_node *node =
        add_node(p,
                 forward->body.input_count > 1 ? ls_pool_format(p->pool, "%s@back%d", forward->name, argument)
                                               : ls_pool_format(p->pool, "%s@back", forward->name),
                 forward);
    LS_NEED(node);
    ls_learning *learning = &node->body.learning;
    *learning = (ls_learning){.forward = &forward->body, .argument = argument};
    for (int i = 0; i < LS_MAX_OUTPUTS; i++) {
        if (!p->inflows[index][i].count) continue;
        learning->gradients |= 1U << i;
        LS_TRY(add_input(p, node, p->inflows[index][i].ports[0]));
    }
    for (int i = 0; gradient->reads_inputs && i < forward->body.input_count; i++)
        LS_TRY(add_input(p, node, forward->inputs[i]));
    for (int i = 0; i < LS_MAX_OUTPUTS; i++)
        if (gradient->reads_outputs >> i & 1) LS_TRY(add_input(p, node, (ls_port){index, i}));
    LS_TRY(ls_make_backward(&node->body, p->pool, err));
    bool passes_on = forward->body.input_count && p->learns[forward->inputs[argument].node];
    return passes_on ? flow_into(p, forward->inputs[argument], port_of(p, node, 0)) : LOOMSTEP_OK;
}

/* An op with weights has at most one input, so one node gives all its gradients. */
static loomstep_status differentiate(pass *p, int index) {
    const ls_node *node = &p->graph->nodes[index];
    for (int i = 0; i < LS_MAX_OUTPUTS; i++) LS_TRY(gather(p, node, i, &p->inflows[index][i]));
    if (ls_has_weights(&node->body)) return add_backward(p, index, 0);
    for (int i = 0; i < node->body.input_count; i++)
        if (p->learns[node->inputs[i].node]) LS_TRY(add_backward(p, index, i));
    return LOOMSTEP_OK;
}

static loomstep_status make_room(pass *p) {
    loomstep_error *err = p->err;
    ls_graph *graph = p->graph;
    size_t room = 2;
    for (int i = 0; i < graph->node_count; i++) room += 2 + 2 * (size_t)graph->nodes[i].body.input_count;
    ls_node *nodes;
    LS_NEW(p->pool, nodes, room);
    graph->nodes = memcpy(nodes, graph->nodes, (size_t)graph->node_count * sizeof *nodes);
    LS_NEW(p->pool, p->learns, graph->node_count);
    LS_NEW(p->pool, p->inflows, graph->node_count);
    return LOOMSTEP_OK;
}

loomstep_status ls_graph_add_gradients(ls_graph *graph, ls_objective *objective, ls_pool *pool, loomstep_error *err) {
    pass p = {.graph = graph, .objective = objective, .pool = pool, .err = err};
    ls_port prediction = graph->outputs[0].port;
    LS_TRY(check_inputs(&p));
    LS_TRY(objective->labelled ? aim_at_labels(&p, &prediction) : aim_at_tokens(&p, &prediction));
    LS_TRY(make_room(&p));
    int forward_count = graph->node_count;
    for (int i = 0; i < forward_count; i++) LS_TRY(prepare_forward(&p, i));
    if (!p.learns[prediction.node])
        return ls_blame(graph, &graph->nodes[prediction.node],
                        ls_reject(err, "it depends on no weight that is free to learn"), err);
    LS_TRY(add_loss(&p, prediction));
    for (int i = forward_count - 1; i >= 0; i--)
        if (p.learns[i]) LS_TRY(differentiate(&p, i));
    return LOOMSTEP_OK;
}
