#include <errno.h>
#include <string.h>

#include "pipeline.h"

typedef struct printer {
    FILE *file;
    enum { LINES, JSON_LINES, FASTA } form;
    long count;
    meter *progress;
} printer;

/* The size of the UTF-8 character that starts `text`, or 0. */
static size_t character_size(const unsigned char *text, size_t length) {
    if (text[0] < 0x80) return 1;
    size_t size = text[0] >= 0xf0 ? 4 : text[0] >= 0xe0 ? 3 : 2;
    if (text[0] < 0xc2 || text[0] > 0xf4 || size > length) return 0;
    unsigned code = text[0] & (0x7fU >> size);
    for (size_t i = 1; i < size; i++) {
        if ((text[i] & 0xc0) != 0x80) return 0;
        code = code << 6 | (text[i] & 0x3fU);
    }
    bool shortest = size == 2 || code >= (size == 3 ? 0x800U : 0x10000U);
    return shortest && code <= 0x10ffff && (code < 0xd800 || code > 0xdfff) ? size : 0;
}

/* A model of bytes can draw any, and a sample can end inside a character; the output is UTF-8 all the same. */
static void print_text(const printer *self, const unsigned char *text, size_t length) {
    for (size_t at = 0; at < length;) {
        size_t size = character_size(text + at, length - at);
        if (!size)
            fputs("\xef\xbf\xbd", self->file);
        else if (self->form == JSON_LINES && (text[at] == '"' || text[at] == '\\'))
            fprintf(self->file, "\\%c", text[at]);
        else if (self->form == JSON_LINES && text[at] < ' ')
            fprintf(self->file, text[at] == '\n' ? "\\n" : "\\u%04x", text[at]);
        else
            fwrite(text + at, 1, size, self->file);
        at += size ? size : 1;
    }
}

static int print_sample(void *context, const char *text, size_t length) {
    printer *self = context;
    self->count++;
    if (self->file == stdout) meter_stop(self->progress);
    if (self->form == FASTA) fprintf(self->file, ">sample_%ld\n", self->count);
    if (self->form == JSON_LINES) fputs("{\"text\": \"", self->file);
    print_text(self, (const unsigned char *)text, length);
    fputs(self->form == JSON_LINES ? "\"}\n" : "\n", self->file);
    return ferror(self->file);
}

static loomstep_status sample_to(pipeline *self, FILE *file, loomstep_error *error) {
    options *given = self->given;
    const char *path = given->file ? given->file : "";
    printer out = {file, .progress = &self->progress};
    if (has_suffix(path, ".jsonl")) out.form = JSON_LINES;
    if (has_suffix(path, ".fa") || has_suffix(path, ".fasta") || has_suffix(path, ".faa")) out.form = FASTA;
    TRY(make_plan(self, error));
    TRY(start_engine(self, error));
    given->generate.on_sample = print_sample;
    given->generate.context = &out;
    loomstep_status status = loomstep_engine_generate(self->engine, &given->generate, &given->job, error);
    given->generate.context = NULL;
    if (fflush(file) == 0 && !ferror(file)) return status;
    return FAIL(error, LOOMSTEP_IO_ERROR, "%s: cannot write: %s", *path ? path : "standard output", strerror(errno));
}

static loomstep_status generate(pipeline *self, loomstep_error *error) {
    const char *path = self->given->file;
    if (!path) return sample_to(self, stdout, error);
    draft out;
    TRY(draft_open(&out, path, error));
    loomstep_status status = sample_to(self, out.file, error);
    if (status == LOOMSTEP_OK) return draft_keep(&out, error);
    draft_discard(&out);
    return status;
}

/* Every token waits for the one before, so a window is one step. */
static loomstep_status run(options *given, loomstep_error *error) {
    enum { LARGEST_USUAL_BATCH = 1024 };
    loomstep_plan_options *plan = &given->plan;
    int count = given->generate.count ? given->generate.count : 1;
    if (given->file && has_suffix(given->file, ".gz"))
        return REFUSE(error, "%s: samples are not compressed; leave out the .gz", given->file);
    if (!given->outputs.count) add_word(&given->outputs, "logits");
    if (!plan->batch) plan->batch = count < LARGEST_USUAL_BATCH ? count : LARGEST_USUAL_BATCH;
    if (!plan->window) plan->window = 1;
    if (!given->objective_given) plan->flags |= LOOMSTEP_LOW_LATENCY;
    plan->flags |= LOOMSTEP_REPRODUCIBLE;
    return with_model(given, generate, error);
}

const command GENERATE_COMMAND = {"generate",
                                  "MODEL [--prompt TEXT] [-o OUT]",
                                  "draw samples from a language model",
                                  1,
                                  1,
                                  MODEL_OPTIONS | PLAN_OPTIONS | SLICE_OPTION | ENGINE_OPTIONS | GENERATE_OPTIONS |
                                      FILE_OPTION,
                                  run};
