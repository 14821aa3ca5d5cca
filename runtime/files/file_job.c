/* A job from a file of records to a file of results: transform and score. */
#include <stdlib.h>
#include <string.h>

#include "io/hash.h"
#include "io/json_text.h"
#include "io/records.h"
#include "runtime/files/fingerprint.h"
#include "runtime/files/gather.h"
#include "runtime/files/results.h"
#include "runtime/files/source.h"
#include "runtime/files/units.h"

enum { NOTE_FORMAT = 1, MOST_WORKERS = 16 };

typedef struct file_job {
    ls_job job; /* first, so that its callbacks find the rest */
    loomstep_job_options options;
    const char *input_path;
    const ls_output_form *form;
    ls_source *source;
    ls_results results;
    json_t *identity;
    uint64_t input_hash; /* of the records so far */
    bool store_opened;
    ls_text shown;
} file_job;

static bool is_abandoned(void *job) {
    return atomic_load(((ls_job *)job)->abandoned);
}

static loomstep_status reject_change(const file_job *f, const char *how, long long number, loomstep_error *err) {
    return ls_reject(
        err, "%s: cannot resume, because the input has changed: %s record %lld; leave out --resume to start again",
        f->results.path, how, number);
}

static loomstep_status index_record(file_job *f, const ls_source_record *record, loomstep_error *err) {
    f->shown.length = 0;
    if (f->form->needs_text) {
        ls_text_append(&f->shown, (const char *)&(ls_shown_tokens){record->added_before}, sizeof(ls_shown_tokens));
        ls_text_append(&f->shown, (const char *)((const int32_t *)record->tokens + record->added_before),
                       (size_t)(record->length - record->added_before - record->added_after) * sizeof(int32_t));
        if (f->shown.failed) return ls_out_of_memory(err);
    }
    ls_index_entry entry = {record->id, record->length, {f->shown.data, f->shown.length}};
    return ls_record_index_add(&f->results.index, entry, err);
}

static loomstep_status note_record(void *context, const ls_source_record *record, bool *wanted, loomstep_error *err) {
    file_job *f = context;
    const ls_row_store *store = &f->results.store;
    const ls_origin *origin = record->origin;
    LS_TRY(index_record(f, record, err));
    f->input_hash = ls_hash(&origin->input_hash, sizeof origin->input_hash, f->input_hash);
    *wanted = ls_rank_of_row(&f->results.plan->group, origin->row) == f->results.plan->group.rank;
    if (!*wanted) {
        atomic_fetch_add(&f->job.earlier_work, record->length + 1);
        return is_abandoned(f) ? ls_fail(err, LOOMSTEP_CANCELLED, "cancelled") : LOOMSTEP_OK;
    }
    ls_row_mark mark = store->resumed ? ls_row_store_find_mark(store, origin->row) : (ls_row_mark){0};
    if (!mark.input_hash) return LOOMSTEP_OK;
    if (is_abandoned(f)) return ls_fail(err, LOOMSTEP_CANCELLED, "cancelled");
    if (mark.input_hash != origin->input_hash) return reject_change(f, "it differs at", origin->number, err);
    *wanted = !ls_row_store_is_intact(store, origin->row, origin->first_token, record->length, mark.output_hash);
    if (!*wanted) atomic_fetch_add(&f->job.earlier_work, record->length + 1);
    return LOOMSTEP_OK;
}

static loomstep_status read_records(ls_job *job, ls_chunk_limits limits, ls_chunk *chunk, bool *last, double *fraction,
                                    loomstep_error *err) {
    file_job *f = (file_job *)job;
    LS_TRY(ls_source_read(f->source, limits, chunk, last, fraction, err));
    int64_t records = f->results.index.records;
    return *last && ls_row_store_has_marks_from(&f->results.store, records)
               ? reject_change(f, "it ends after", records, err)
               : LOOMSTEP_OK;
}

static loomstep_status keep_rows(ls_job *job, const ls_chunk *chunk, int record, int output, int64_t position,
                                 int count, float *values, loomstep_error *err) {
    const ls_results *results = &((file_job *)job)->results;
    ls_origin *origin = &chunk->origins[record];
    if (results->dtype == LS_F16 && !ls_narrow_in_place(values, (size_t)count * ls_results_width(results, output))) {
        ls_error_set(err, LOOMSTEP_NOT_FINITE, "'%s' is too large for float16; leave out --dtype",
                     results->plan->outputs[output].name);
        ls_job_locate(job, chunk, record, err);
        return LOOMSTEP_NOT_FINITE;
    }
    int64_t row = results->store.files[output].per_token ? origin->first_token + position : origin->row;
    return ls_row_store_put(&results->store, output, row, count, values, &origin->output_hash, err);
}

static loomstep_status mark_done(ls_job *job, const ls_origin *origin, loomstep_error *err) {
    ls_row_mark mark = {origin->input_hash, origin->output_hash};
    return ls_row_store_mark(&((file_job *)job)->results.store, origin->row, mark, err);
}

static loomstep_status finish(ls_job *job, loomstep_error *err) {
    file_job *f = (file_job *)job;
    const loomstep_group *group = &f->results.plan->group;
    LS_TRY(ls_group_agree(group, f->input_hash, "their input", err));
    if (group->size > 1) LS_TRY(ls_gather_rows(&f->results, err));
    if (group->rank == 0) LS_TRY(f->form->write(&f->results, err));
    if (group->rank == 0) LS_TRY(ls_row_store_commit(&f->results.store, f->results.note_text, err));
    /* The others keep their rows until the output is there. */
    return ls_group_agree(group, 0, "their end", err);
}

static loomstep_status choose_form(file_job *f, loomstep_error *err) {
    const char *path = f->results.path;
    bool to_standard_output = strcmp(path, "-") == 0 || strcmp(path, "/dev/stdout") == 0;
    f->results.store.path = to_standard_output ? NULL : path;
    if (f->options.flags & LOOMSTEP_HEAT_MAP)
        f->form = &LS_HEAT_MAP_FORM;
    else if (to_standard_output || ls_ends_with(path, ".csv") || ls_ends_with(path, ".tsv"))
        f->form = &LS_TABLE_FORM;
    else if (ls_array_format_of(path) != LS_NOT_ARRAYS)
        f->form = &LS_ARRAYS_FORM;
    else
        return ls_reject(err, "%s: the output's name must end in .npy or .npz, or in .safetensors, .csv or .tsv", path);
    return LOOMSTEP_OK;
}

static loomstep_status check_scoring(const file_job *f, loomstep_error *err) {
    const ls_graph *graph = &f->results.plan->graph;
    ls_port total = graph->outputs[0].port, each = graph->outputs[graph->output_count - 1].port;
    if (!ls_node_is(&graph->nodes[total.node], "nll") || total.output != 0 || graph->output_count > 2 ||
        each.node != total.node || each.output != graph->output_count - 1)
        return ls_reject(err, "scoring needs a plan whose output is a node with the op nll, and perhaps its .each");
    if (f->options.units || f->options.flags & (LOOMSTEP_HALF_OUTPUT | LOOMSTEP_HEAT_MAP))
        return ls_reject(err, "--units, --dtype and --heat-map are for transform, not for score");
    return LOOMSTEP_OK;
}

static loomstep_status lay_out_rows(file_job *f, loomstep_error *err) {
    ls_results *results = &f->results;
    const loomstep_port *outputs = results->plan->outputs, *narrowest = outputs;
    ls_row_store *store = &results->store;
    store->count = results->plan->graph.output_count;
    for (const loomstep_port *port = outputs; port < outputs + store->count; port++) {
        if (port->kind == LOOMSTEP_FIXED)
            return ls_reject(err, "the output '%s' is the same for every record; use `run` for it", port->name);
        if (port->width < narrowest->width) narrowest = port;
    }
    if (f->options.units)
        LS_TRY(ls_units_parse(f->options.units, narrowest, &results->pool, &f->job.units, &f->job.unit_count, err));
    LS_NEW(&results->pool, store->files, store->count);
    for (int i = 0; i < store->count; i++)
        store->files[i] =
            (ls_row_file){.row_bytes = (size_t)ls_results_width(results, i) * ls_dtype_size(results->dtype),
                          .per_token = outputs[i].kind == LOOMSTEP_PER_TOKEN};
    return LOOMSTEP_OK;
}

/* The coarsest that any device uses. */
static ls_dtype precision_of(const ls_placement *placement) {
    ls_dtype coarsest = LS_F32;
    for (int r = 0; r < placement->replica_count; r++) {
        const ls_schedule *schedule = &placement->replicas[r]->schedule;
        for (const ls_step *step = schedule->steps; step < schedule->steps + schedule->step_count; step++)
            if (step->kind == LS_COMPUTE) coarsest = LS_MAX(coarsest, step->quote.piece.precision);
    }
    return coarsest;
}

/* An option need not be UTF-8, so its hash stands for it. */
static json_t *option_as_json(const char *value) {
    return value ? ls_hash_as_json(ls_hash(value, strlen(value), 0)) : json_false();
}

static loomstep_status make_note(ls_results *results, loomstep_error *err) {
    const ls_graph *model = &results->plan->model->graph;
    results->note = json_pack("{s:o, s:s, s:s%, s:o, s:s}", "format", json_sprintf("loomstep-%d", NOTE_FORMAT),
                              "version", LS_VERSION, "model", model->name,
                              (size_t)ls_excerpt_length((ls_span){model->name, strlen(model->name)}), "model_hash",
                              ls_hash_as_json(ls_hash_model(model, results->workers)), "precision",
                              ls_dtype_name(precision_of(&results->plan->placement)));
    LS_NEED(results->note_text = ls_json_text(results->note, JSON_ENSURE_ASCII));
    return LOOMSTEP_OK;
}

/* What a resumed job must share with the one before it. The devices and the batch are not part of it. */
static loomstep_status identify(file_job *f, loomstep_error *err) {
    const ls_results *results = &f->results;
    const loomstep_job_options *options = &f->options;
    uint64_t input, outputs = 0;
    LS_TRY(ls_hash_input(f->input_path, results->workers, &input, err));
    for (const loomstep_port *port = results->plan->outputs; port < results->plan->outputs + results->store.count;
         port++)
        outputs = ls_hash(port->name, strlen(port->name), outputs);
    const struct {
        const char *name;
        json_t *value;
    } parts[] = {{"Loomstep's version", json_string(LS_VERSION)},
                 {"the model", json_incref(json_object_get(results->note, "model_hash"))},
                 {"the model's name", json_incref(json_object_get(results->note, "model"))},
                 {"the precision", json_incref(json_object_get(results->note, "precision"))},
                 {"the input", input ? ls_hash_as_json(input) : json_null()},
                 {"the choice of outputs", ls_hash_as_json(outputs)},
                 {"--input-format", option_as_json(options->input_format)},
                 {"--column", option_as_json(options->column)},
                 {"--id-column", option_as_json(options->id_column)},
                 {"--wild-type", option_as_json(options->wild_type)},
                 {"--units", option_as_json(options->units)},
                 {"--scan", json_boolean(options->flags & LOOMSTEP_SCAN)},
                 {"--dtype", json_string(ls_dtype_name(results->dtype))}};
    f->identity = json_object();
    bool failed = false;
    for (int i = 0; i < LS_COUNT(parts); i++)
        failed |= json_object_set_new(f->identity, parts[i].name, parts[i].value) != 0;
    return failed ? ls_out_of_memory(err) : LOOMSTEP_OK;
}

static loomstep_status prepare(file_job *f, loomstep_error *err) {
    ls_results *results = &f->results;
    const loomstep_plan *plan = results->plan;
    if (plan->input_count != 1 || plan->inputs[0].kind != LOOMSTEP_PER_TOKEN)
        return ls_reject(err, "%s does not take one sequence a record; use `run` for other graphs", plan->graph.file);
    bool takes_text = strcmp(plan->inputs[0].name, LS_TOKENS) == 0;
    ls_source_request request = {f->input_path,
                                 &f->options,
                                 takes_text ? plan->graph.tokenizer : NULL,
                                 plan->inputs,
                                 note_record,
                                 is_abandoned,
                                 f,
                                 .predicted = ls_predicted_ids(&plan->graph, plan->inputs[0].name, NULL)};
    if (results->scoring) LS_TRY(check_scoring(f, err));
    LS_TRY(ls_source_open(&request, &f->source, err));
    LS_TRY(choose_form(f, err));
    LS_TRY(lay_out_rows(f, err));
    LS_TRY(ls_workers_create(LS_MIN(ls_usable_cores(), MOST_WORKERS), &results->workers, err));
    LS_TRY(make_note(results, err));
    LS_TRY(f->form->prepare(results, err));
    LS_TRY(identify(f, err));
    LS_TRY(ls_join_ranks(results, f->identity, f->input_path, err));
    f->store_opened = true;
    LS_TRY(ls_row_store_open(&results->store, f->identity, f->options.flags & LOOMSTEP_RESUME, err));
    int fd;
    LS_TRY(ls_row_store_scratch(&results->store, &fd, err));
    return ls_record_index_open(&results->index, fd, ls_row_store_name(&results->store), err);
}

/* A job that would fail again leaves nothing, but it never takes away what an earlier one left. */
static void release(file_job *f, loomstep_status status, loomstep_error *err) {
    ls_results *results = &f->results;
    bool hopeless = status == LOOMSTEP_BAD_INPUT || status == LOOMSTEP_NOT_FINITE;
    bool keep = status != LOOMSTEP_OK && (!hopeless || results->store.resumed);
    ls_record_index_close(&results->index);
    if (f->store_opened && ls_row_store_close(&results->store, keep) && !hopeless && err) {
        size_t used = strlen(err->message);
        snprintf(err->message + used, sizeof err->message - used, "; add --resume to go on from %.300s",
                 results->store.folder);
    }
    ls_source_close(f->source);
    ls_workers_destroy(results->workers);
    json_decref(results->note);
    free(results->note_text);
    json_decref(f->identity);
    free(f->shown.data);
    ls_pool_free(&results->pool);
}

static loomstep_status run(loomstep_engine *engine, const char *input_path, const char *output_path,
                           const loomstep_job_options *given, bool scoring, loomstep_error *err) {
    file_job f = {.job = {.read = read_records,
                          .read_may_block = true,
                          .keep = keep_rows,
                          .kept = mark_done,
                          .finish = finish,
                          .input_name = ls_input_name(input_path)},
                  .input_path = input_path};
    LS_TRY(ls_read_options(given, &f.options, sizeof f.options, err));
    f.results = (ls_results){engine->plan, output_path, &f.job, scoring,
                             f.options.flags & LOOMSTEP_HALF_OUTPUT ? LS_F16 : LS_F32};
    LS_TRY(ls_engine_take_turn_to_infer(engine, err));
    loomstep_status status = prepare(&f, err);
    if (status == LOOMSTEP_OK) status = ls_engine_run_job(engine, &f.job, &f.options, err);
    release(&f, status, err);
    pthread_mutex_unlock(&engine->turn);
    return status;
}

loomstep_status loomstep_engine_transform(loomstep_engine *engine, const char *input_path, const char *output_path,
                                          const loomstep_job_options *options, loomstep_error *err) {
    LS_GIVEN(engine);
    LS_GIVEN(input_path);
    LS_GIVEN(output_path);
    return run(engine, input_path, output_path, options, false, err);
}

loomstep_status loomstep_engine_score(loomstep_engine *engine, const char *input_path, const char *output_path,
                                      const loomstep_job_options *options, loomstep_error *err) {
    LS_GIVEN(engine);
    LS_GIVEN(input_path);
    LS_GIVEN(output_path);
    return run(engine, input_path, output_path, options, true, err);
}
