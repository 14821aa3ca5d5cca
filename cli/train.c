#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "pipeline.h"

static loomstep_status train(pipeline *self, loomstep_error *error) {
    options *given = self->given;
    TRY(make_plan(self, error));
    TRY(start_engine(self, error));
    return loomstep_engine_train(self->engine, given->operands.words[1], given->file, &given->job, error);
}

static loomstep_status keep_logs_off_results(const options *given, loomstep_error *error) {
    static const char *const RESULTS[] = {"model.yaml", "model.safetensors", "metrics.jsonl", "checkpoint.safetensors"};
    for (size_t i = 0; i < sizeof RESULTS / sizeof *RESULTS; i++) {
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%s/%s", given->file, RESULTS[i]);
        TRY(keep_apart(given->placement_log, path, error));
        TRY(keep_apart(given->trace, path, error));
    }
    return LOOMSTEP_OK;
}

static loomstep_status run(options *given, loomstep_error *error) {
    if (!given->file) return REFUSE(error, "train needs -o DIR, the folder for the new model");
    given->training = true;
    given->train.no_shuffle = given->no_shuffle;
    if (given->model.weights != LOOMSTEP_WEIGHTS_RANDOM) {
        given->model.weights = LOOMSTEP_WEIGHTS_RANDOM_IF_UNNAMED;
        given->model.seed = given->train.seed;
    }
    /* The logs are opened first, and may lie in the folder. */
    bool made = (given->placement_log || given->trace) && mkdir(given->file, 0777) == 0;
    loomstep_status status = keep_logs_off_results(given, error);
    if (status == LOOMSTEP_OK) status = with_model(given, train, error);
    if (made && status != LOOMSTEP_OK) rmdir(given->file); /* only an empty one goes */
    size_t used = strlen(error->message);
    if (status == LOOMSTEP_BAD_INPUT && strstr(error->message, ": no tensor '"))
        snprintf(error->message + used, sizeof error->message - used, " (--init NODE gives a new node random weights)");
    return status;
}

const command TRAIN_COMMAND = {"train",
                               "MODEL DATA -o DIR",
                               "train or fine-tune a model",
                               2,
                               2,
                               MODEL_OPTIONS | PLAN_OPTIONS | SLICE_OPTION | ENGINE_OPTIONS | TRAIN_OPTIONS |
                                   TRAINING_PLAN_OPTIONS | FILE_OPTION,
                               run};
