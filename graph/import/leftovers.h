/* What training leaves in a PyTorch checkpoint beside the model, and would pass for a part of it. */
#ifndef LS_GRAPH_IMPORT_LEFTOVERS_H
#define LS_GRAPH_IMPORT_LEFTOVERS_H

#include "graph/import/checkpoint.h"

/* Weight dropout keeps the true matrix as NAME_raw, and under NAME at most the last step's masked one. */
loomstep_status ls_prefer_undropped_weights(ls_checkpoint *saved);
/* Forgets every copy of the model but the first, such as a moving average, and adds a line to `notes` for each. */
loomstep_status ls_drop_copies(ls_checkpoint *saved, const char **notes);

#endif
