#include "pipeline.h"

#include <string.h>

void choose_all_outputs(pipeline *self, bool per_record_only) {
    if (self->given->outputs.count) return;
    const loomstep_port *port;
    for (size_t i = 0; (port = loomstep_model_output(self->model, i)); i++)
        if (!per_record_only || port->kind == LOOMSTEP_PER_RECORD) add_word(&self->given->outputs, port->name);
}

static loomstep_status print_report(const loomstep_plan *plan, loomstep_report report, loomstep_error *error) {
    char *text;
    TRY(loomstep_plan_report(plan, report, &text, error));
    fputs(text, stderr);
    loomstep_text_free(text);
    return LOOMSTEP_OK;
}

loomstep_status make_plan(pipeline *self, loomstep_error *error) {
    options *given = self->given;
    given->plan.outputs = given->outputs.words;
    given->plan.output_count = (size_t)given->outputs.count;
    if (given->training || given->groups_given & TRAINING_PLAN_OPTIONS) given->plan.training = &given->train;
    if (given->placement_log) given->plan.flags |= LOOMSTEP_PREDICT;
    TRY(loomstep_plan_create(self->model, &given->plan, &self->plan, error));
    TRY(print_report(self->plan, LOOMSTEP_REPORT_WARNINGS, error));
    return given->log_placement ? print_report(self->plan, LOOMSTEP_REPORT_LINES, error) : LOOMSTEP_OK;
}

loomstep_status start_engine(pipeline *self, loomstep_error *error) {
    options *given = self->given;
    given->engine.measure = given->placement_log || given->trace;
    TRY(loomstep_engine_create(self->plan, &given->engine, &self->engine, error));
    meter_start(&self->progress, given->quiet, &given->job);
    if (given->plan.group && given->plan.group->rank > 0) given->job.on_skipped = NULL; /* rank 0 lists the same */
    return LOOMSTEP_OK;
}

static loomstep_status protect_inputs(const pipeline *self, const char *output, loomstep_error *error) {
    const options *given = self->given;
    /* `place -o` may save a plan over the one that it read. */
    const char *plan = given->saves_plan && output == given->file ? NULL : given->plan.placement;
    const char *named[] = {plan, given->plan.topology, given->job.wild_type, given->train.validation}, *file;
    for (size_t i = 0; i < sizeof named / sizeof *named; i++) TRY(protect_input(named[i], output, error));
    for (size_t i = 0; (file = loomstep_model_file(self->model, i)); i++) TRY(protect_input(file, output, error));
    for (int i = 0; i < given->operands.count; i++) TRY(protect_input(given->operands.words[i], output, error));
    for (int i = 0; i < given->inputs.count; i++)
        if ((file = strchr(given->inputs.words[i], '='))) TRY(protect_input(file + 1, output, error));
    return LOOMSTEP_OK;
}

/* Opened early, so that a bad path is found before hours of work. */
static loomstep_status open_logs(pipeline *self, loomstep_error *error) {
    const options *given = self->given;
    const char *written[] = {given->file, given->placement_log, given->trace};
    for (size_t i = 0; i < sizeof written / sizeof *written; i++) {
        TRY(protect_inputs(self, written[i], error));
        for (size_t j = 0; j < i; j++) TRY(keep_apart(written[i], written[j], error));
    }
    if (given->placement_log) TRY(draft_open(&self->placement_log, given->placement_log, error));
    return given->trace ? draft_open(&self->trace, given->trace, error) : LOOMSTEP_OK;
}

static loomstep_status write_log(pipeline *self, draft *log, loomstep_report report, loomstep_error *error) {
    char *text;
    if (!log->file) return LOOMSTEP_OK;
    TRY(self->engine ? loomstep_engine_report(self->engine, report, &text, error)
                     : loomstep_plan_report(self->plan, report, &text, error));
    fputs(text, log->file);
    loomstep_text_free(text);
    return draft_keep(log, error);
}

static loomstep_status go_through(pipeline *self, loomstep_status (*body)(pipeline *, loomstep_error *),
                                  loomstep_error *error) {
    TRY(loomstep_model_load(self->given->operands.words[0], &self->given->model, &self->model, error));
    TRY(open_logs(self, error));
    TRY(body(self, error));
    TRY(write_log(self, &self->placement_log, LOOMSTEP_REPORT_LOG, error));
    return write_log(self, &self->trace, LOOMSTEP_REPORT_TRACE, error);
}

loomstep_status with_model(options *given, loomstep_status (*body)(pipeline *, loomstep_error *),
                           loomstep_error *error) {
    pipeline self = {.given = given};
    loomstep_status status = go_through(&self, body, error);
    if (!meter_stop(&self.progress) && status == LOOMSTEP_CANCELLED) {
        const loomstep_error cancelled = *error;
        const char *advice = strchr(cancelled.message, ';');
        FAIL(error, status, "interrupted%.1000s", advice ? advice : "");
    }
    if (status == LOOMSTEP_OK && self.engine && (self.progress.latest.tokens || given->file) && !given->quiet)
        meter_summarise(&self.progress, given->file ? given->file : "standard output");
    draft_discard(&self.placement_log);
    draft_discard(&self.trace);
    loomstep_engine_free(self.engine);
    loomstep_plan_free(self.plan);
    loomstep_model_free(self.model);
    return status;
}
