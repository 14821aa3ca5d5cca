/* From the user's files to the spools. Every fault in the data is found here, before the first update. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/c_locale.h"
#include "io/hash.h"
#include "io/records.h"
#include "io/system.h"
#include "runtime/files/source.h"
#include "runtime/train/trainer.h"

typedef struct intake {
    ls_trainer *trainer;
    const char *path;
    ls_spool *spool, *held_out; /* the second may be NULL */
} intake;

/* Leaves *names NULL after the last. */
static ls_span take_class(const char **names) {
    const char *name = *names;
    size_t length = strcspn(name, ",");
    *names = name[length] ? name + length + 1 : NULL;
    return ls_strip((ls_span){name, length});
}

/* Returns how many names there are, and sets *index if one is the label. */
static int find_class(const char *names, ls_span label, int *index) {
    int count = 0;
    for (; names; count++) {
        ls_span known = take_class(&names);
        if (known.length == label.length && memcmp(known.data, label.data, label.length) == 0) *index = count;
    }
    return count;
}

static bool repeats_a_class(const char *names) {
    int later = LS_NONE;
    while (names && later == LS_NONE) {
        ls_span name = take_class(&names);
        find_class(names, name, &later);
    }
    return later != LS_NONE;
}

static loomstep_status read_label(const intake *in, ls_span text, float *label, loomstep_error *err) {
    const ls_training *training = in->trainer->training;
    const char *names = training->options.classes;
    int index = LS_NONE, classes = training->objective.classes;
    ls_label copy = {""};
    char *end;
    text = ls_strip(text);
    if (!text.length) return ls_reject(err, "it has no label");
    memcpy(copy.text, text.data, (size_t)ls_excerpt_length(text));
    if (names) {
        find_class(names, text, &index);
        *label = (float)index;
        return index >= 0 ? LOOMSTEP_OK : ls_reject(err, "the label '%s' is none of the classes %s", copy.text, names);
    }
    *label = strtof_l(copy.text, &end, ls_c_locale());
    bool number = (size_t)(end - copy.text) == text.length && isfinite(*label);
    if (training->objective.kind == LS_REGRESSION)
        return number ? LOOMSTEP_OK : ls_reject(err, "the label '%s' is not a finite number", copy.text);
    if (number && *label >= 0 && *label < (float)classes && *label == floorf(*label)) return LOOMSTEP_OK;
    return ls_reject(err, "the label '%s' is not a class from 0 to %d; --classes gives them other names", copy.text,
                     classes - 1);
}

static loomstep_status check_record(const intake *in, const ls_source_record *record, float *label,
                                    loomstep_error *err) {
    const ls_training *training = in->trainer->training;
    if (!training->objective.labelled) return LOOMSTEP_OK;
    if (record->length > training->window)
        return ls_reject(err,
                         "it has %lld tokens, and a label needs them all in one window of %d: give a larger --window",
                         (long long)record->length, training->window);
    return read_label(in, record->id, label, err);
}

/* By its tokens, so that equal records fall on one side, whatever the seed. */
static bool is_held_out(const intake *in, const ls_source_record *record) {
    uint64_t hash = ls_hash(record->tokens, (size_t)record->length * sizeof(int32_t), 0);
    return in->held_out && ls_random_unit(&hash) < in->trainer->training->options.holdout;
}

static loomstep_status take_record(void *context, const ls_source_record *record, bool *wanted, loomstep_error *err) {
    const intake *in = context;
    const ls_objective *objective = &in->trainer->training->objective;
    const loomstep_job_options *options = &in->trainer->options;
    loomstep_error fault;
    float label = 0;
    *wanted = false;
    if (atomic_load(in->trainer->job.abandoned)) return ls_fail(err, LOOMSTEP_CANCELLED, "cancelled");
    bool empty = record->length == record->added_before + record->added_after;
    if (objective->labelled && empty && !ls_strip(record->id).length)
        return LOOMSTEP_OK; /* a spreadsheet's blank row */
    if (check_record(in, record, &label, &fault) != LOOMSTEP_OK) {
        ls_error_prefix(&fault, "record %lld: ", (long long)record->origin->number);
        ls_prefix_place(ls_input_name(in->path), record->origin->line, &fault);
        if (!(options->flags & LOOMSTEP_SKIP_BAD_RECORDS)) return ls_reject(err, "%s", fault.message);
        if (options->on_skipped) options->on_skipped(options->context, fault.message);
        return LOOMSTEP_OK;
    }
    int stop = objective->labelled ? LS_NONE : objective->stop;
    if (!objective->labelled && record->length + (stop != LS_NONE) < 2) return LOOMSTEP_OK; /* nothing to predict */
    return ls_spool_add(is_held_out(in, record) ? in->held_out : in->spool, record->tokens, (int32_t)record->length,
                        stop, label, err);
}

static bool should_stop(void *context) {
    return atomic_load(((intake *)context)->trainer->job.abandoned);
}

static loomstep_status read_file(intake *in, loomstep_error *err) {
    const ls_chunk_limits limits = {1 << 12, 1 << 20};
    const loomstep_plan *plan = in->trainer->engine->plan;
    const loomstep_port *input = &plan->inputs[LS_TOKEN_INPUT];
    ls_source_request request = {in->path,
                                 &in->trainer->options,
                                 strcmp(input->name, LS_TOKENS) == 0 ? plan->graph.tokenizer : NULL,
                                 input,
                                 take_record,
                                 should_stop,
                                 in,
                                 plan->training->options.label_column};
    const ls_objective *objective = &plan->training->objective;
    if (!objective->labelled)
        request.predicted = (ls_id_range){objective->first_token, objective->first_token + objective->classes};
    ls_source *source = NULL;
    loomstep_status status = ls_source_open(&request, &source, err);
    for (bool last = false; status == LOOMSTEP_OK && !last;) {
        ls_chunk *chunk = calloc(1, sizeof *chunk);
        status = chunk ? ls_source_read(source, limits, chunk, &last, &(double){0}, err) : ls_out_of_memory(err);
        ls_chunk_free(chunk);
    }
    ls_source_close(source);
    return status;
}

static loomstep_status open_course(ls_trainer *t, ls_course *course, bool for_training, loomstep_error *err) {
    const ls_training *training = t->training;
    const loomstep_train_options *o = &training->options;
    const char *folder = t->group->rank == 0 ? t->folder : ls_temporary_folder();
    int ids = LS_MAX(t->engine->plan->inputs[LS_TOKEN_INPUT].vocabulary, training->objective.stop + 1);
    *course = (ls_course){.labelled = training->objective.labelled,
                          for_training && !o->no_shuffle,
                          o->seed,
                          training->batch,
                          training->window,
                          for_training ? o->epochs : 1};
    LS_TRY(ls_spool_open(&course->spool, folder, ids, err));
    return ls_course_start(course, &t->pool, err);
}

loomstep_status ls_read_data(ls_trainer *t, loomstep_error *err) {
    const loomstep_train_options *o = &t->training->options;
    const ls_objective *objective = &t->training->objective;
    ls_spool *learnt = &t->course.spool, *held_out = &t->validation.spool;
    int names = find_class(o->classes, (ls_span){"", 0}, &(int){0});
    if (names && (objective->kind == LS_REGRESSION || names != objective->classes))
        return ls_reject(err, "--classes names %d, but the model tells %d apart", names,
                         objective->kind == LS_REGRESSION ? 0 : objective->classes);
    if (repeats_a_class(o->classes)) return ls_reject(err, "--classes has a name twice: %s", o->classes);
    LS_TRY(open_course(t, &t->course, true, err));
    LS_TRY(open_course(t, &t->validation, false, err));
    LS_TRY(read_file(&(intake){t, t->data_path, learnt, o->holdout > 0 ? held_out : NULL}, err));
    if (o->validation) LS_TRY(read_file(&(intake){t, o->validation, held_out}, err));
    const char *name = ls_input_name(t->data_path);
    if (!learnt->records) return ls_reject(err, "%s: no record is left to learn from", name);
    if (o->validation && !held_out->records)
        return ls_reject(err, "%s: there is no record to validate on", ls_input_name(o->validation));
    if (o->holdout > 0 && !held_out->records)
        return ls_reject(err, "%s: --holdout %g takes none of its %lld records", name, o->holdout,
                         (long long)learnt->records);
    LS_TRY(ls_spool_flush(learnt, err));
    return ls_spool_flush(held_out, err);
}
