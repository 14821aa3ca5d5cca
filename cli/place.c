#include "pipeline.h"

static loomstep_report report_of(const options *given) {
    return given->json ? LOOMSTEP_REPORT_JSON : LOOMSTEP_REPORT_SUMMARY;
}

static loomstep_status place_model(pipeline *self, loomstep_error *error) {
    char *text;
    self->given->plan.flags |= LOOMSTEP_PREDICT;
    TRY(make_plan(self, error));
    if (self->given->file) {
        TRY(loomstep_plan_report(self->plan, LOOMSTEP_REPORT_YAML, &text, error));
        TRY(put_text(self->given->file, text, error));
    }
    TRY(loomstep_plan_report(self->plan, report_of(self->given), &text, error));
    return put_text(NULL, text, error);
}

static loomstep_status place_tasks(const options *given, loomstep_error *error) {
    const char *path = given->operands.words[0];
    char *text;
    if (given->plan.devices || given->plan.placement || given->plan.topology || given->placement_log)
        return REFUSE(error, "a task graph takes only --device-count, --objective, --json and -o");
    TRY(protect_input(path, given->file, error));
    uint32_t flags = given->objective_given ? given->plan.flags : LOOMSTEP_LOW_LATENCY;
    TRY(loomstep_place_tasks(path, given->device_count, flags, report_of(given), &text, error));
    return put_text(given->file, text, error);
}

static loomstep_status run(options *given, loomstep_error *error) {
    const char *path = given->operands.words[0];
    if (has_suffix(path, ".dot") || has_suffix(path, ".gv")) return place_tasks(given, error);
    if (given->device_count)
        return REFUSE(error, "--device-count is for a task graph; give a model --devices or --topology");
    if (given->model.weights == LOOMSTEP_WEIGHTS_REQUIRED) given->model.weights = LOOMSTEP_WEIGHTS_OPTIONAL;
    given->saves_plan = true;
    return with_model(given, place_model, error);
}

const command PLACE_COMMAND = {"place",
                               "MODEL | TASKS.dot",
                               "show a plan and its predicted cost; -o saves it",
                               1,
                               1,
                               MODEL_OPTIONS | PLAN_OPTIONS | SLICE_OPTION | TOPOLOGY_OPTION | PLACE_OPTIONS |
                                   TRAIN_SWITCH | TRAINING_PLAN_OPTIONS | FILE_OPTION,
                               run};
