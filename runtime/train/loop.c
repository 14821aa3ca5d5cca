/* The course of a run: update, validate, keep the best, and stop. Every process takes each turn together, since all
 * that decides one is told to all. */
#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "runtime/train/trainer.h"

enum { METRICS_FORMAT = 1 };
static const double CHECKPOINT_SECONDS = 300;

static loomstep_status conclude_round(ls_trainer *t, ls_outcome *out, loomstep_error *err) {
    ls_outcome mine = {.cancelled = atomic_load(t->job.abandoned),
                       .checkpoint_is_due = ls_now() - t->last_checkpoint > CHECKPOINT_SECONDS};
    pthread_mutex_lock(&t->job.queue.mutex);
    loomstep_error fault = t->job.error;
    pthread_mutex_unlock(&t->job.queue.mutex);
    if (fault.status != LOOMSTEP_OK && fault.status != LOOMSTEP_CANCELLED)
        return ls_fail(err, fault.status, "%s", fault.message);
    for (const ls_share *share = t->shares; share < t->shares + t->engine->executor_count; share++) {
        for (int i = 0; i < LS_TOTAL_COUNT; i++) mine.totals[i] += share->totals[i];
        mine.gradient_norm += share->gradient_norm / t->replica_total;
    }
    LS_TRY(ls_group_gather(t->group, &mine, t->outcomes, sizeof mine, err));
    *out = (ls_outcome){0};
    for (const ls_outcome *each = t->outcomes; each < t->outcomes + t->group->size; each++) {
        for (int i = 0; i < LS_TOTAL_COUNT; i++) out->totals[i] += each->totals[i];
        out->gradient_norm += each->gradient_norm;
        out->cancelled |= each->cancelled;
        out->checkpoint_is_due |= each->checkpoint_is_due;
    }
    t->stopped = out->cancelled;
    return out->cancelled ? ls_fail(err, LOOMSTEP_CANCELLED, "cancelled") : LOOMSTEP_OK;
}

static double part_of_the_way(double start, double now, double end) {
    return end > start ? (now - start) / (end - start) : 0;
}

/* From 0 at the given step and epoch to 1 at whichever end is nearer. */
static double fraction_done(const ls_trainer *t, int step, double epochs) {
    const loomstep_train_options *o = &t->training->options;
    return fmin(1, fmax(part_of_the_way(step, (double)t->standing.step, o->steps),
                        part_of_the_way(epochs, ls_course_epochs(&t->course), o->epochs)));
}

static double learning_rate(const ls_trainer *t) {
    const loomstep_train_options *o = &t->training->options;
    if (t->standing.step < o->warmup) return o->learning_rate * (double)(t->standing.step + 1) / o->warmup;
    double done = fraction_done(t, o->warmup, t->standing.warmup_epochs);
    return o->learning_rate * (t->training->decay == LS_LINEAR   ? 1 - done
                               : t->training->decay == LS_COSINE ? (1 + cos(M_PI * done)) / 2
                                                                 : 1);
}

typedef struct spent {
    double compute, copy;
} spent;

/* So far, as a mean over the devices in use. */
static spent time_spent(const loomstep_engine *engine) {
    spent sum = {0};
    int devices = 0;
    for (int d = 0; d < engine->plan->machine.topology.device_count; d++) devices += !engine->plan->placement.unused[d];
    for (const ls_executor *e = engine->executors; e < engine->executors + engine->executor_count; e++)
        for (int i = 1; i + 1 < e->schedule->step_count; i++)
            *(e->schedule->steps[i].kind == LS_COPY ? &sum.copy : &sum.compute) += e->totals.steps[i].seconds / devices;
    return sum;
}

static const char *exchange_route(const ls_trainer *t) {
    if (t->group->size > 1) return t->rings.across.devices ? "nccl" : "mpi";
    return t->replica_total == 1 ? NULL : t->rings.count && t->rings.local[0].devices ? "nccl" : "copies";
}

static json_t *accuracy_of(const ls_trainer *t, double correct, double targets) {
    return t->training->objective.kind == LS_REGRESSION ? json_null() : json_real(correct / targets);
}

static void report(ls_trainer *t, int64_t records, int64_t tokens) {
    loomstep_progress *progress = &t->job.progress;
    pthread_mutex_lock(&t->job.queue.mutex);
    progress->records += records;
    progress->computed_tokens = progress->tokens += tokens;
    progress->fraction = fmin(0.999, (fraction_done(t, 0, 0) - t->done_earlier) / fmax(1 - t->done_earlier, 1e-9));
    progress->step = t->standing.step;
    progress->loss = t->standing.loss;
    progress->best_step = t->standing.best_step;
    progress->best_validation_loss = t->standing.best_loss;
    pthread_mutex_unlock(&t->job.queue.mutex);
}

static loomstep_status find_gradients(ls_trainer *t, loomstep_error *err) {
    LS_TRY(ls_round_start(t, &t->course, t->standing.step, err));
    loomstep_status status = ls_sum_gradients(t, err);
    /* The executors read the trainer, so their round must end even if this has failed. */
    if (status != LOOMSTEP_OK) atomic_store(t->job.abandoned, true);
    loomstep_status ended = ls_round_await_end(t, status == LOOMSTEP_OK ? err : NULL);
    return status != LOOMSTEP_OK ? status : ended;
}

static loomstep_status update(ls_trainer *t, bool *checkpoint_is_due, loomstep_error *err) {
    double start = ls_now(), rate = learning_rate(t);
    spent before = time_spent(t->engine);
    ls_outcome outcome;
    t->exchange_seconds = 0;
    LS_TRY(find_gradients(t, err));
    double measuring = ls_now();
    LS_TRY(ls_measure_gradients(t, err));
    measuring = ls_now() - measuring;
    LS_TRY(conclude_round(t, &outcome, err));
    double targets = (double)t->course.targets, loss = outcome.totals[LS_TOTAL_LOSS] / targets;
    if (!isfinite(loss) || !isfinite(outcome.gradient_norm))
        return ls_fail(err, LOOMSTEP_NOT_FINITE, "the %s of step %lld is not finite; try a lower --learning-rate%s",
                       isfinite(loss) ? "gradient" : "loss", (long long)t->standing.step + 1,
                       t->engine->plan->placement.request.costs.gpu_precision == LS_F16 ? ", or bf16" : "");
    double stepping = ls_now(), exchanged = t->exchange_seconds;
    LS_TRY(ls_step_weights(t, rate, err));
    stepping = ls_now() - stepping - (t->exchange_seconds - exchanged);
    int64_t records = t->course.next.drawn - t->course.mark.drawn;
    ls_course_pass(&t->course);
    if (++t->standing.step <= t->training->options.warmup) t->standing.warmup_epochs = ls_course_epochs(&t->course);
    t->standing.loss = loss;
    report(t, records, t->course.tokens);
    *checkpoint_is_due = outcome.checkpoint_is_due;
    spent after = time_spent(t->engine);
    double seconds = ls_now() - start, compute = after.compute - before.compute + measuring + stepping;
    t->standing.line = json_pack("{si sI sf so sf sI sf sf sf sf sf sf ss?}", "format", METRICS_FORMAT, "step",
                                 (json_int_t)t->standing.step, "loss", loss, "accuracy",
                                 accuracy_of(t, outcome.totals[LS_TOTAL_CORRECT], targets), "epoch",
                                 ls_course_epochs(&t->course), "tokens", (json_int_t)t->course.tokens, "learning_rate",
                                 rate, "gradient_norm", outcome.gradient_norm, "seconds", seconds, "compute_seconds",
                                 compute, "copy_seconds", after.copy - before.copy + t->exchange_seconds,
                                 "wait_seconds", fmax(0, seconds - compute), "exchange", exchange_route(t));
    LS_NEED(t->standing.line);
    return LOOMSTEP_OK;
}

static loomstep_status validate(ls_trainer *t, loomstep_error *err) {
    ls_standing *s = &t->standing;
    double totals[LS_TOTAL_COUNT] = {0};
    ls_course_rewind(&t->validation);
    for (int64_t round = 0; !ls_course_is_over(&t->validation); round++) {
        ls_outcome outcome;
        LS_TRY(ls_round_start(t, &t->validation, round, err));
        LS_TRY(ls_round_await_end(t, err));
        LS_TRY(conclude_round(t, &outcome, err));
        for (int i = 0; i < LS_TOTAL_COUNT; i++) totals[i] += outcome.totals[i];
        ls_course_pass(&t->validation);
    }
    double targets = (double)t->validation.mark.learnt, loss = totals[LS_TOTAL_LOSS] / targets;
    if (!isfinite(loss))
        return ls_fail(err, LOOMSTEP_NOT_FINITE, "the validation loss after step %lld is not finite",
                       (long long)s->step);
    LS_NEED(json_object_update_new(s->line, json_pack("{sf so}", "validation_loss", loss, "validation_accuracy",
                                                      accuracy_of(t, totals[LS_TOTAL_CORRECT], targets))) == 0);
    if (s->best_step && loss >= s->best_loss) return LOOMSTEP_OK;
    s->best_step = s->step;
    s->best_loss = loss;
    report(t, 0, 0);
    return LOOMSTEP_OK;
}

static bool has_run_its_length(const ls_trainer *t) {
    int steps = t->training->options.steps;
    return (steps && t->standing.step >= steps) || ls_course_is_over(&t->course);
}

static bool has_lost_patience(const ls_trainer *t) {
    const loomstep_train_options *o = &t->training->options;
    return o->patience && t->standing.best_step && t->standing.step % o->validate_every == 0 &&
           t->standing.step - t->standing.best_step >= (int64_t)o->patience * o->validate_every;
}

static loomstep_status close_step(ls_trainer *t, loomstep_error *err) {
    if (!t->standing.line) return LOOMSTEP_OK;
    if (ls_validates(t) && (t->standing.step % t->training->options.validate_every == 0 || has_run_its_length(t)))
        LS_TRY(ls_with_joint_model(t, validate, err));
    if (t->group->rank == 0) LS_TRY(ls_write_metrics(t, err));
    json_decref(t->standing.line);
    t->standing.line = NULL;
    return LOOMSTEP_OK;
}

static bool stands_at_its_best(const ls_trainer *t) {
    return t->standing.best_step && t->standing.best_step == t->standing.step;
}

/* The checkpoint comes first, since a model can be written again from it. */
static loomstep_status save(ls_trainer *t, bool finished, loomstep_error *err) {
    loomstep_status status = ls_checkpoint_save(t, t->checkpoint_path, finished, err);
    if (status == LOOMSTEP_OK && (!t->standing.best_step || stands_at_its_best(t)))
        status = ls_with_joint_model(t, ls_write_model, err);
    if (status == LOOMSTEP_NOT_FINITE) ls_error_prefix(err, "after step %lld, ", (long long)t->standing.step);
    LS_TRY(status);
    t->last_checkpoint = ls_now();
    /* No process may leave, and have the others ended, while rank 0 still writes. */
    return ls_group_agree(t->group, (uint64_t)t->standing.step, "their step", err);
}

static loomstep_status run_to_the_end(ls_trainer *t, loomstep_error *err) {
    int every = t->training->options.checkpoint_every;
    for (bool due = false;;) {
        LS_TRY(close_step(t, err));
        if (has_run_its_length(t) || has_lost_patience(t)) return save(t, true, err);
        if (due || stands_at_its_best(t)) LS_TRY(save(t, false, err));
        LS_TRY(update(t, &due, err));
        if (t->standing.step == 1 && t->group->rank == 0) LS_TRY(ls_clear_earlier_run(t, err));
        if (every) due = t->standing.step % every == 0;
    }
}

loomstep_status ls_run_course(ls_trainer *t, loomstep_error *err) {
    t->last_checkpoint = ls_now();
    t->done_earlier = fraction_done(t, 0, 0);
    report(t, 0, 0);
    loomstep_status status = run_to_the_end(t, err);
    if (!t->stopped || !t->standing.step) return status;
    LS_TRY(save(t, false, err));
    return ls_fail(err, LOOMSTEP_CANCELLED, "cancelled; add --resume to go on from step %lld",
                   (long long)t->standing.step);
}
