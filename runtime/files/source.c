#include "runtime/files/source.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "io/hash.h"
#include "io/variants.h"

/* A slab of text is tokenized while it is still in the cache. */
enum { SLAB_BYTES = 1 << 21, SLAB_RECORDS = 1 << 13, MOST_WORKERS = 12, PAGE = 4096 };
enum { GROWTH = 16 };
enum { KNOWN_FLAGS = 2 * LOOMSTEP_CHECK_FOR_SCORING - 1 };

/* A record in the slab. Its three parts are kept as offsets, since the slab may move. */
typedef struct entry {
    ls_record record;
    size_t text, id, breaks;
    int64_t start; /* of its room in the chunk */
    size_t tokens;
    bool good;
    ls_origin *origin;
} entry;

/* A chunk's tokens. Fresh pages cost more than tokenizing does, so these are used again. */
typedef struct token_memory {
    size_t capacity;
    _Alignas(max_align_t) char tokens[];
} token_memory;

struct ls_source {
    ls_source_request request;
    size_t token_size;
    ls_record_reader *reader;
    bool reads_tokens, scans;
    int added_before, added_after;
    ls_variants variants;
    ls_workers *workers;
    _Atomic(void *) spare;
    int64_t records, tokens, skipped;

    /* The chunk being filled. */
    ls_chunk *chunk;
    int64_t *offsets, *starts, used;
    char *input;

    ls_text text, breaks;
    int count;
    entry entries[SLAB_RECORDS];
};

static loomstep_status count_added_tokens(ls_source *source, loomstep_error *err) {
    const ls_tokenizer *tokenizer = source->request.tokenizer;
    size_t all = ls_tokenizer_bound(tokenizer, 0), before;
    int32_t *ids;
    LS_NEW(&source->chunk->pool, ids, all);
    LS_TRY(ls_tokenize_prompt(tokenizer, "", 0, ids, &before, err));
    source->added_before = (int)before;
    source->added_after = (int)(all - before);
    return LOOMSTEP_OK;
}

static loomstep_status open_reader(ls_source *source, loomstep_error *err) {
    const ls_source_request *request = &source->request;
    ls_record_options options = {.format = request->options->input_format,
                                 .column = request->options->column,
                                 .id_column =
                                     request->label_column ? request->label_column : request->options->id_column,
                                 .ids_are_labels = request->label_column,
                                 .residues = request->tokenizer && ls_tokenizer_reads_residues(request->tokenizer),
                                 .variants = request->options->wild_type,
                                 .vocabulary = request->input->vocabulary,
                                 .width = request->input->width,
                                 .should_stop = request->should_stop,
                                 .context = request->context};
    const char *name = ls_input_name(request->path);
    LS_TRY(ls_record_reader_open(request->path, &options, &source->reader, err));
    source->reads_tokens = ls_record_reader_gives_tokens(source->reader);
    if (!source->reads_tokens && !request->tokenizer)
        return ls_reject(err, "%s: the model has no tokenizer for text, so its input must be a .npy file", name);
    if (source->reads_tokens && (source->scans || options.variants))
        return ls_reject(err, "%s: --scan and --wild-type need text, not a .npy file", name);
    if (!source->reads_tokens) LS_TRY(count_added_tokens(source, err));
    return source->scans ? ls_variants_read_wild_type(&source->variants, source->reader, name, err) : LOOMSTEP_OK;
}

/* As ls_record_reader_next. */
static loomstep_status next_record(ls_source *source, ls_record *record, bool *found, loomstep_error *err) {
    if (source->scans) {
        *found = ls_variants_scan(&source->variants, record);
        return LOOMSTEP_OK;
    }
    LS_TRY(ls_record_reader_next(source->reader, record, found, err));
    if (!*found || !source->request.options->wild_type) return LOOMSTEP_OK;
    loomstep_status status = ls_variants_apply(&source->variants, record, found, err);
    if (status != LOOMSTEP_OK) ls_record_locate(source->reader, record, 0, err);
    return status;
}

static loomstep_status stage(ls_source *source, const ls_record *record, loomstep_error *err) {
    source->entries[source->count] = (entry){.record = *record,
                                             .text = source->text.length,
                                             .id = source->text.length + record->length,
                                             .breaks = source->breaks.length,
                                             .start = source->used,
                                             .origin = &source->chunk->origins[source->chunk->count + source->count]};
    ls_text_append(&source->text, record->text, record->length);
    ls_text_append(&source->text, record->id, record->id_length);
    ls_text_append(&source->breaks, (const char *)record->breaks, record->break_count * sizeof *record->breaks);
    if (source->text.failed || source->breaks.failed) return ls_out_of_memory(err);
    source->used += (int64_t)(source->reads_tokens ? record->length / source->token_size
                                                   : ls_tokenizer_bound(source->request.tokenizer, record->length));
    source->count++;
    return LOOMSTEP_OK;
}

/* Untouched pages cost only address space. Strides that end at the limit leave little to move at the last of them. */
static int64_t room_for(int64_t tokens, int64_t limit) {
    while (limit / GROWTH > tokens) limit /= GROWTH;
    return LS_MAX(limit, tokens);
}

static loomstep_status make_room(ls_source *source, ls_chunk_limits limits, loomstep_error *err) {
    ls_chunk *chunk = source->chunk;
    if (!chunk->memory) chunk->memory = atomic_exchange(&source->spare, NULL);
    token_memory *memory = chunk->memory;
    size_t room = (size_t)room_for(source->used, limits.tokens) * source->token_size;
    if (!memory || memory->capacity < room) {
        /* realloc would copy the unused part too, and into small pages. */
        size_t capacity = room + SLAB_BYTES;
        token_memory *larger = malloc(sizeof *larger + capacity);
        LS_NEED(larger);
        (void)madvise((char *)larger - (uintptr_t)larger % PAGE, capacity, MADV_HUGEPAGE);
        larger->capacity = capacity;
        if (memory) memcpy(larger->tokens, memory->tokens, (size_t)source->entries[0].start * source->token_size);
        free(memory);
        chunk->memory = memory = larger;
    }
    source->input = memory->tokens;
    return LOOMSTEP_OK;
}

static void *tokens_of(const ls_source *source, const entry *e) {
    return source->input + (size_t)e->start * source->token_size;
}

static loomstep_status tokenize(const ls_source *source, entry *e, loomstep_error *err) {
    const ls_record *record = &e->record;
    loomstep_status status = LOOMSTEP_OK;
    e->tokens = record->length / source->token_size;
    if (source->reads_tokens)
        memcpy(tokens_of(source, e), record->text, record->length);
    else
        status =
            ls_tokenize(source->request.tokenizer, record->text, record->length, tokens_of(source, e), &e->tokens, err);
    if (status == LOOMSTEP_OK && e->tokens > LS_LONGEST_RECORD) {
        status = ls_reject(err, "it is longer than %d tokens", LS_LONGEST_RECORD);
        e->tokens = 0;
    }
    size_t fault_offset = status == LOOMSTEP_OK ? 0 : e->tokens;
    if (status == LOOMSTEP_OK)
        status = ls_check_predicted(source->request.predicted, tokens_of(source, e), 1, (int64_t)e->tokens,
                                    source->added_before, err);
    if (status != LOOMSTEP_OK) ls_record_locate(source->reader, record, fault_offset, err);
    return status;
}

static void describe(const ls_source *source, const entry *e) {
    ls_span id = {e->record.id, e->record.id_length};
    *e->origin = (ls_origin){.number = e->record.number, .line = e->record.line};
    e->origin->input_hash =
        ls_hash(tokens_of(source, e), e->tokens * source->token_size, ls_hash(id.data, id.length, 0));
    memcpy(e->origin->id, id.data, LS_MIN((size_t)ls_excerpt_length(id), sizeof e->origin->id - 1));
}

static void tokenize_entries(void *context, int64_t first, int64_t end, int member) {
    (void)member;
    ls_source *source = context;
    for (entry *e = source->entries + first; e < source->entries + end; e++) {
        e->record.text = source->text.data + e->text;
        e->record.id = source->text.data + e->id;
        e->record.breaks = (const size_t *)(source->breaks.data + e->breaks);
        e->good = tokenize(source, e, NULL) == LOOMSTEP_OK;
        if (e->good) describe(source, e);
    }
}

static loomstep_status skip_or_fail(ls_source *source, const loomstep_error *fault, bool can_skip,
                                    loomstep_error *err) {
    const loomstep_job_options *options = source->request.options;
    if (!can_skip || fault->status != LOOMSTEP_BAD_INPUT || !(options->flags & LOOMSTEP_SKIP_BAD_RECORDS))
        return ls_fail(err, fault->status, "%s", fault->message);
    source->skipped++;
    if (options->on_skipped) options->on_skipped(options->context, fault->message);
    return LOOMSTEP_OK;
}

static loomstep_status admit(ls_source *source, entry *e, loomstep_error *err) {
    loomstep_error fault;
    if (!e->good && tokenize(source, e, &fault) != LOOMSTEP_OK) return skip_or_fail(source, &fault, true, err);
    if (!e->good) describe(source, e);
    ls_chunk *chunk = source->chunk;
    ls_source_record record = {e->origin,
                               {e->record.id, e->record.id_length},
                               tokens_of(source, e),
                               (int64_t)e->tokens,
                               source->added_before,
                               source->added_after};
    e->origin->row = source->records++;
    e->origin->first_token = source->tokens;
    source->tokens += record.length;
    bool wanted = true;
    if (source->request.on_record) LS_TRY(source->request.on_record(source->request.context, &record, &wanted, err));
    if (!wanted) return LOOMSTEP_OK;
    if (e->origin != &chunk->origins[chunk->count]) chunk->origins[chunk->count] = *e->origin;
    source->starts[chunk->count] = e->start;
    source->offsets[chunk->count + 1] = source->offsets[chunk->count] + record.length;
    chunk->count++;
    return LOOMSTEP_OK;
}

static loomstep_status empty_slab(ls_source *source, ls_chunk_limits limits, loomstep_error *err) {
    if (!source->count) return LOOMSTEP_OK;
    LS_TRY(make_room(source, limits, err));
    ls_workers_for(source->workers, source->count, (double)source->text.length / source->count + 50, tokenize_entries,
                   source);
    for (int i = 0; i < source->count; i++) LS_TRY(admit(source, &source->entries[i], err));
    source->count = 0;
    source->text.length = source->breaks.length = 0;
    return LOOMSTEP_OK;
}

static loomstep_status fill(ls_source *source, ls_chunk_limits limits, bool *last, loomstep_error *err) {
    while (!*last && source->chunk->count + source->count < limits.records && source->used < limits.tokens) {
        ls_record record;
        loomstep_error fault;
        bool found;
        loomstep_status status = next_record(source, &record, &found, &fault);
        *last = !found;
        if (status == LOOMSTEP_OK && found) LS_TRY(stage(source, &record, err));
        /* Faults are reported in the order of the file, so the records before this one come first. */
        if (status != LOOMSTEP_OK || source->count == SLAB_RECORDS || source->text.length >= SLAB_BYTES)
            LS_TRY(empty_slab(source, limits, err));
        if (status != LOOMSTEP_OK) LS_TRY(skip_or_fail(source, &fault, found, err));
    }
    return empty_slab(source, limits, err);
}

loomstep_status ls_source_read(ls_source *source, ls_chunk_limits limits, ls_chunk *chunk, bool *last, double *fraction,
                               loomstep_error *err) {
    source->chunk = chunk;
    if (!source->reader) LS_TRY(open_reader(source, err));
    limits.tokens = LS_MAX(1, limits.tokens / source->request.input->width);
    const void **inputs;
    LS_NEW(&chunk->pool, source->offsets, limits.records + 1);
    LS_NEW(&chunk->pool, source->starts, limits.records);
    LS_NEW(&chunk->pool, chunk->origins, limits.records);
    LS_NEW(&chunk->pool, inputs, 1);
    chunk->first_record = source->records;
    chunk->offsets = source->offsets;
    chunk->starts = source->starts;
    chunk->inputs = inputs;
    chunk->sorters = source->workers;
    chunk->spare = &source->spare;
    source->used = 0;
    LS_TRY(fill(source, limits, last, err));
    inputs[0] = source->input;
    *fraction = source->scans ? (double)source->variants.site / (double)source->variants.length
                              : ls_record_reader_fraction(source->reader);
    if (*last && source->skipped && !source->records)
        return ls_reject(err, "%s: every record is bad", ls_input_name(source->request.path));
    return LOOMSTEP_OK;
}

const char *ls_source_format(const ls_source *source) {
    return ls_record_reader_format(source->reader);
}

static loomstep_status set_up(ls_source *source, loomstep_error *err) {
    const ls_source_request *request = &source->request;
    const loomstep_job_options *options = request->options;
    source->token_size = (size_t)request->input->width * sizeof(float);
    source->scans = options->flags & LOOMSTEP_SCAN;
    if (options->state) return ls_reject(err, "a state can be carried only by loomstep_engine_run");
    if (options->flags & ~(uint64_t)KNOWN_FLAGS)
        return ls_reject(err, "these flags need a newer Loomstep than %s", LS_VERSION);
    if (source->scans && options->wild_type)
        return ls_reject(err, "--scan takes its wild type from INPUT, so it cannot go with --wild-type");
    if (source->scans && !(request->tokenizer && ls_tokenizer_reads_residues(request->tokenizer)))
        return ls_reject(err, "--scan needs a model that reads proteins");
    if (options->wild_type) LS_TRY(ls_variants_set_wild_type(&source->variants, options->wild_type, err));
    return ls_workers_create(LS_MIN(ls_usable_cores(), MOST_WORKERS), &source->workers, err);
}

loomstep_status ls_source_open(const ls_source_request *request, ls_source **out, loomstep_error *err) {
    LS_NEED(*out = calloc(1, sizeof **out));
    (*out)->request = *request;
    loomstep_status status = set_up(*out, err);
    if (status == LOOMSTEP_OK) return status;
    ls_source_close(*out);
    *out = NULL;
    return status;
}

void ls_source_close(ls_source *source) {
    if (!source) return;
    ls_record_reader_close(source->reader);
    ls_workers_destroy(source->workers);
    free(atomic_load(&source->spare));
    ls_pool_free(&source->variants.pool);
    free(source->text.data);
    free(source->breaks.data);
    free(source);
}
