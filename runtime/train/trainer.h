/* One run of training, and the parts of it that the files of this folder provide. */
#ifndef LS_RUNTIME_TRAIN_TRAINER_H
#define LS_RUNTIME_TRAIN_TRAINER_H

#include <jansson.h>

#include "runtime/train/course.h"
#include "runtime/train/exchange.h"

/* A replica's part of a round. */
typedef struct ls_share {
    int first_lane, end_lane;
    ls_dealt_row *rows; /* longest first */
    int row_count, filled;
    int64_t targets;
    int64_t last_window; /* negative if it has none */
    double totals[LS_TOTAL_COUNT];
    double gradient_norm; /* of the mean gradient that it is to step by */
    int32_t *ids;         /* room for a row */
} ls_share;

/* What a checkpoint holds beside the tensors and the bookmark. */
typedef struct ls_standing {
    int64_t step, best_step;
    double loss, best_loss, warmup_epochs;
    int64_t metrics_bytes;
    json_t *line; /* the last step's metrics, until they are written */
} ls_standing;

/* What the processes tell each other after each round. */
typedef struct ls_outcome {
    double totals[LS_TOTAL_COUNT], gradient_norm;
    int32_t cancelled, checkpoint_is_due;
} ls_outcome;

typedef struct ls_trainer {
    ls_job job; /* first, so that its callbacks find the rest */
    loomstep_engine *engine;
    const ls_training *training;
    const loomstep_group *group;
    loomstep_job_options options;
    const char *data_path, *folder, *checkpoint_path;
    char *model_text; /* to go with the new weights */
    ls_pool pool;

    ls_parameters parameters;
    ls_stations stations;
    ls_rings rings;
    int first_replica, replica_total; /* among all processes */
    bool apart;                       /* replicas step on their own, and are averaged now and then */

    ls_course course, validation; /* the second may have no records */
    json_t *identity;             /* what a resumed run must share with the one before it */
    ls_standing standing;
    int folder_fd, metrics_fd;
    bool made_folder;
    bool stopped; /* all processes have agreed to, so a checkpoint can be taken */
    double last_checkpoint, done_earlier;

    /* The round in hand. */
    const ls_course *dealt;
    int bank_read, bank_written;
    ls_share shares[LS_MAX_DEVICES];
    ls_outcome *outcomes; /* by rank */
    double exchange_seconds;
} ls_trainer;

static inline bool ls_validates(const ls_trainer *t) {
    return t->validation.spool.records > 0;
}

/* data.c: reads, checks and spools every record, and starts both courses. */
loomstep_status ls_read_data(ls_trainer *t, loomstep_error *err);

/* loop.c: from the standing to the end. */
loomstep_status ls_run_course(ls_trainer *t, loomstep_error *err);

/* rounds.c: windows for the executors. A round deals a batch, and `number` counts the course's earlier rounds. */
loomstep_status ls_rounds_prepare(ls_trainer *t, loomstep_error *err);
loomstep_status ls_round_start(ls_trainer *t, ls_course *course, int64_t number, loomstep_error *err);
loomstep_status ls_round_await_gradient(ls_trainer *t, const ls_parameter *parameter, loomstep_error *err);
loomstep_status ls_round_await_end(ls_trainer *t, loomstep_error *err);
bool ls_round_fill(ls_job *job, ls_executor *executor, int64_t window);
void ls_round_drain(ls_job *job, ls_executor *executor, int64_t window);

/* update.c: everything that changes weights. */
loomstep_status ls_refresh_weights(ls_trainer *t, loomstep_error *err);
/* While the round runs: sums each gradient as soon as it is complete. */
loomstep_status ls_sum_gradients(ls_trainer *t, loomstep_error *err);
loomstep_status ls_measure_gradients(ls_trainer *t, loomstep_error *err);
loomstep_status ls_step_weights(ls_trainer *t, double rate, loomstep_error *err);
/* Calls `use` while every replica holds the model that they stand for together. */
loomstep_status ls_with_joint_model(ls_trainer *t, loomstep_status (*use)(ls_trainer *, loomstep_error *),
                                    loomstep_error *err);

/* checkpoint.c. Every process calls these, and rank 0 writes. Without a checkpoint the first changes nothing. */
loomstep_status ls_checkpoint_restore(ls_trainer *t, const char *path, loomstep_error *err);
loomstep_status ls_checkpoint_save(ls_trainer *t, const char *path, bool finished, loomstep_error *err);
loomstep_status ls_checkpoint_is_unfinished(const char *path, bool *unfinished, loomstep_error *err);

/* folder.c: the output folder, which only rank 0 touches. */
#define LS_CHECKPOINT_FILE "checkpoint.safetensors"
loomstep_status ls_claim_folder(ls_trainer *t, loomstep_error *err);
/* Opens the metrics, and cuts those of a resumed run back to the standing. */
loomstep_status ls_begin_metrics(ls_trainer *t, loomstep_error *err);
/* After the first update, so that a run that cannot start loses nothing. */
loomstep_status ls_clear_earlier_run(const ls_trainer *t, loomstep_error *err);
loomstep_status ls_write_metrics(ls_trainer *t, loomstep_error *err);
loomstep_status ls_write_model(ls_trainer *t, loomstep_error *err);
void ls_leave_folder(ls_trainer *t);

#endif
