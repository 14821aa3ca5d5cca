#include "records.h"

static loomstep_status score(pipeline *self, loomstep_error *error) {
    options *given = self->given;
    if (given->outputs.count > 1) return REFUSE(error, "score takes one --output, a node with the op nll");
    char each[PATH_MAX];
    snprintf(each, sizeof each, "%s.each", given->outputs.words[0]);
    if (given->per_token) add_word(&given->outputs, each);
    return run_on_records(self, loomstep_engine_score, error);
}

static loomstep_status run(options *given, loomstep_error *error) {
    if (!given->outputs.count) add_word(&given->outputs, "nll");
    return given->check ? check_records(given, error) : with_model(given, score, error);
}

const command SCORE_COMMAND = {"score",
                               "MODEL INPUT [-o OUT.tsv]",
                               "give each record's negative log-likelihood",
                               2,
                               2,
                               MODEL_OPTIONS | PLAN_OPTIONS | SLICE_OPTION | ENGINE_OPTIONS | RECORD_OPTIONS |
                                   SCORE_OPTIONS | FILE_OPTION,
                               run};
