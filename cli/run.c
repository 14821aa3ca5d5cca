#include <string.h>

#include "pipeline.h"

static loomstep_status match_input(const pipeline *self, const char *word, const char **paths, loomstep_error *error) {
    size_t length = strcspn(word, "=");
    suggestion hint = {.wrong = word, .length = length};
    if (!word[length]) return REFUSE(error, "--input needs NAME=FILE.npy, not '%s'", word);
    const loomstep_port *port;
    for (size_t i = 0; (port = loomstep_plan_input(self->plan, i)); i++) {
        suggest(&hint, port->name);
        if (strlen(port->name) != length || strncmp(port->name, word, length) != 0) continue;
        if (paths[i]) return REFUSE(error, "the input '%s' is given twice", port->name);
        paths[i] = word + length + 1;
        return LOOMSTEP_OK;
    }
    return REFUSE(error, "the chosen outputs need no input '%.*s'%s", (int)length, word, hint.text);
}

static loomstep_status run_graph(pipeline *self, loomstep_error *error) {
    options *given = self->given;
    const char *paths[MOST_REPEATS] = {0};
    char *text;
    if (!given->file || !has_suffix(given->file, ".npy")) choose_all_outputs(self, false);
    TRY(make_plan(self, error));
    if (loomstep_plan_input(self->plan, MOST_REPEATS))
        return REFUSE(error, "run takes at most %d inputs", MOST_REPEATS);
    for (int i = 0; i < given->inputs.count; i++) TRY(match_input(self, given->inputs.words[i], paths, error));
    TRY(start_engine(self, error));
    TRY(loomstep_engine_run_files(self->engine, paths, given->file, &given->job, &text, error));
    return put_text(NULL, text, error);
}

static loomstep_status run(options *given, loomstep_error *error) {
    return with_model(given, run_graph, error);
}

const command RUN_COMMAND = {"run",
                             "MODEL [--input NAME=FILE.npy]... [-o OUT.npz]",
                             "run any graph on plain tensors",
                             1,
                             1,
                             MODEL_OPTIONS | PLAN_OPTIONS | SLICE_OPTION | ENGINE_OPTIONS | TENSOR_OPTIONS |
                                 FILE_OPTION,
                             run};
