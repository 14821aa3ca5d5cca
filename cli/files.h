/* Reports on their way to files. */
#ifndef LOOMSTEP_CLI_FILES_H
#define LOOMSTEP_CLI_FILES_H

#include <limits.h>

#include "messages.h"

bool has_suffix(const char *path, const char *suffix);

/* A file under a temporary name until it is kept. A zeroed one is closed. */
typedef struct draft {
    FILE *file;
    const char *path;
    char target[PATH_MAX], temporary[PATH_MAX]; /* empty for a pipe, a device or a stream: those are written in place */
} draft;

loomstep_status draft_open(draft *self, const char *path, loomstep_error *error);
loomstep_status draft_keep(draft *self, loomstep_error *error);
void draft_discard(draft *self);

/* To standard output when `path` is NULL. Frees `text`. */
loomstep_status put_text(const char *path, char *text, loomstep_error *error);
/* Refuses an output that is the same file as an input. Either may be NULL. */
loomstep_status protect_input(const char *input, const char *output, loomstep_error *error);
/* Refuses two outputs that would replace each other. Either may be NULL. */
loomstep_status keep_apart(const char *output, const char *other, loomstep_error *error);

#endif
