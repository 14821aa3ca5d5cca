#include "io/tensor_file.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/c_locale.h"
#include "base/text.h"
#include "io/signatures.h"
#include "io/system.h"
#include "io/tensor_formats.h"

bool ls_tensor_checked_bytes(const ls_tensor *tensor, size_t element_size, size_t *bytes) {
    /* An empty axis must not hide an overflow of the others, which callers multiply too. */
    int64_t product = (int64_t)element_size;
    bool empty = false;
    for (int axis = 0; axis < tensor->rank; axis++) {
        int64_t extent = tensor->shape[axis];
        empty |= extent == 0;
        if (extent < 0 || (extent > 0 && __builtin_mul_overflow(product, extent, &product))) return false;
    }
    *bytes = empty ? 0 : (size_t)product;
    return true;
}

static bool is_web_page(const ls_tensor_file *file) {
    return file->size >= 9 && (ls_same_start(file->bytes, "<!doctype", 9) || ls_same_start(file->bytes, "<html", 5));
}

loomstep_status ls_tensor_file_reject_kind(const ls_tensor_file *file, const char *wanted, loomstep_error *err) {
    const char *kind =
        is_web_page(file) ? "a web page (from a failed download?)" : ls_recognise_file(file->bytes, file->size);
    return kind ? ls_reject(err, "this is %s, not %s", kind, wanted) : ls_reject(err, "this is not %s", wanted);
}

static loomstep_status map_descriptor(ls_tensor_file *file, int fd, const struct stat *info, const char *path,
                                      loomstep_error *err) {
    if (!S_ISREG(info->st_mode)) return ls_reject(err, "%s: tensors must be in a regular file, not a pipe", path);
    if (info->st_size == 0) return ls_reject(err, "%s: the file is empty", path);
    void *bytes = mmap(NULL, (size_t)info->st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (bytes == MAP_FAILED) return ls_fail_errno(err, errno, "map", path);
    file->bytes = bytes;
    file->size = (size_t)info->st_size;
    return LOOMSTEP_OK;
}

static loomstep_status map_file(ls_tensor_file *file, const char *path, loomstep_error *err) {
    int fd;
    struct stat info;
    LS_TRY(ls_open_to_read(path, O_NONBLOCK, &fd, &info, err));
    loomstep_status status = map_descriptor(file, fd, &info, path, err);
    close(fd);
    return status;
}

static loomstep_status load_safetensors(ls_tensor_file *file, const char *path, loomstep_error *err) {
    LS_TRY(map_file(file, path, err));
    loomstep_status status = ls_safetensors_parse(file, err);
    if (status != LOOMSTEP_OK) ls_error_prefix(err, "%s: ", path);
    return status;
}

static loomstep_status load_npz(ls_tensor_file *file, const char *path, loomstep_error *err) {
    LS_TRY(map_file(file, path, err));
    loomstep_status status = ls_npz_parse(file, err);
    if (status != LOOMSTEP_OK) ls_error_prefix(err, "%s: ", path);
    return status;
}

static loomstep_status load_npy(ls_tensor_file *file, const char *path, loomstep_error *err) {
    LS_TRY(map_file(file, path, err));
    loomstep_status status = ls_npy_parse(file, err);
    if (status != LOOMSTEP_OK) {
        ls_error_prefix(err, "%s: ", path);
        return status;
    }
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    size_t length = strlen(name) - (ls_ends_with(name, ".npy") ? strlen(".npy") : 0);
    LS_NEED(file->tensors[0].name = ls_pool_format(&file->pool, "%.*s", (int)length, name));
    return LOOMSTEP_OK;
}

static loomstep_status open_with(loomstep_status (*load)(ls_tensor_file *, const char *, loomstep_error *),
                                 const char *path, ls_tensor_file **out, loomstep_error *err) {
    LS_NEED(*out = calloc(1, sizeof **out));
    loomstep_status status = load(*out, path, err);
    if (status == LOOMSTEP_OK) return status;
    ls_tensor_file_close(*out);
    *out = NULL;
    return status;
}

loomstep_status ls_safetensors_open(const char *path, ls_tensor_file **out, loomstep_error *err) {
    return open_with(load_safetensors, path, out, err);
}

loomstep_status ls_npy_open(const char *path, ls_tensor_file **out, loomstep_error *err) {
    return open_with(load_npy, path, out, err);
}

loomstep_status ls_npz_open(const char *path, ls_tensor_file **out, loomstep_error *err) {
    return open_with(load_npz, path, out, err);
}

const ls_tensor *ls_tensor_file_tensors(const ls_tensor_file *file, int *count) {
    *count = file->count;
    return file->tensors;
}

void ls_tensor_file_close(ls_tensor_file *file) {
    if (!file) return;
    if (file->bytes) munmap((void *)file->bytes, file->size);
    ls_pool_free(&file->pool);
    free(file);
}
