#include "io/array_file.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

#include "base/numbers.h"
#include "base/text.h"
#include "io/json_text.h"
#include "io/system.h"
#include "io/zip_layout.h"

enum { ALIGNMENT = 64, NPY_HEADER = 128, NPY_PREAMBLE = 10, LONGEST_NAME = 4096, BLOCK = 1 << 20, ROUND_BLOCKS = 256 };
/* Room in a safetensors header for a tensor's type, three axes and two offsets. */
enum { SAFETENSORS_ENTRY = 192, LONGEST_ESCAPE = 6 };

static const struct {
    const char *npy, *safetensors;
} TYPE_NAMES[] = {
    [LS_F32] = {"<f4", "F32"}, [LS_F16] = {"<f2", "F16"}, [LS_I64] = {"<i8", "I64"}, [LS_U8] = {"|u1", "U8"}};

typedef struct packing {
    const ls_array_file *file;
    ls_pool pool;
    const char *note;
    int64_t lead, end;
    ls_text head, piece;
    char *buffers; /* a block for each worker */
    /* The round of blocks being moved. */
    const ls_stored_array *array;
    int64_t done, left;
    uint32_t checksums[ROUND_BLOCKS];
    atomic_int failure;
} packing;

ls_array_format ls_array_format_of(const char *path) {
    if (ls_ends_with(path, ".npy")) return LS_NPY;
    if (ls_ends_with(path, ".npz")) return LS_NPZ;
    return ls_ends_with(path, ".safetensors") ? LS_SAFETENSORS : LS_NOT_ARRAYS;
}

/* Whether a careless unzip would put a member of this name outside its folder. */
static bool leads_outside(const char *name) {
    return *name == '/' || strncmp(name, "../", strlen("../")) == 0 || strstr(name, "/../");
}

loomstep_status ls_array_file_lead(const ls_array_file *file, int64_t *lead, loomstep_error *err) {
    if (file->count < 1) return ls_reject(err, "%s: there is no output to write", file->path);
    if (file->format == LS_NPY && file->count > 1)
        return ls_reject(err, "%s: a .npy file holds one output, not %d; use .npz for several", file->path,
                         file->count);
    size_t bytes = (file->note ? strlen(file->note) : 0) + (file->format == LS_NPY ? NPY_HEADER : ALIGNMENT);
    for (int i = 0; file->format != LS_NPY && i < file->count; i++) {
        const char *name = file->arrays[i].tensor.name;
        if (strlen(name) > LONGEST_NAME) return ls_reject(err, "%s: the name '%.60s...' is too long", file->path, name);
        if (file->format == LS_NPZ && leads_outside(name))
            return ls_reject(err, "%s: '%s' would be a path out of the archive; give the output another name",
                             file->path, name);
        if (file->format == LS_SAFETENSORS && strcmp(name, "__metadata__") == 0)
            return ls_reject(err, "%s: the format keeps '%s' for itself; give the output another name", file->path,
                             name);
        for (int earlier = 0; earlier < i; earlier++)
            if (strcmp(name, file->arrays[earlier].tensor.name) == 0)
                return ls_reject(err, "%s: '%s' would be in it twice; give the output another name", file->path, name);
        bytes += SAFETENSORS_ENTRY + LONGEST_ESCAPE * strlen(name);
    }
    if (file->format == LS_NPZ)
        bytes = ls_zip_header_size(strlen(file->arrays[0].tensor.name) + strlen(".npy")) + NPY_HEADER;
    *lead = (int64_t)LS_ROUND_UP(bytes, ALIGNMENT);
    return LOOMSTEP_OK;
}

static int64_t data_size(const ls_stored_array *array) {
    size_t element = array->characters ? array->characters * sizeof(uint32_t) : ls_dtype_size(array->tensor.dtype);
    return (int64_t)(ls_tensor_count(&array->tensor) * element);
}

static size_t block_size(const packing *p, int64_t block) {
    return (size_t)LS_MIN(BLOCK, p->left - block * BLOCK);
}

static bool is_in_place(const packing *p) {
    return p->array->fd == p->file->fd;
}

static void move_blocks(void *context, int64_t first, int64_t end, int member) {
    packing *p = context;
    char *buffer = p->buffers + (size_t)member * BLOCK;
    for (int64_t block = first; block < end && !atomic_load(&p->failure); block++) {
        int64_t at = p->done + block * BLOCK;
        size_t size = block_size(p, block);
        int code = ls_read_at(p->array->fd, buffer, size, p->array->start + at);
        if (!code && !is_in_place(p)) code = ls_write_at(p->file->fd, buffer, size, p->end + at);
        if (code) atomic_store(&p->failure, code);
        if (p->file->format == LS_NPZ) p->checksums[block] = (uint32_t)crc32_z(0, (const Bytef *)buffer, size);
    }
}

/* Brings an array's data to the end of the file so far, and extends `checksum` over it, if there is one. */
static loomstep_status append_data(packing *p, const ls_stored_array *array, uint32_t *checksum, loomstep_error *err) {
    const ls_array_file *file = p->file;
    int64_t size = data_size(array);
    p->array = array;
    for (p->done = 0; p->done < size && (checksum || !is_in_place(p)); p->done += (int64_t)ROUND_BLOCKS * BLOCK) {
        if (file->should_stop && file->should_stop(file->context)) return ls_fail(err, LOOMSTEP_CANCELLED, "cancelled");
        p->left = size - p->done;
        int64_t blocks = LS_MIN(ROUND_BLOCKS, LS_CEIL_DIV(p->left, BLOCK));
        if (file->workers)
            ls_workers_for(file->workers, blocks, BLOCK, move_blocks, p);
        else
            move_blocks(p, 0, blocks, 0);
        if (atomic_load(&p->failure)) return ls_fail_errno(err, atomic_load(&p->failure), "write", file->path);
        for (int64_t block = 0; checksum && block < blocks; block++)
            *checksum = (uint32_t)crc32_combine(*checksum, p->checksums[block], (z_off_t)block_size(p, block));
    }
    p->end += size;
    return LOOMSTEP_OK;
}

static loomstep_status put(const packing *p, const ls_text *text, int64_t at, loomstep_error *err) {
    int code = text->failed ? ENOMEM : ls_write_at(p->file->fd, text->data, text->length, at);
    return code ? ls_fail_errno(err, code, "write", p->file->path) : LOOMSTEP_OK;
}

/* The header is a Python expression, so the note can follow it as a comment. */
static loomstep_status make_npy_header(const packing *p, const ls_stored_array *array, const char *note, int size,
                                       char *out, loomstep_error *err) {
    const ls_tensor *tensor = &array->tensor;
    ls_label axes = ls_shape_label(tensor->shape, tensor->rank), type;
    if (array->characters)
        snprintf(type.text, sizeof type.text, "<U%zu", array->characters);
    else
        snprintf(type.text, sizeof type.text, "%s", TYPE_NAMES[tensor->dtype].npy);
    int room = size - NPY_PREAMBLE;
    memcpy(out, (const char[]){'\x93', 'N', 'U', 'M', 'P', 'Y', 1, 0, (char)room, (char)(room >> 8)}, NPY_PREAMBLE);
    int length = snprintf(
        out + NPY_PREAMBLE, (size_t)room, "{'descr': '%s', 'fortran_order': False, 'shape': (%.*s%s), }%s%s", type.text,
        (int)strlen(axes.text) - 2, axes.text + 1, tensor->rank == 1 ? "," : "", *note ? " # " : "", note);
    if (length >= room) return ls_reject(err, "%s: the shape %s is too large", p->file->path, axes.text);
    memset(out + NPY_PREAMBLE + length, ' ', (size_t)(room - length));
    out[size - 1] = '\n';
    return LOOMSTEP_OK;
}

static loomstep_status pack_npy(packing *p, loomstep_error *err) {
    char *header;
    LS_NEW(&p->pool, header, p->lead);
    LS_TRY(make_npy_header(p, p->file->arrays, p->note, (int)p->lead, header, err));
    ls_text_append(&p->head, header, (size_t)p->lead);
    p->end = p->lead;
    return append_data(p, p->file->arrays, NULL, err);
}

static loomstep_status add_member(packing *p, const ls_stored_array *array, ls_zip_member *member,
                                  loomstep_error *err) {
    LS_NEED(member->name = ls_pool_format(&p->pool, "%s.npy", array->tensor.name));
    int64_t content = p->end + (int64_t)ls_zip_header_size(strlen(member->name));
    int header_size = (int)(LS_ROUND_UP(content + NPY_HEADER, ALIGNMENT) - content);
    char header[NPY_HEADER + ALIGNMENT];
    LS_TRY(make_npy_header(p, array, "", header_size, header, err));
    member->offset = p->end;
    member->size = header_size + data_size(array);
    member->checksum = (uint32_t)crc32_z(0, (const Bytef *)header, (size_t)header_size);
    p->end = content + header_size;
    LS_TRY(append_data(p, array, &member->checksum, err));
    ls_text *text = member->offset ? &p->piece : &p->head;
    text->length = 0;
    ls_zip_header(member, text);
    ls_text_append(text, header, (size_t)header_size);
    return member->offset ? put(p, text, member->offset, err) : LOOMSTEP_OK;
}

static loomstep_status pack_npz(packing *p, loomstep_error *err) {
    ls_zip_member *members;
    LS_NEW(&p->pool, members, p->file->count);
    for (int i = 0; i < p->file->count; i++) LS_TRY(add_member(p, &p->file->arrays[i], &members[i], err));
    p->piece.length = 0;
    ls_zip_directory(members, p->file->count, p->end, p->note, &p->piece);
    LS_TRY(put(p, &p->piece, p->end, err));
    p->end += (int64_t)p->piece.length;
    return LOOMSTEP_OK;
}

static loomstep_status add_tensor(packing *p, const ls_stored_array *array, loomstep_error *err) {
    const ls_tensor *tensor = &array->tensor;
    long long begin = p->end - p->lead;
    LS_TRY(append_data(p, array, NULL, err));
    json_t *name = json_string(tensor->name);
    ls_text_printf(&p->head, ", ");
    ls_json_append(&p->head, name, 0);
    json_decref(name);
    ls_text_printf(&p->head, ": {\"dtype\": \"%s\", \"shape\": %s, \"data_offsets\": [%lld, %lld]}",
                   TYPE_NAMES[tensor->dtype].safetensors, ls_shape_label(tensor->shape, tensor->rank).text, begin,
                   (long long)(p->end - p->lead));
    return LOOMSTEP_OK;
}

static loomstep_status pack_safetensors(packing *p, loomstep_error *err) {
    int64_t length = p->lead - (int64_t)sizeof length;
    ls_text_append(&p->head, (const char *)&length, sizeof length);
    ls_text_printf(&p->head, "{\"__metadata__\": %s", *p->note ? p->note : "{}");
    p->end = p->lead;
    for (int i = 0; i < p->file->count; i++) LS_TRY(add_tensor(p, &p->file->arrays[i], err));
    if ((int64_t)p->head.length >= p->lead) return ls_reject(err, "%s: its shapes are too large", p->file->path);
    ls_text_printf(&p->head, "%-*s", (int)(p->lead - (int64_t)p->head.length), "}");
    return LOOMSTEP_OK;
}

static loomstep_status pack(packing *p, loomstep_error *err) {
    const ls_array_file *file = p->file;
    LS_TRY(ls_array_file_lead(file, &p->lead, err));
    LS_NEW(&p->pool, p->buffers, (size_t)BLOCK * (file->workers ? ls_workers_count(file->workers) : 1));
    p->note = file->note ? file->note : "";
    LS_TRY((file->format == LS_NPY ? pack_npy : file->format == LS_NPZ ? pack_npz : pack_safetensors)(p, err));
    if (ftruncate(file->fd, p->end)) return ls_fail_errno(err, errno, "write", file->path);
    return put(p, &p->head, 0, err);
}

loomstep_status ls_array_file_write(const ls_array_file *file, loomstep_error *err) {
    packing p = {.file = file};
    loomstep_status status = pack(&p, err);
    free(p.head.data);
    free(p.piece.data);
    ls_pool_free(&p.pool);
    return status;
}
