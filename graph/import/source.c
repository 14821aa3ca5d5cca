/* Finds and opens the files of a checkpoint. */
#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/numbers.h"
#include "base/text.h"
#include "graph/import/checkpoint.h"
#include "io/system.h"

typedef loomstep_status opener(const char *path, ls_tensor_file **out, loomstep_error *err);

static loomstep_status add_file(ls_checkpoint *saved, opener *open_file, const char *path) {
    loomstep_error *err = saved->err;
    LS_NEED(path);
    LS_APPEND(saved->pool, saved->files, saved->file_count, NULL);
    ls_tensor_file **file = &saved->files[saved->file_count - 1];
    LS_TRY(open_file(path, file, err));
    int count;
    const ls_tensor *tensors = ls_tensor_file_tensors(*file, &count);
    LS_TRY(ls_checkpoint_check_room(saved, count));
    for (int i = 0; i < count; i++) LS_TRY(ls_checkpoint_add(saved, tensors[i]));
    return LOOMSTEP_OK;
}

/* A PyTorch archive starts with its pickle. A safetensors file may start like a pickle, but then comes its header. */
static bool is_pickle(const char *start, size_t length) {
    enum { HEADER_START = 8 };
    if (length <= HEADER_START || start[HEADER_START] == '{') return false;
    if (memcmp(start, "PK", 2) == 0) return memmem(start, length, "/data.pkl", strlen("/data.pkl"));
    return start[0] == '\x80' && start[1] >= 2 && start[1] <= 5;
}

static loomstep_status read_file(ls_checkpoint *saved) {
    const char *path = saved->source;
    char start[512] = {0};
    int fd;
    struct stat info;
    LS_TRY(ls_open_to_read(path, O_NONBLOCK, &fd, &info, saved->err));
    ssize_t length = pread(fd, start, sizeof start, 0);
    close(fd);
    if (is_pickle(start, (size_t)LS_MAX(length, 0)))
        return ls_reject(saved->err,
                         "%s is a Python pickle. The Python package reads those, without running code from them: "
                         "python -m loomstep import %s -o DIR",
                         path, path);
    if (ls_ends_with(path, ".npy"))
        return ls_reject(saved->err, "%s holds one array; give the folder that holds all the model's", path);
    bool zipped = memcmp(start, "PK\3\4", 4) == 0 || ls_ends_with(path, ".npz");
    return add_file(saved, zipped ? ls_npz_open : ls_safetensors_open, path);
}

static int is_array(const struct dirent *entry) {
    return entry->d_name[0] != '.' && ls_ends_with(entry->d_name, ".npy");
}

static int is_archive(const struct dirent *entry) {
    return entry->d_name[0] != '.' &&
           (ls_ends_with(entry->d_name, ".npz") || ls_ends_with(entry->d_name, ".safetensors"));
}

static int is_named_like_pickle(const struct dirent *entry) {
    static const char *const ENDINGS[] = {".pkl", ".pt", ".pth", ".bin", ".ckpt"};
    for (int i = 0; entry->d_name[0] != '.' && i < LS_COUNT(ENDINGS); i++)
        if (ls_ends_with(entry->d_name, ENDINGS[i])) return true;
    return false;
}

typedef struct listing {
    const char **paths;
    int count;
} listing;

static loomstep_status list(ls_checkpoint *saved, const char *folder, int (*wanted)(const struct dirent *),
                            listing *out) {
    struct dirent **entries;
    int count = scandir(folder, &entries, wanted, alphasort);
    if (count < 0) return ls_fail_errno(saved->err, errno, "list", folder);
    *out = (listing){ls_pool_alloc(saved->pool, (size_t)count, sizeof *out->paths), count};
    bool complete = out->paths;
    const char *slash = ls_ends_with(folder, "/") ? "" : "/";
    for (int i = 0; i < count; i++) {
        if (complete) out->paths[i] = ls_pool_format(saved->pool, "%s%s%s", folder, slash, entries[i]->d_name);
        complete = complete && out->paths[i];
        free(entries[i]);
    }
    free(entries);
    return complete ? LOOMSTEP_OK : ls_out_of_memory(saved->err);
}

static loomstep_status read_folder(ls_checkpoint *saved) {
    loomstep_error *err = saved->err;
    const char *checkout = ls_pool_format(saved->pool, "%s/model/0.npy", saved->source);
    LS_NEED(checkout);
    /* A clone of OpenAI's repository. */
    if (access(checkout, F_OK) == 0) LS_NEED(saved->source = ls_pool_format(saved->pool, "%s/model", saved->source));
    listing arrays = {0}, whole = {0};
    LS_TRY(list(saved, saved->source, is_array, &arrays));
    LS_TRY(list(saved, saved->source, is_archive, &whole));
    if (!whole.count) LS_TRY(list(saved, saved->source, is_named_like_pickle, &whole));
    enum { FEWEST_ARRAYS = 3 }; /* fewer are results that someone saved here */
    if (arrays.count >= FEWEST_ARRAYS || (arrays.count && !whole.count)) {
        for (int i = 0; i < arrays.count; i++) LS_TRY(add_file(saved, ls_npy_open, arrays.paths[i]));
        return LOOMSTEP_OK;
    }
    if (!whole.count) return ls_reject(err, "%s holds no .npy, .npz or .safetensors file", saved->source);
    /* Training leaves its last step in the first, and its best model in the second. */
    if (whole.count > 1)
        return ls_reject(err, "%s holds several weight files; name one, such as %s", saved->source,
                         whole.paths[ls_ends_with(whole.paths[0], "/checkpoint.safetensors")]);
    saved->source = whole.paths[0];
    return read_file(saved);
}

loomstep_status ls_checkpoint_read(ls_checkpoint *saved) {
    struct stat info;
    return stat(saved->source, &info) == 0 && S_ISDIR(info.st_mode) ? read_folder(saved) : read_file(saved);
}
