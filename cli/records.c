#include "records.h"

#include <string.h>
#include <unistd.h>

loomstep_status run_on_records(pipeline *self, __typeof__(loomstep_engine_transform) *job, loomstep_error *error) {
    options *given = self->given;
    TRY(make_plan(self, error));
    TRY(start_engine(self, error));
    /* The progress line would run into the results. */
    if (!given->file && isatty(STDOUT_FILENO)) self->progress.visible = false;
    return job(self->engine, given->operands.words[1], given->file ? given->file : "-", &given->job, error);
}

static loomstep_status check(pipeline *self, loomstep_error *error) {
    options *given = self->given;
    char *text;
    meter_start(&self->progress, given->quiet, &given->job);
    TRY(loomstep_model_check(self->model, given->operands.words[1], &given->job, &text, error));
    meter_stop(&self->progress);
    return put_text(NULL, text, error);
}

loomstep_status check_records(options *given, loomstep_error *error) {
    given->model.weights = LOOMSTEP_WEIGHTS_OPTIONAL;
    given->placement_log = given->trace = NULL;
    for (const char *const *name = given->outputs.words; name < given->outputs.words + given->outputs.count; name++)
        if (strcmp(*name, "nll") == 0 || strcmp(*name, "nll.each") == 0) given->job.flags |= LOOMSTEP_CHECK_FOR_SCORING;
    return with_model(given, check, error);
}
