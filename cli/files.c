#include "files.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

bool has_suffix(const char *path, const char *suffix) {
    size_t length = strlen(path), wanted = strlen(suffix);
    return length >= wanted && strcasecmp(path + length - wanted, suffix) == 0;
}

static bool is_same_file(const struct stat *a, const struct stat *b) {
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

/* /dev/stdout is a regular file when the shell has redirected it, and what that holds must stay. -1 for no stream. */
static int standard_stream_of(const struct stat *about) {
    struct stat stream;
    for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++)
        if (fstat(fd, &stream) == 0 && is_same_file(about, &stream)) return fd;
    return -1;
}

static bool names_a_descriptor(const char *path) {
    return fnmatch("/dev/fd/*", path, FNM_PATHNAME) == 0 || fnmatch("/proc/*/fd/*", path, FNM_PATHNAME) == 0;
}

static bool is_written_in_place(const char *path) {
    struct stat about;
    if (names_a_descriptor(path)) return true;
    return stat(path, &about) == 0 && (!S_ISREG(about.st_mode) || standard_stream_of(&about) >= 0);
}

static FILE *open_in_place(const char *path) {
    struct stat about;
    int stream = stat(path, &about) == 0 ? standard_stream_of(&about) : -1;
    if (stream >= 0) return fdopen(fcntl(stream, F_DUPFD_CLOEXEC, 0), "w");
    int flags = names_a_descriptor(path) ? fcntl((int)strtol(strrchr(path, '/') + 1, NULL, 10), F_GETFL) : 0;
    return fopen(path, flags > 0 && flags & O_APPEND ? "ae" : "we");
}

/* Where a write to `path` would land, through any links. False if the name is too long. */
static bool find_target(const char *path, char target[PATH_MAX]) {
    enum { MOST_LINKS = 40 };
    char folder[PATH_MAX], real[PATH_MAX], link[PATH_MAX], next[PATH_MAX];
    if (snprintf(next, PATH_MAX, "%s", path) >= PATH_MAX) return false;
    for (int links = 0; links < MOST_LINKS; links++) {
        const char *slash = strrchr(next, '/'), *name = slash ? slash + 1 : next;
        snprintf(folder, PATH_MAX, "%.*s.", (int)(name - next), next);
        if (!realpath(folder, real)) return snprintf(target, PATH_MAX, "%s", next) < PATH_MAX;
        if (snprintf(target, PATH_MAX, "%s/%s", real, name) >= PATH_MAX) return false;
        int length = (int)readlink(target, link, sizeof link);
        if (length <= 0) return true;
        if (snprintf(next, PATH_MAX, "%s/%.*s", *link == '/' ? "" : real, length, link) >= PATH_MAX) return false;
    }
    return false;
}

loomstep_status draft_open(draft *self, const char *path, loomstep_error *error) {
    *self = (draft){.path = path};
    bool in_place = is_written_in_place(path);
    if (!in_place && (!find_target(path, self->target) ||
                      snprintf(self->temporary, PATH_MAX, "%s.%d.partial", self->target, (int)getpid()) >= PATH_MAX))
        return REFUSE(error, "%.200s: the name is too long, or its links never end", path);
    self->file = in_place ? open_in_place(path) : fopen(self->temporary, "we");
    if (!self->file) return REFUSE(error, "%s: cannot write: %s", path, strerror(errno));
    struct stat old;
    if (!in_place && stat(path, &old) == 0) (void)fchmod(fileno(self->file), old.st_mode & 0777);
    return LOOMSTEP_OK;
}

loomstep_status draft_keep(draft *self, loomstep_error *error) {
    bool written = !ferror(self->file);
    written &= fclose(self->file) == 0;
    self->file = NULL;
    if (written && (!self->temporary[0] || rename(self->temporary, self->target) == 0)) return LOOMSTEP_OK;
    FAIL(error, LOOMSTEP_IO_ERROR, "%s: cannot write: %s", self->path, strerror(errno));
    if (self->temporary[0]) unlink(self->temporary);
    return LOOMSTEP_IO_ERROR;
}

void draft_discard(draft *self) {
    if (!self->file) return;
    fclose(self->file);
    self->file = NULL;
    if (self->temporary[0]) unlink(self->temporary);
}

loomstep_status put_text(const char *path, char *text, loomstep_error *error) {
    draft out = {.file = stdout};
    loomstep_status status = path ? draft_open(&out, path, error) : LOOMSTEP_OK;
    if (status == LOOMSTEP_OK) fputs(text, out.file);
    loomstep_text_free(text);
    return path && status == LOOMSTEP_OK ? draft_keep(&out, error) : status;
}

loomstep_status protect_input(const char *input, const char *output, loomstep_error *error) {
    struct stat in, out;
    if (!input || !output) return LOOMSTEP_OK;
    bool found = (strcmp(input, "-") == 0 ? fstat(STDIN_FILENO, &in) : stat(input, &in)) == 0;
    bool same = found && stat(output, &out) == 0 && S_ISREG(in.st_mode) && is_same_file(&in, &out);
    return same ? REFUSE(error, "%s is an input, so it cannot also be written", output) : LOOMSTEP_OK;
}

loomstep_status keep_apart(const char *output, const char *other, loomstep_error *error) {
    char first[PATH_MAX], second[PATH_MAX];
    bool same = output && other && !is_written_in_place(output) && find_target(output, first) &&
                find_target(other, second) && strcmp(first, second) == 0;
    return same ? REFUSE(error, "%s would be written twice; give each output a name of its own", output) : LOOMSTEP_OK;
}
