/* The command line, parsed. */
#ifndef LOOMSTEP_CLI_OPTIONS_H
#define LOOMSTEP_CLI_OPTIONS_H

#include <stdbool.h>
#include <stdio.h>

#include "loomstep.h"

enum { MOST_REPEATS = 256 };

/* Options come in groups, and a command takes whole groups. */
enum {
    MODEL_OPTIONS = 1 << 0,
    PLAN_OPTIONS = 1 << 1,
    SLICE_OPTION = 1 << 2,
    ENGINE_OPTIONS = 1 << 3,
    RECORD_OPTIONS = 1 << 4,
    TENSOR_OPTIONS = 1 << 5,
    FILE_OPTION = 1 << 6,
    TOPOLOGY_OPTION = 1 << 7,
    PLACE_OPTIONS = 1 << 8,
    INSPECT_OPTIONS = 1 << 9,
    FEATURE_OPTIONS = 1 << 10,
    SCORE_OPTIONS = 1 << 11,
    GENERATE_OPTIONS = 1 << 12,
    IMPORT_OPTIONS = 1 << 13,
    TRAIN_OPTIONS = 1 << 14,
    TRAINING_PLAN_OPTIONS = 1 << 15,
    TRAIN_SWITCH = 1 << 16
};

typedef struct word_list {
    int count;
    const char *words[MOST_REPEATS];
} word_list;

static inline bool add_word(word_list *list, const char *word) {
    if (list->count == MOST_REPEATS) return false;
    list->words[list->count++] = word;
    return true;
}

typedef struct options {
    loomstep_model_options model;
    loomstep_plan_options plan;
    loomstep_engine_options engine;
    loomstep_job_options job;
    loomstep_generate_options generate;
    loomstep_import_options import;
    loomstep_train_options train;
    word_list operands, outputs, inputs;
    const char *file, *placement_log, *trace, *device_filter, *node_filter;
    int32_t device_count;
    bool log_placement, json, quiet, help, objective_given, check, per_token, training, no_shuffle, saves_plan;
    unsigned groups_given;
} options;

typedef struct command {
    const char *name, *operands, *purpose;
    int fewest_operands, most_operands;
    unsigned groups;
    loomstep_status (*run)(options *given, loomstep_error *error);
} command;

/* `words` is what follows the command's name. */
loomstep_status parse_options(const command *taker, int count, char **words, options *out, loomstep_error *error);
void print_options(const command *taker, FILE *to);

#endif
