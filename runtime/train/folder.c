/* The folder that a run leaves: the model, its weights and the metrics. */
#include <fcntl.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "graph/model_text.h"
#include "io/files.h"
#include "io/json_text.h"
#include "io/safetensors_writer.h"
#include "io/system.h"
#include "runtime/train/trainer.h"

static const char MODEL[] = "model.yaml", WEIGHTS[] = "model.safetensors", METRICS[] = "metrics.jsonl";

static const char *inside(const ls_trainer *t, ls_pool *pool, const char *name) {
    return ls_pool_format(pool, "%s/%s", t->folder, name);
}

static loomstep_status protect_inputs(const ls_trainer *t, loomstep_error *err) {
    const loomstep_model *model = t->engine->plan->model;
    const char *written[] = {MODEL, WEIGHTS, METRICS, LS_CHECKPOINT_FILE};
    const char *read[] = {loomstep_model_file(model, 0), loomstep_model_file(model, 1), t->data_path,
                          t->training->options.validation};
    struct stat old, input;
    for (int i = 0; i < LS_COUNT(written); i++)
        for (int j = 0; j < LS_COUNT(read); j++)
            if (read[j] && fstatat(t->folder_fd, written[i], &old, 0) == 0 && stat(read[j], &input) == 0 &&
                old.st_dev == input.st_dev && old.st_ino == input.st_ino)
                return ls_reject(err,
                                 "%s/%s is an input of this run, so it cannot also be written; choose another folder",
                                 t->folder, written[i]);
    return LOOMSTEP_OK;
}

loomstep_status ls_claim_folder(ls_trainer *t, loomstep_error *err) {
    const loomstep_model *model = t->engine->plan->model;
    const char *checkpoint = t->checkpoint_path;
    bool unfinished = false;
    LS_TRY(ls_model_text_with_weights(model->graph.file, model->text, WEIGHTS, &t->model_text, err));
    t->made_folder = mkdir(t->folder, 0777) == 0;
    if (!t->made_folder && errno != EEXIST) return ls_fail_errno(err, errno, "create", t->folder);
    if ((t->folder_fd = open(t->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0)
        return ls_fail_errno(err, errno, "write in", t->folder);
    /* Some network file systems have no locks, and fail in other ways. */
    if (flock(t->folder_fd, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK)
        return ls_reject(err, "%s: another run is writing it", t->folder);
    LS_TRY(protect_inputs(t, err));
    if (!(t->options.flags & LOOMSTEP_RESUME)) LS_TRY(ls_checkpoint_is_unfinished(checkpoint, &unfinished, err));
    return unfinished
               ? ls_reject(err,
                           "%s holds a run that has not finished; add --resume to go on, or delete %s to start again",
                           t->folder, checkpoint)
               : LOOMSTEP_OK;
}

static loomstep_status check_metrics(const ls_trainer *t, int code, loomstep_error *err) {
    return code ? ls_fail_errno(err, code, "write the metrics in", t->folder) : LOOMSTEP_OK;
}

static loomstep_status cut_metrics(const ls_trainer *t, loomstep_error *err) {
    return check_metrics(t, ftruncate(t->metrics_fd, t->standing.metrics_bytes) ? errno : 0, err);
}

loomstep_status ls_begin_metrics(ls_trainer *t, loomstep_error *err) {
    struct stat about;
    if (t->standing.best_step && t->standing.best_step < t->standing.step && fstatat(t->folder_fd, WEIGHTS, &about, 0))
        return ls_reject(err, "%s: cannot resume, because %s, the best model so far, is gone", t->folder, WEIGHTS);
    t->metrics_fd = openat(t->folder_fd, METRICS, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    if (t->metrics_fd < 0 || fstat(t->metrics_fd, &about)) return check_metrics(t, errno, err);
    t->standing.metrics_bytes = LS_MIN(t->standing.metrics_bytes, about.st_size);
    return t->standing.step ? cut_metrics(t, err) : LOOMSTEP_OK;
}

/* Its model stays until this run has one, but its checkpoint would not go with the new metrics. */
loomstep_status ls_clear_earlier_run(const ls_trainer *t, loomstep_error *err) {
    unlinkat(t->folder_fd, LS_CHECKPOINT_FILE, 0);
    return cut_metrics(t, err);
}

loomstep_status ls_write_metrics(ls_trainer *t, loomstep_error *err) {
    ls_text line = {0};
    ls_json_append(&line, ls_json_without_nulls(t->standing.line), JSON_REAL_PRECISION(9));
    ls_text_append(&line, "\n", 1);
    int code = line.failed ? ENOMEM : ls_write_all(t->metrics_fd, line.data, line.length);
    t->standing.metrics_bytes += (int64_t)line.length;
    free(line.data);
    return check_metrics(t, code, err);
}

static loomstep_status fetch_trained(const ls_trainer *t, const ls_copy *copy, ls_pool *pool, ls_tensor *tensor,
                                     loomstep_error *err) {
    bool half = t->options.flags & LOOMSTEP_HALF_OUTPUT;
    float *values;
    LS_TRY(ls_station_download(&t->stations.at[copy->holder->device], copy->as[LS_VALUE], pool, &values, err));
    for (size_t i = 0; i < ls_tensor_count(tensor); i++)
        if (!isfinite(values[i])) return ls_fail(err, LOOMSTEP_NOT_FINITE, "'%s' is not finite", tensor->name);
    if (half && !ls_narrow_in_place(values, ls_tensor_count(tensor)))
        return ls_reject(err, "'%s' is too large for float16; --resume without --dtype writes it", tensor->name);
    tensor->dtype = half ? LS_F16 : LS_F32;
    tensor->data = values;
    return LOOMSTEP_OK;
}

static bool is_listed(const ls_tensor *tensors, int count, const char *name) {
    while (count--)
        if (strcmp(tensors[count].name, name) == 0) return true;
    return false;
}

/* What was not trained is written as it came. */
static loomstep_status write_model(const ls_trainer *t, ls_pool *pool, loomstep_error *err) {
    const loomstep_model *model = t->engine->plan->model;
    const char *weights_path = inside(t, pool, WEIGHTS), *model_path = inside(t, pool, MODEL);
    ls_tensor *tensors = NULL;
    int count = 0;
    LS_NEED(weights_path && model_path);
    for (int i = 0; i < model->graph.node_count * LS_MAX_WEIGHTS; i++) {
        ls_tensor tensor = model->graph.nodes[i / LS_MAX_WEIGHTS].body.weights[i % LS_MAX_WEIGHTS].tensor;
        if (!tensor.data || is_listed(tensors, count, tensor.name)) continue;
        const ls_parameter *trained = ls_parameter_named(&t->parameters, tensor.name);
        if (trained) tensor = *trained->tensor;
        if (trained) LS_TRY(fetch_trained(t, trained->copies, pool, &tensor, err));
        LS_APPEND(pool, tensors, count, tensor);
    }
    LS_TRY(ls_safetensors_write(weights_path, tensors, count, err));
    return ls_file_write(model_path, t->model_text, strlen(t->model_text), err);
}

loomstep_status ls_write_model(ls_trainer *t, loomstep_error *err) {
    ls_pool pool = {0};
    loomstep_status status = t->group->rank == 0 ? write_model(t, &pool, err) : LOOMSTEP_OK;
    ls_pool_free(&pool);
    return status;
}

void ls_leave_folder(ls_trainer *t) {
    if (t->metrics_fd >= 0) close(t->metrics_fd);
    if (t->folder_fd >= 0) close(t->folder_fd);
    free(t->model_text);
    if (t->made_folder) rmdir(t->folder); /* only an empty one goes */
}
