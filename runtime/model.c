#include <dirent.h>
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "graph/patterns.h"
#include "ops/weights.h"
#include "runtime/handles.h"

static bool is_file(const char *path) {
    struct stat about;
    return path && stat(path, &about) == 0 && !S_ISDIR(about.st_mode);
}

static const char *beside(ls_pool *pool, const char *file, const char *name) {
    const char *slash = strrchr(file, '/');
    return ls_pool_format(pool, "%.*s%s", slash && *name != '/' ? (int)(slash + 1 - file) : 0, file, name);
}

/* Bundled models lie beside the program or library: in a checkout, or under an install prefix. */
static const char *bundle_folder(ls_pool *pool) {
    static const char *const PLACES[] = {"../models", "../share/loomstep/models", "models"};
    const char *chosen = getenv("LOOMSTEP_MODELS");
    if (chosen && *chosen) return chosen;
    Dl_info library = {0};
    bool shared = dladdr(PLACES, &library) && library.dli_fname && strstr(library.dli_fname, ".so");
    char *binary = realpath(shared ? library.dli_fname : "/proc/self/exe", NULL);
    chosen = LS_INSTALLED_MODELS;
    for (int i = LS_COUNT(PLACES) - 1; binary && i >= 0; i--) {
        const char *folder = beside(pool, binary, PLACES[i]);
        if (folder && is_file(ls_pool_format(pool, "%s/towers.yaml", folder))) chosen = folder;
    }
    free(binary);
    return chosen;
}

static loomstep_status reject_name(const char *name, const char *folder, ls_pool *pool, loomstep_error *err) {
    ls_nearest nearest = {.wrong = name};
    DIR *listing = strpbrk(name, "/.") ? NULL : opendir(folder);
    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        const char *stem = ls_pool_format(pool, "%.*s", (int)strcspn(entry->d_name, "."), entry->d_name);
        if (stem && ls_ends_with(entry->d_name, ".yaml")) ls_nearest_offer(&nearest, stem);
    }
    if (listing) closedir(listing);
    return ls_reject(err, "%s: no such model file or bundled model%s", name, ls_nearest_hint(&nearest).text);
}

static loomstep_status refuse_weight_file(const char *name, loomstep_error *err) {
    static const char *const WEIGHTS[] = {".safetensors", ".npz", ".pt", ".pth", ".pkl", ".ckpt", ".bin"};
    for (int i = 0; i < LS_COUNT(WEIGHTS); i++)
        if (ls_ends_with(name, WEIGHTS[i]))
            return ls_reject(err, "%s holds weights, not a model file; `loomstep import` makes one of them", name);
    return LOOMSTEP_OK;
}

static loomstep_status find_model(const char *name, ls_pool *pool, const char **path, loomstep_error *err) {
    if (is_file(*path = name)) return refuse_weight_file(name, err);
    if (is_file(*path = ls_pool_format(pool, "%s/model.yaml", name))) return LOOMSTEP_OK;
    const char *folder = bundle_folder(pool);
    bool bundled = !strchr(name, '/') && is_file(*path = ls_pool_format(pool, "%s/%s.yaml", folder, name));
    LS_NEED(!pool->ran_out);
    return bundled ? LOOMSTEP_OK : reject_name(name, folder, pool, err);
}

static loomstep_status adopt_tensors(const loomstep_model_options *options, ls_weight_source *source,
                                     loomstep_error *err) {
    ls_tensor *tensors;
    LS_NEW(source->pool, tensors, options->tensor_count);
    for (size_t i = 0; i < options->tensor_count; i++) {
        const loomstep_tensor *given = &options->tensors[i];
        if (!given->name || !given->data || given->rows < 0 || given->columns <= 0)
            return ls_reject(err, "tensor %zu needs a name, data and a size", i);
        tensors[i] = (ls_tensor){ls_pool_format(source->pool, "%s", given->name),
                                 LS_F32,
                                 given->rows ? 2 : 1,
                                 {given->rows ? given->rows : given->columns, given->columns},
                                 given->data};
        LS_NEED(tensors[i].name);
    }
    *source = (ls_weight_source){"the given tensors", tensors, (int)options->tensor_count, source->pool};
    return LOOMSTEP_OK;
}

static loomstep_status open_weights(loomstep_model *model, const loomstep_model_options *options,
                                    ls_weight_source *source, loomstep_error *err) {
    const ls_graph *graph = &model->graph;
    if (options->tensors) return adopt_tensors(options, source, err);
    const char *path = options->weights_path;
    if (!path && graph->weights_file)
        LS_NEED(path = beside(&model->pool, options->yaml ? "" : graph->file, graph->weights_file));
    if (!options->weights_path && !is_file(path)) {
        model->why_no_weights = ls_pool_format(
            &model->pool, "%s: %s%s%s; give a weight file with --weights, or use --random-weights SEED", graph->file,
            path ? "its weight file " : "it names no weight file", path ? path : "", path ? " does not exist" : "");
        LS_NEED(model->why_no_weights);
        return LOOMSTEP_OK;
    }
    LS_TRY(ls_safetensors_open(path, &model->weight_file, err));
    static const ls_tensor NO_TENSORS[1];
    LS_NEED(source->label = model->weights_path = ls_pool_format(&model->pool, "%s", path));
    source->tensors = ls_tensor_file_tensors(model->weight_file, &source->count);
    if (!source->tensors) source->tensors = NO_TENSORS;
    return LOOMSTEP_OK;
}

static loomstep_status randomise(loomstep_model *model, uint64_t seed, bool all, loomstep_error *err) {
    ls_graph *graph = &model->graph;
    ls_workers *workers;
    LS_TRY(ls_workers_create(ls_usable_cores(), &workers, err));
    loomstep_status status = LOOMSTEP_OK;
    for (ls_node *node = graph->nodes; status == LOOMSTEP_OK && node < graph->nodes + graph->node_count; node++) {
        if (!all && !node->fresh) continue;
        status = ls_blame(graph, node, ls_weights_randomise(&node->body, seed, workers, &model->pool, err), err);
        node->weight_error = NULL;
    }
    ls_workers_destroy(workers);
    if (all) model->why_no_weights = NULL;
    return status;
}

static bool needs_weights(const ls_graph *graph) {
    for (int i = 0; i < graph->node_count; i++)
        if (graph->nodes[i].body.weights[0].tensor.name) return true;
    return false;
}

static loomstep_status load(loomstep_model *model, const char *name, const loomstep_model_options *options,
                            loomstep_error *err) {
    ls_graph *graph = &model->graph;
    ls_weight_source source = {.pool = &model->pool};
    if ((unsigned)options->weights > LOOMSTEP_WEIGHTS_RANDOM_IF_UNNAMED)
        return ls_reject(err, "unknown value of 'weights': %d", options->weights);
    if (!options->yaml) LS_TRY(find_model(name, &model->pool, &name, err));
    LS_TRY(ls_graph_read(name, options->yaml, &model->pool, graph, err));
    if (options->yaml) LS_NEED(model->text = ls_pool_format(&model->pool, "%s", options->yaml));
    LS_TRY(open_weights(model, options, &source, err));
    loomstep_weights weights = options->weights;
    if (weights == LOOMSTEP_WEIGHTS_RANDOM_IF_UNNAMED)
        weights = model->why_no_weights && !graph->weights_file ? LOOMSTEP_WEIGHTS_RANDOM : LOOMSTEP_WEIGHTS_REQUIRED;
    for (int i = 0; i < graph->node_count; i++)
        graph->nodes[i].fresh = ls_node_matches(&graph->nodes[i], options->init);
    loomstep_status status = ls_graph_infer(graph, &source, err);
    if (!needs_weights(graph)) model->why_no_weights = NULL;
    if (model->why_no_weights && weights == LOOMSTEP_WEIGHTS_REQUIRED && (status == LOOMSTEP_OK || graph->weights_file))
        return ls_reject(err, "%s", model->why_no_weights);
    LS_TRY(status);
    LS_TRY(ls_check_patterns(graph, options->init, "--init", err));
    if (weights == LOOMSTEP_WEIGHTS_RANDOM || options->init)
        LS_TRY(randomise(model, options->seed, weights == LOOMSTEP_WEIGHTS_RANDOM, err));
    LS_NEW(&model->pool, model->outputs, graph->output_count);
    for (int i = 0; i < graph->output_count; i++)
        model->outputs[i] = ls_public_port(graph->outputs[i].name, ls_port_type(graph, graph->outputs[i].port));
    return LOOMSTEP_OK;
}

loomstep_status loomstep_model_load(const char *name, const loomstep_model_options *given, loomstep_model **model,
                                    loomstep_error *err) {
    loomstep_model_options options;
    LS_GIVEN(model);
    *model = NULL;
    LS_GIVEN(name);
    LS_TRY(ls_read_options(given, &options, sizeof options, err));
    loomstep_model *made = calloc(1, sizeof *made);
    LS_NEED(made);
    loomstep_status status = load(made, name, &options, err);
    if (status == LOOMSTEP_OK)
        *model = made;
    else
        loomstep_model_free(made);
    return status;
}

void loomstep_model_free(loomstep_model *model) {
    if (!model || atomic_load(&model->held_by_stalled_engine)) return;
    ls_tensor_file_close(model->weight_file);
    ls_pool_free(&model->pool);
    free(model);
}

const loomstep_port *loomstep_model_output(const loomstep_model *model, size_t index) {
    return model && index < (size_t)model->graph.output_count ? &model->outputs[index] : NULL;
}

const char *loomstep_model_file(const loomstep_model *model, size_t index) {
    if (!model) return NULL;
    if (!model->text && index-- == 0) return model->graph.file;
    return index == 0 ? model->weights_path : NULL;
}

loomstep_status loomstep_model_tokenize(const loomstep_model *model, const char *text, size_t length, int32_t *ids,
                                        size_t capacity, size_t *count, loomstep_error *err) {
    LS_GIVEN(model);
    LS_GIVEN(count);
    if (length) LS_GIVEN(text);
    if (capacity) LS_GIVEN(ids);
    const ls_tokenizer *tokenizer = model->graph.tokenizer;
    if (!tokenizer) return ls_reject(err, "%s has no tokenizer", model->graph.file);
    size_t bound = ls_tokenizer_bound(tokenizer, length);
    int32_t *all = bound < capacity ? ids : malloc((bound + 1) * sizeof *all);
    LS_NEED(all);
    loomstep_status status = ls_tokenize(tokenizer, length ? text : "", length, all, count, err);
    if (all == ids) return status;
    if (status == LOOMSTEP_OK && capacity) memcpy(ids, all, LS_MIN(*count, capacity) * sizeof *ids);
    free(all);
    return status;
}

loomstep_status loomstep_model_dot(const loomstep_model *model, char **text, loomstep_error *err) {
    LS_GIVEN(model);
    LS_GIVEN(text);
    ls_pool pool = {0};
    ls_drawing drawing;
    loomstep_status status = ls_graph_draw(&model->graph, &pool, &drawing, err);
    if (status == LOOMSTEP_OK) status = ls_drawing_dot(&drawing, text, err);
    ls_pool_free(&pool);
    return status;
}
