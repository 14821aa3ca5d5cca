/* The token ids that a model can score. Any other, such as UniRep's gap, makes its record infinitely unlikely. */
#ifndef LS_RUNTIME_PREDICTED_IDS_H
#define LS_RUNTIME_PREDICTED_IDS_H

#include "graph/graph.h"

/* A zeroed one takes every id. */
typedef struct ls_id_range {
    int first, end;
} ls_id_range;

/* What the nll nodes that score this input all have a class for. With a name, only that node counts. */
ls_id_range ls_predicted_ids(const ls_graph *graph, const char *input, const char *only);
/* Checks the tokens from `first` on. The message counts them from the one after `added_before`. */
loomstep_status ls_check_predicted(ls_id_range range, const int32_t *ids, int64_t first, int64_t length,
                                   int added_before, loomstep_error *err);

#endif
