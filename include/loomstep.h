/* Loomstep: runs mLSTM and LSTM dataflow graphs across GPUs and CPUs. docs/c-api.md is the guide.
 *
 * A model is placed to give a plan, and a plan is started to give an engine. Each borrows the one before it,
 * which must outlive it. Models and plans never change and may be shared by threads; an engine runs one job at a
 * time, and further callers wait their turn.
 *
 * A call that can fail returns a status, fills `error` (which may be NULL), and leaves nothing to release.
 * Option structs start with their own size: zero one, set `struct_size`, then set what you need. NULL options
 * mean all defaults. Nothing passed in is kept after a call returns, unless its comment says so. */
#ifndef LOOMSTEP_H
#define LOOMSTEP_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define LOOMSTEP_API __attribute__((visibility("default")))

typedef enum loomstep_status {
    LOOMSTEP_OK = 0,
    LOOMSTEP_BAD_INPUT = 1, /* a model, record, option or device name is wrong */
    LOOMSTEP_NO_MEMORY = 2,
    LOOMSTEP_DEVICE_ERROR = 3, /* a device failed or stalled; its engine takes no more jobs */
    LOOMSTEP_IO_ERROR = 4,
    LOOMSTEP_CANCELLED = 5,
    LOOMSTEP_NOT_FINITE = 6, /* a record's result holds a NaN or an infinity */
    LOOMSTEP_INTERNAL_ERROR = 7
} loomstep_status;

typedef struct loomstep_error {
    loomstep_status status;
    char message[1020];
} loomstep_error;

typedef struct loomstep_model loomstep_model;
typedef struct loomstep_plan loomstep_plan;
typedef struct loomstep_engine loomstep_engine;
typedef struct loomstep_state loomstep_state;

LOOMSTEP_API const char *loomstep_version(void);
/* Releases a `text` result. This and the other _free calls accept NULL. */
LOOMSTEP_API void loomstep_text_free(char *text);

/* ---- Models ---- */

typedef enum loomstep_kind {
    LOOMSTEP_FIXED = 0,      /* one matrix, the same for every record */
    LOOMSTEP_PER_RECORD = 1, /* a row a record */
    LOOMSTEP_PER_TOKEN = 2   /* a row a token, record after record */
} loomstep_kind;

/* An input or output. The library owns it, and later releases may add fields at the end. */
typedef struct loomstep_port {
    const char *name;
    loomstep_kind kind;
    int32_t rows; /* of a fixed port */
    int32_t width;
    int32_t vocabulary; /* above 0: int32 token ids below this number. Otherwise float32. */
} loomstep_port;

/* A float32 weight in the caller's memory. */
typedef struct loomstep_tensor {
    const char *name;
    const float *data;
    int64_t rows; /* 0 for a vector */
    int64_t columns;
} loomstep_tensor;

typedef enum loomstep_weights {
    LOOMSTEP_WEIGHTS_REQUIRED = 0,
    LOOMSTEP_WEIGHTS_OPTIONAL = 1, /* a model whose weight file is absent can still be placed and drawn */
    LOOMSTEP_WEIGHTS_RANDOM = 2,
    LOOMSTEP_WEIGHTS_RANDOM_IF_UNNAMED = 3 /* for training: a model that names no weight file starts from scratch */
} loomstep_weights;

typedef struct loomstep_model_options {
    uint32_t struct_size;
    loomstep_weights weights;
    uint64_t seed;                  /* of random weights */
    const char *weights_path;       /* instead of the file that the model names */
    const char *yaml;               /* the graph itself, as YAML or JSON; `name` then only labels messages */
    const loomstep_tensor *tensors; /* instead of a weight file. Their data must outlive the model. */
    size_t tensor_count;
    const char *init; /* patterns of nodes that get random weights, such as a new output layer */
} loomstep_model_options;

/* `name` is a YAML file or a bundled model. */
LOOMSTEP_API loomstep_status loomstep_model_load(const char *name, const loomstep_model_options *options,
                                                 loomstep_model **model, loomstep_error *error);
LOOMSTEP_API void loomstep_model_free(loomstep_model *model);
/* NULL past the last. */
LOOMSTEP_API const loomstep_port *loomstep_model_output(const loomstep_model *model, size_t index);
/* The files that it was read from, so that a program can avoid writing over them. NULL past the last. */
LOOMSTEP_API const char *loomstep_model_file(const loomstep_model *model, size_t index);
/* Sets *count to the number of ids, and writes the first `capacity` of them. */
LOOMSTEP_API loomstep_status loomstep_model_tokenize(const loomstep_model *model, const char *text, size_t length,
                                                     int32_t *ids, size_t capacity, size_t *count,
                                                     loomstep_error *error);
LOOMSTEP_API loomstep_status loomstep_model_dot(const loomstep_model *model, char **text, loomstep_error *error);

/* ---- Placement ---- */

typedef enum loomstep_precision {
    LOOMSTEP_PRECISION_DEFAULT = 0, /* fp16 operands on a GPU, fp32 on a CPU */
    LOOMSTEP_FP32 = 1,
    LOOMSTEP_FP16 = 2,
    LOOMSTEP_BF16 = 3
} loomstep_precision;

enum {
    LOOMSTEP_SOFT_PLACEMENT = 1,    /* move a node whose pin cannot be met */
    LOOMSTEP_LOW_LATENCY = 2,       /* place for one record's latency, not for throughput */
    LOOMSTEP_PREDICT = 4,           /* calibrate even when there is nothing to choose, so that predictions hold */
    LOOMSTEP_COPY_THROUGH_HOST = 8, /* never copy from GPU to GPU directly */
    LOOMSTEP_NO_PREFIX_SHARING = 16,
    LOOMSTEP_REPRODUCIBLE = 32 /* on devices of one kind, a record's bits depend on nothing but the record */
};

/* Each field is the option of `loomstep train` with the same name; see docs/training.md. 0 or NULL is the default. */
typedef struct loomstep_train_options {
    uint32_t struct_size;
    uint32_t no_shuffle;
    uint64_t seed;
    int32_t steps, epochs, warmup, validate_every, patience, checkpoint_every, replicas, micro_batches, sync_every;
    double learning_rate, momentum, beta2, weight_decay, clip, holdout, elastic;
    const char *optimizer, *schedule, *label_column, *loss, *classes, *freeze, *validation;
} loomstep_train_options;

/* Processes that share one job, such as MPI's ranks. Each makes the same calls with the same arguments. The functions
 * are called from one thread at a time, return 0 on success, and wait for the others. When a call fails in one
 * process, ending the others is up to the program. */
typedef struct loomstep_group {
    uint32_t struct_size;
    int32_t rank, size;
    int32_t local_rank, local_size;                         /* among those on this machine, which divide its GPUs */
    int (*add)(void *context, float *values, size_t count); /* each ends with the sum of all */
    int (*gather)(void *context, const void *mine, void *all, size_t bytes); /* each gets everyone's, by rank */
    int (*pass)(void *context, int from, void *data, size_t bytes);          /* to rank 0; only those two call it */
    void *context;                                                           /* must outlive the plan */
} loomstep_group;

/* Each field is the command-line option of the same name; see docs/command-line.md. 0 or NULL is the default. */
typedef struct loomstep_plan_options {
    uint32_t struct_size;
    uint32_t flags;
    const char *devices;
    const char *placement; /* "cost", "round-robin" or the path of a saved plan */
    const char *topology;  /* a plan for a described machine can be read but not started */
    const char *kernel;
    const char *const *outputs; /* default: the model's first */
    size_t output_count;
    uint64_t memory_limit; /* bytes a device */
    loomstep_precision precision;
    int32_t batch, window, unroll, shards, gpu_slices;
    /* Asked once for each node. A device name pins the node there; NULL leaves it to the model and the policy. */
    const char *(*choose_device)(void *context, const char *node, const char *op);
    /* Told the outcome for each node of each replica. */
    void (*on_placed)(void *context, const char *node, const char *op, const char *device, const char *reason);
    void *context;
    const loomstep_train_options *training; /* makes a plan for loomstep_engine_train, and for nothing else */
    const loomstep_group *group;            /* shares out training, and jobs on a file of records */
} loomstep_plan_options;

typedef enum loomstep_report {
    LOOMSTEP_REPORT_SUMMARY = 0, /* for people */
    LOOMSTEP_REPORT_JSON = 1,
    LOOMSTEP_REPORT_YAML = 2,  /* a saved plan */
    LOOMSTEP_REPORT_LINES = 3, /* as TensorFlow logs placement */
    LOOMSTEP_REPORT_DOT = 4,
    LOOMSTEP_REPORT_LOG = 5,     /* a placement log */
    LOOMSTEP_REPORT_TRACE = 6,   /* a timeline for Perfetto; from an engine only */
    LOOMSTEP_REPORT_WARNINGS = 7 /* a line for each surprise, such as a batch that memory cut; usually empty */
} loomstep_report;

LOOMSTEP_API loomstep_status loomstep_plan_create(const loomstep_model *model, const loomstep_plan_options *options,
                                                  loomstep_plan **plan, loomstep_error *error);
LOOMSTEP_API void loomstep_plan_free(loomstep_plan *plan);
/* The inputs that the chosen outputs need, and those outputs. NULL past the last. */
LOOMSTEP_API const loomstep_port *loomstep_plan_input(const loomstep_plan *plan, size_t index);
LOOMSTEP_API const loomstep_port *loomstep_plan_output(const loomstep_plan *plan, size_t index);
LOOMSTEP_API loomstep_status loomstep_plan_report(const loomstep_plan *plan, loomstep_report report, char **text,
                                                  loomstep_error *error);

/* ---- Running ---- */

typedef struct loomstep_engine_options {
    uint32_t struct_size;
    uint32_t measure;     /* non-zero: time every op and copy, for the placement log and the trace */
    double stall_seconds; /* a device that finishes nothing for this long has failed. Default 300. */
} loomstep_engine_options;

/* The library owns it, and later releases may add fields at the end. */
typedef struct loomstep_progress {
    int64_t records, tokens; /* finished */
    int64_t computed_tokens; /* fewer than `tokens` where prefixes were shared */
    double seconds;
    double fraction; /* of the job; negative when unknown, and 1 only in the last report of a job that succeeded */
    /* In training. */
    int64_t step, best_step; /* the second is 0 until something has been validated */
    double loss, best_validation_loss;
} loomstep_progress;

enum {
    LOOMSTEP_RESUME = 1,            /* go on from what an interrupted job left beside the output */
    LOOMSTEP_SKIP_BAD_RECORDS = 2,  /* tell `on_skipped` and leave the record out, instead of failing */
    LOOMSTEP_HALF_OUTPUT = 4,       /* write float16 */
    LOOMSTEP_SCAN = 8,              /* the input is one sequence, and the records are all its single-site variants */
    LOOMSTEP_HEAT_MAP = 16,         /* draw one unit over the text: as HTML in a .html file, else for a terminal */
    LOOMSTEP_CHECK_FOR_SCORING = 32 /* loomstep_model_check: a token that the node "nll" has no class for is bad too */
};

typedef struct loomstep_job_options {
    uint32_t struct_size;
    /* Called on the caller's thread, about ten times a second and once at the end. Non-zero cancels the job. */
    int (*progress)(void *context, const loomstep_progress *progress);
    void *context;
    loomstep_state *state; /* loomstep_engine_run only: record i goes on from row i of this state, and updates it */
    /* The rest is for jobs on a file of records. Each is the command-line option of the same name. */
    const char *input_format, *column, *id_column, *wild_type, *units;
    void (*on_skipped)(void *context, const char *message); /* one call at a time, from any thread */
    uint64_t flags;
} loomstep_job_options;

/* Allocates the buffers and loads the weights that jobs will need. */
LOOMSTEP_API loomstep_status loomstep_engine_create(const loomstep_plan *plan, const loomstep_engine_options *options,
                                                    loomstep_engine **engine, loomstep_error *error);
LOOMSTEP_API void loomstep_engine_free(loomstep_engine *engine);

/* `inputs` and `outputs` hold a dense array for each port of the plan, on the host or on one of the plan's GPUs. Record
 * i has the tokens from offsets[i] up to offsets[i + 1], and offsets[0] is 0. `offsets` is on the host, and may be NULL
 * when no port is per token. */
LOOMSTEP_API loomstep_status loomstep_engine_run(loomstep_engine *engine, size_t records, const int64_t *offsets,
                                                 const void *const *inputs, float *const *outputs,
                                                 const loomstep_job_options *options, loomstep_error *error);
/* A file of records to a .npy or .npz file of features, which appears only when it is complete. */
LOOMSTEP_API loomstep_status loomstep_engine_transform(loomstep_engine *engine, const char *input_path,
                                                       const char *output_path, const loomstep_job_options *options,
                                                       loomstep_error *error);
/* A table of each record's id, number of scored tokens and nll. The plan's outputs are the model's node "nll", and
 * then "nll.each" if per-token values are wanted. */
LOOMSTEP_API loomstep_status loomstep_engine_score(loomstep_engine *engine, const char *input_path,
                                                   const char *output_path, const loomstep_job_options *options,
                                                   loomstep_error *error);
/* Trains on a file of records, and leaves model.yaml, its weights, metrics.jsonl and a checkpoint in `folder`. An
 * engine trains once. */
LOOMSTEP_API loomstep_status loomstep_engine_train(loomstep_engine *engine, const char *data_path, const char *folder,
                                                   const loomstep_job_options *options, loomstep_error *error);
/* Reads and tokenizes a whole file as those three would, without a device. *text sums it up. */
LOOMSTEP_API loomstep_status loomstep_model_check(const loomstep_model *model, const char *input_path,
                                                  const loomstep_job_options *options, char **text,
                                                  loomstep_error *error);
/* Runs on a .npy file for each input of the plan. Writes `output_path` unless it is NULL; *text shows the results. */
LOOMSTEP_API loomstep_status loomstep_engine_run_files(loomstep_engine *engine, const char *const *input_paths,
                                                       const char *output_path, const loomstep_job_options *options,
                                                       char **text, loomstep_error *error);
/* As loomstep_plan_report, with what has been measured so far. */
LOOMSTEP_API loomstep_status loomstep_engine_report(loomstep_engine *engine, loomstep_report report, char **text,
                                                    loomstep_error *error);

/* The recurrent and pooled state of `rows` streams, all at their start. It serves any engine of this plan. */
LOOMSTEP_API loomstep_status loomstep_state_create(const loomstep_plan *plan, size_t rows, loomstep_state **state,
                                                   loomstep_error *error);
LOOMSTEP_API void loomstep_state_free(loomstep_state *state);

/* Each field is the option of `loomstep generate` with the same name. */
typedef struct loomstep_generate_options {
    uint32_t struct_size;
    int32_t count, length, top_k; /* defaults: 1 sample, 200 tokens, no limit */
    double temperature;           /* default 1 */
    uint64_t seed;
    const char *prompt;
    const char *hold; /* "NODE.c:UNIT=VALUE", or several with commas between */
    /* Takes each finished sample in order, on the caller's thread. Non-zero cancels the rest. */
    int (*on_sample)(void *context, const char *text, size_t length);
    void *context;
} loomstep_generate_options;

/* The plan's one output is the model's node "logits". Of `job`, only the progress callback is used. */
LOOMSTEP_API loomstep_status loomstep_engine_generate(loomstep_engine *engine, const loomstep_generate_options *options,
                                                      const loomstep_job_options *job, loomstep_error *error);

/* ---- Other tools' weights ---- */

/* The strings are the options of `loomstep import` with the same names. */
typedef struct loomstep_import_options {
    uint32_t struct_size;
    const char *format, *tokenizer, *alphabet;
    const loomstep_tensor *tensors; /* instead of reading `source`, which then only labels messages */
    size_t tensor_count;
} loomstep_import_options;

/* Writes `folder`/model.yaml with its weights, or with a `format` another tool's files. *text says what was found. */
LOOMSTEP_API loomstep_status loomstep_import(const char *source, const char *folder,
                                             const loomstep_import_options *options, char **text,
                                             loomstep_error *error);

/* ---- The commands `devices`, `place TASKS.dot` and `inspect` ---- */

LOOMSTEP_API loomstep_status loomstep_list_devices(int32_t gpu_slices, char **text, loomstep_error *error);
/* `flags` is LOOMSTEP_LOW_LATENCY or 0; `report` is LOOMSTEP_REPORT_SUMMARY or LOOMSTEP_REPORT_JSON. */
LOOMSTEP_API loomstep_status loomstep_place_tasks(const char *dot_path, int32_t device_count, uint32_t flags,
                                                  loomstep_report report, char **text, loomstep_error *error);
/* `other_path`, `device` and `node_pattern` may be NULL. */
LOOMSTEP_API loomstep_status loomstep_inspect_log(const char *path, const char *other_path, const char *device,
                                                  const char *node_pattern, char **text, loomstep_error *error);

#ifdef __cplusplus
}
#endif
#endif
