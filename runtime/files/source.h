/* Turns a file into chunks of tokens. One thread cuts the file into records, and a team tokenizes them. */
#ifndef LS_RUNTIME_FILES_SOURCE_H
#define LS_RUNTIME_FILES_SOURCE_H

#include "io/tokenizer.h"
#include "io/unicode.h"
#include "runtime/job.h"
#include "runtime/predicted_ids.h"

typedef struct ls_source ls_source;

/* Valid during the call that is given it. */
typedef struct ls_source_record {
    const ls_origin *origin;
    ls_span id;
    const void *tokens;
    int64_t length;
    int added_before, added_after; /* of those tokens, by the tokenizer */
} ls_source_record;

/* What it points to must outlive the source. */
typedef struct ls_source_request {
    const char *path;
    const loomstep_job_options *options;
    const ls_tokenizer *tokenizer; /* NULL: only a .npy file will do */
    const loomstep_port *input;
    /* Told of each good record in order, and says whether it goes into the chunk. NULL: all do. */
    loomstep_status (*on_record)(void *context, const ls_source_record *record, bool *wanted, loomstep_error *err);
    bool (*should_stop)(void *context); /* may be NULL */
    void *context;
    const char *label_column; /* read in place of the ids; may be NULL */
    ls_id_range predicted;    /* a record with another id is bad */
} ls_source_request;

/* Reads nothing yet, since a pipe may keep it waiting. */
loomstep_status ls_source_open(const ls_source_request *request, ls_source **out, loomstep_error *err);
/* As ls_job's `read`. */
loomstep_status ls_source_read(ls_source *source, ls_chunk_limits limits, ls_chunk *chunk, bool *last, double *fraction,
                               loomstep_error *err);
/* After a read: the name of the input's format. */
const char *ls_source_format(const ls_source *source);
/* After its chunks are freed. NULL is fine. */
void ls_source_close(ls_source *source);

#endif
