#include "runtime/predicted_ids.h"

#include <string.h>

#include "ops/nll/nll.h"

ls_id_range ls_predicted_ids(const ls_graph *graph, const char *input, const char *only) {
    ls_id_range range = {0, INT32_MAX};
    bool narrowed = false;
    for (const ls_node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
        if (only && strcmp(node->name, only) != 0) continue;
        if (!ls_node_is(node, "nll") || strcmp(graph->nodes[node->inputs[LS_NLL_TOKENS].node].name, input) != 0)
            continue;
        int first = ((const ls_nll_settings *)node->body.settings)->first_token.value,
            classes = ls_port_type(graph, node->inputs[LS_NLL_LOGITS]).width; /* 0 if only absent weights tell */
        range.first = LS_MAX(range.first, first);
        int vocabulary = ls_port_type(graph, node->inputs[LS_NLL_TOKENS]).vocabulary;
        range.end = LS_MIN(range.end, classes ? first + classes : vocabulary);
        narrowed |= range.first > 0 || range.end < vocabulary;
    }
    return narrowed ? range : (ls_id_range){0};
}

loomstep_status ls_check_predicted(ls_id_range range, const int32_t *ids, int64_t first, int64_t length,
                                   int added_before, loomstep_error *err) {
    for (int64_t i = first; range.end && i < length; i++)
        if (ids[i] < range.first || ids[i] >= range.end)
            return ls_reject(err, "token %lld has the id %d, but the model predicts only %d to %d",
                             (long long)i + 1 - added_before, ids[i], range.first, range.end - 1);
    return LOOMSTEP_OK;
}
