/* What stands behind the public header's handles. */
#ifndef LS_RUNTIME_HANDLES_H
#define LS_RUNTIME_HANDLES_H

#include "io/tensor_file.h"
#include "runtime/calibration.h"
#include "runtime/executor.h"
#include "runtime/group.h"
#include "runtime/train/settings.h"

struct loomstep_model {
    ls_pool pool;
    ls_graph graph;
    const char *text; /* of a model that has no file */
    const char *weights_path;
    ls_tensor_file *weight_file;
    const char *why_no_weights; /* NULL when it has all it needs */
    loomstep_port *outputs;
    atomic_bool held_by_stalled_engine;
};

struct loomstep_plan {
    ls_pool pool;
    const loomstep_model *model;
    ls_graph graph;
    ls_machine machine;
    ls_calibration calibration;
    ls_saved_plan saved;
    ls_placement placement;
    loomstep_group group;
    ls_training *training; /* NULL unless it trains */
    bool share_prefixes, copy_through_host;
    int input_count;
    loomstep_port *inputs, *outputs;
    atomic_bool held_by_stalled_engine; /* a thread is stuck in a device, so neither this nor the model is ever freed */
};

struct loomstep_engine {
    ls_crew crew; /* first, so that its callback finds the engine */
    const loomstep_plan *plan;
    double stall_seconds, created;
    pthread_mutex_t turn;  /* held for a whole job */
    pthread_mutex_t guard; /* of `failure` and crew.job */
    loomstep_error failure;
    pid_t process;        /* a forked child has none of the threads */
    _Atomic pid_t helper; /* the job's reader or leader thread, which calls `on_skipped` */
    atomic_bool stalled;
    bool has_trained;
    int executor_count;
    ls_executor executors[LS_MAX_DEVICES];
    ls_totals totals;
};

/* Copies the caller's options over defaults of zero, whichever release's struct they were compiled with. */
loomstep_status ls_read_options(const void *given, void *options, size_t size, loomstep_error *err);
#define LS_GIVEN(argument) LS_TRY((argument) ? LOOMSTEP_OK : ls_reject(err, "%s: '%s' is NULL", __func__, #argument))

loomstep_port ls_public_port(const char *name, ls_type type);
loomstep_status ls_report(const loomstep_plan *plan, const ls_totals *totals, loomstep_report report, char **text,
                          loomstep_error *err);

/* Folds each node's weights once, and packs them on every device that needs them. */
loomstep_status ls_engine_load_weights(loomstep_engine *engine, loomstep_error *err);
/* Waits for the engine's turn, and fails if this thread has it already. */
loomstep_status ls_engine_take_turn(loomstep_engine *engine, loomstep_error *err);
/* The same for a job that only runs the model, which a plan for training cannot. */
loomstep_status ls_engine_take_turn_to_infer(loomstep_engine *engine, loomstep_error *err);
/* The caller holds the engine's turn. */
loomstep_status ls_engine_run_job(loomstep_engine *engine, ls_job *job, const loomstep_job_options *options,
                                  loomstep_error *err);
loomstep_status ls_engine_trace(const loomstep_engine *engine, char **text, loomstep_error *err);

/* Around a job that goes on from `state`: the first puts it on the devices, and the second takes the new one back. */
loomstep_status ls_state_restore(loomstep_state *state, loomstep_engine *engine, size_t records,
                                 const ls_resumption **out, loomstep_error *err);
loomstep_status ls_state_save(loomstep_state *state, loomstep_engine *engine, const int64_t *offsets,
                              loomstep_error *err);

#endif
