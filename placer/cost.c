#include "placer/cost.h"

#include <math.h>
#include <string.h>

/* A later choice must win by more than the noise of measuring. */
static const double CLEAR_WIN = 0.97;

double ls_estimate_seconds(const ls_device_info *device, const ls_piece *piece) {
    ls_work work = ls_piece_work(piece, piece->max_rows);
    double products = work.flops / (piece->precision == LS_F32 ? device->fp32_flops : device->fp16_flops);
    double weights = work.streamed * (double)ls_dtype_size(piece->precision) / device->bandwidth;
    return work.launches * device->launch_seconds + fmax(products, weights) + work.bytes / device->bandwidth;
}

/* A window of whole records is timed as the rectangle that holds as many tokens. */
static loomstep_status time_piece(const ls_costs *costs, ls_piece piece, int device, double *seconds, bool *measured,
                                  loomstep_error *err) {
    if (piece.token_limit) piece.step_count = LS_MAX(1, piece.token_limit / piece.max_rows);
    /* A training batch is given, so a few rows leave most of their window empty. */
    if (piece.token_limit && costs->training) piece.step_count = LS_MIN(piece.step_count, LS_TYPICAL_RECORD_TOKENS);
    piece.token_limit = 0;
    *seconds = 0;
    if (costs->measure) LS_TRY(costs->measure(costs->context, &piece, device, seconds, err));
    *measured = *seconds > 0;
    if (!*measured) *seconds = ls_estimate_seconds(&costs->topology->devices[device], &piece);
    return LOOMSTEP_OK;
}

bool ls_is_forced(const ls_costs *costs, const char *choice) {
    return costs->kernel && strncmp(choice, costs->kernel, strcspn(choice, "/")) == 0;
}

/* Estimates cannot tell the choices apart, so only one measurement displaces another. */
static loomstep_status choose_kernel(const ls_costs *costs, const ls_kernel *kernel, int device, ls_quote *quote,
                                     loomstep_error *err) {
    ls_piece trial = quote->piece;
    bool any_forced = false, measured = true;
    for (int i = 0; (trial.choice = kernel->choice(&trial, i)); i++) any_forced |= ls_is_forced(costs, trial.choice);
    quote->seconds = INFINITY;
    for (int i = 0; measured && (trial.choice = kernel->choice(&trial, i)); i++) {
        double seconds;
        if (any_forced && !ls_is_forced(costs, trial.choice)) continue;
        bool optional = isfinite(quote->seconds);
        loomstep_status status = time_piece(costs, trial, device, &seconds, &measured, optional ? NULL : err);
        if (optional && status != LOOMSTEP_OK) continue; /* such as a cuDNN that is too old for the card */
        LS_TRY(status);
        if (optional && (!measured || seconds >= CLEAR_WIN * quote->seconds)) continue;
        quote->piece = trial;
        quote->seconds = seconds;
        if (costs->reproducible) break; /* kernels round differently, and which is fastest depends on the batch */
    }
    return LOOMSTEP_OK;
}

loomstep_status ls_quote_piece(const ls_costs *costs, const ls_piece *piece, int device, ls_quote *quote,
                               loomstep_error *err) {
    const ls_device_info *info = &costs->topology->devices[device];
    const ls_kernel *kernel = piece->of->op->kernels[info->id.kind];
    *quote = (ls_quote){.piece = *piece};
    quote->piece.precision = ls_precision_at(costs, device);
    quote->piece.capability = info->capability;
    quote->piece.reproducible = costs->reproducible;
    quote->piece.bfloat_allowed = costs->gpu_precision == LS_BF16;
    if (kernel && kernel->choice)
        LS_TRY(choose_kernel(costs, kernel, device, quote, err));
    else
        LS_TRY(time_piece(costs, quote->piece, device, &quote->seconds, &(bool){false}, err));
    /* A build without CUDA can still plan for a described machine's GPUs. */
    if (!kernel)
        quote->packed_bytes =
            (size_t)ls_piece_work(&quote->piece, 1).parameters * ls_dtype_size(quote->piece.precision);
    if (kernel && kernel->packed_bytes) quote->packed_bytes = kernel->packed_bytes(&quote->piece);
    if (kernel && kernel->workspace_bytes) quote->workspace_bytes = kernel->workspace_bytes(&quote->piece);
    return LOOMSTEP_OK;
}

int ls_typical_finished(int rows, int steps) {
    return steps == 1 ? rows : (int)LS_MIN(rows, LS_CEIL_DIV((int64_t)rows * steps, LS_TYPICAL_RECORD_TOKENS));
}

double ls_typical_bytes(const ls_program *program, const ls_value *value, ls_dtype dtype) {
    ls_matrix matrix = ls_value_matrix(program, value, dtype);
    int rows = matrix.rows;
    if (value->type.kind == LS_RECORD) rows = ls_typical_finished(rows, program->lowering.steps);
    return (double)rows * matrix.pitch * (double)ls_dtype_size(dtype);
}

ls_link ls_route(const ls_topology *topology, int from, int to) {
    ls_link link = topology->links[from][to], out = topology->links[from][LS_HOST], in = topology->links[LS_HOST][to];
    if (link.direct) return link;
    link.latency = out.latency + in.latency;
    link.bandwidth = 1 / (1 / out.bandwidth + 1 / in.bandwidth);
    return link;
}
