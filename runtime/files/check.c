/* Reads and tokenizes a file as a job would, with no device and no output. */
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "io/records.h"
#include "runtime/files/source.h"
#include "runtime/handles.h"

typedef struct survey {
    loomstep_job_options given;
    loomstep_progress progress;
    int64_t shortest, longest, longest_number, empty, bad;
    double started, reported;
    bool cancelled;
} survey;

static loomstep_status count_record(void *context, const ls_source_record *record, bool *wanted, loomstep_error *err) {
    (void)err;
    survey *s = context;
    if (!s->progress.records || record->length < s->shortest) s->shortest = record->length;
    if (!s->progress.records || record->length > s->longest) {
        s->longest = record->length;
        s->longest_number = record->origin->number;
    }
    s->empty += record->length == record->added_before + record->added_after;
    s->progress.records++;
    s->progress.computed_tokens = s->progress.tokens += record->length;
    *wanted = true;
    return LOOMSTEP_OK;
}

static void count_bad_record(void *context, const char *message) {
    survey *s = context;
    s->bad++;
    if (s->given.on_skipped) s->given.on_skipped(s->given.context, message);
}

static bool should_stop(void *context) {
    survey *s = context;
    s->progress.seconds = ls_now() - s->started;
    if (!s->given.progress || s->cancelled || s->progress.seconds < s->reported + LS_TICK_SECONDS) return s->cancelled;
    s->reported = s->progress.seconds;
    return s->cancelled = s->given.progress(s->given.context, &s->progress);
}

static loomstep_status read_all(survey *s, ls_source *source, loomstep_error *err) {
    const ls_chunk_limits LIMITS = {1 << 13, 1 << 21};
    for (bool last = false; !last;) {
        if (should_stop(s)) return ls_fail(err, LOOMSTEP_CANCELLED, "cancelled");
        ls_chunk *chunk = calloc(1, sizeof *chunk);
        LS_NEED(chunk);
        loomstep_status status = ls_source_read(source, LIMITS, chunk, &last, &s->progress.fraction, err);
        s->progress.fraction = LS_MIN(s->progress.fraction, 0.999);
        ls_chunk_free(chunk);
        LS_TRY(status);
    }
    return LOOMSTEP_OK;
}

static loomstep_status sum_up(survey *s, const char *path, const char *format, char **out, loomstep_error *err) {
    long long records = s->progress.records, bad = s->bad;
    if (bad && !(s->given.flags & LOOMSTEP_SKIP_BAD_RECORDS))
        return ls_reject(err, "%s: %lld of %lld records %s bad; --on-error skip leaves %s out", ls_input_name(path),
                         bad, records + bad, bad == 1 ? "is" : "are", bad == 1 ? "it" : "them");
    ls_text text = {0};
    ls_text_printf(&text, "%s: %s, %lld record%s, %lld tokens", ls_input_name(path), format, records,
                   records == 1 ? "" : "s", (long long)s->progress.tokens);
    if (records)
        ls_text_printf(&text, " (from %lld to %lld, the longest being record %lld)", (long long)s->shortest,
                       (long long)s->longest, (long long)s->longest_number);
    if (s->empty) ls_text_printf(&text, ", %lld empty", (long long)s->empty);
    if (bad) ls_text_printf(&text, ", %lld skipped", bad);
    ls_text_append(&text, "\n", 1);
    s->progress.fraction = 1;
    if (s->given.progress) s->given.progress(s->given.context, &s->progress);
    return ls_text_finish(&text, out, err);
}

/* The tokenizer's input, or else the model's only one. */
static loomstep_status find_input(const ls_graph *graph, loomstep_port *input, loomstep_error *err) {
    int count = 0;
    for (const ls_node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
        if (node->body.op || (graph->tokenizer && strcmp(node->name, LS_TOKENS) != 0)) continue;
        *input = ls_public_port(node->name, node->body.outputs[0]);
        count++;
    }
    if (count == 1 && input->kind == LOOMSTEP_PER_TOKEN) return LOOMSTEP_OK;
    return ls_reject(err, "%s does not take one sequence a record; use `run` for other graphs", graph->file);
}

loomstep_status loomstep_model_check(const loomstep_model *model, const char *input_path,
                                     const loomstep_job_options *given, char **text, loomstep_error *err) {
    survey s = {.progress.fraction = -1, .started = ls_now()};
    loomstep_port input;
    LS_GIVEN(model);
    LS_GIVEN(input_path);
    LS_GIVEN(text);
    LS_TRY(ls_read_options(given, &s.given, sizeof s.given, err));
    LS_TRY(find_input(&model->graph, &input, err));
    loomstep_job_options options = s.given;
    options.on_skipped = count_bad_record;
    options.context = &s;
    /* With someone to tell, every bad record is listed, and not only the first. */
    if (s.given.on_skipped) options.flags |= LOOMSTEP_SKIP_BAD_RECORDS;
    ls_source_request request = {input_path, &options, model->graph.tokenizer, &input, count_record, should_stop, &s};
    if (options.flags & LOOMSTEP_CHECK_FOR_SCORING)
        request.predicted = ls_predicted_ids(&model->graph, input.name, "nll");
    ls_source *source;
    LS_TRY(ls_source_open(&request, &source, err));
    loomstep_status status = read_all(&s, source, err);
    if (status == LOOMSTEP_OK) status = sum_up(&s, input_path, ls_source_format(source), text, err);
    ls_source_close(source);
    return status;
}
