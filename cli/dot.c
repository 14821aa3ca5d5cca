#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "pipeline.h"

/* Layout is left to Graphviz's program, which spares every other command its plug-ins and fonts. */
static loomstep_status spawn_graphviz(const char *format, int from, int to, pid_t *child, loomstep_error *error) {
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, from, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, to, STDOUT_FILENO);
    int code = posix_spawnp(child, "dot", &actions, NULL, (char *const[]){"dot", "-T", (char *)format, NULL}, environ);
    posix_spawn_file_actions_destroy(&actions);
    return code ? FAIL(error, LOOMSTEP_IO_ERROR, "cannot start Graphviz's 'dot', which draws pictures: %s",
                       strerror(code))
                : LOOMSTEP_OK;
}

static loomstep_status render(const char *text, const char *format, draft *picture, loomstep_error *error) {
    int ends[2], outcome = -1;
    pid_t child = 0;
    if (pipe2(ends, O_CLOEXEC) != 0) return FAIL(error, LOOMSTEP_IO_ERROR, "cannot make a pipe: %s", strerror(errno));
    loomstep_status status = spawn_graphviz(format, ends[0], fileno(picture->file), &child, error);
    signal(SIGPIPE, SIG_IGN);
    close(ends[0]);
    if (status == LOOMSTEP_OK) dprintf(ends[1], "%s", text);
    close(ends[1]);
    TRY(status);
    waitpid(child, &outcome, 0);
    return outcome == 0 ? draft_keep(picture, error)
                        : FAIL(error, LOOMSTEP_IO_ERROR, "%s: Graphviz could not draw it", picture->path);
}

static loomstep_status draw(pipeline *self, loomstep_error *error) {
    static const char *const PICTURES[] = {".svg", ".png", ".pdf", ".jpg", ".jpeg", ".eps"};
    const char *path = self->given->file;
    char *text;
    bool placed = self->given->groups_given &
                  (PLAN_OPTIONS | SLICE_OPTION | TOPOLOGY_OPTION | TRAIN_SWITCH | TRAINING_PLAN_OPTIONS);
    if (placed) TRY(make_plan(self, error));
    TRY(placed ? loomstep_plan_report(self->plan, LOOMSTEP_REPORT_DOT, &text, error)
               : loomstep_model_dot(self->model, &text, error));
    for (size_t i = 0; path && i < sizeof PICTURES / sizeof *PICTURES; i++) {
        if (!has_suffix(path, PICTURES[i])) continue;
        draft picture;
        loomstep_status status = draft_open(&picture, path, error);
        if (status == LOOMSTEP_OK) status = render(text, PICTURES[i] + 1, &picture, error);
        draft_discard(&picture);
        loomstep_text_free(text);
        return status;
    }
    return put_text(path, text, error);
}

static loomstep_status run(options *given, loomstep_error *error) {
    if (given->model.weights == LOOMSTEP_WEIGHTS_REQUIRED) given->model.weights = LOOMSTEP_WEIGHTS_OPTIONAL;
    return with_model(given, draw, error);
}

const command DOT_COMMAND = {"dot",
                             "MODEL [-o FILE.svg]",
                             "draw the graph; with --devices, as it is placed",
                             1,
                             1,
                             MODEL_OPTIONS | PLAN_OPTIONS | SLICE_OPTION | TOPOLOGY_OPTION | TRAIN_SWITCH |
                                 TRAINING_PLAN_OPTIONS | FILE_OPTION,
                             run};
