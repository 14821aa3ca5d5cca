#include "placer/search/task_file.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include <graphviz/cgraph.h>

#include "base/c_locale.h"
#include "base/numbers.h"
#include "graph/cgraph_lock.h"
#include "io/files.h"
#include "placer/search/instance.h"
#include "placer/search/task_outline.h"

enum { MOST_DEVICES = 1024, MOST_TIMES = 1 << 24, LARGEST_FILE = 64 << 20, MOST_CYCLE_NAMES = 12 };

/* Far above any real time, and low enough that no sum of them overflows. */
static const double LARGEST_WEIGHT = 1e100;
static const char BLANKS[] = " \t\r\n";

typedef struct reader {
    Agraph_t *graph;
    int *task_of; /* [a node's sequence number] */
    ls_pool *pool;
    ls_task_file *file;
} reader;

typedef struct source {
    const char *text;
    size_t left;
} source;

static int read_source(void *channel, char *buffer, int size) {
    source *from = channel;
    size_t count = LS_MIN(from->left, (size_t)size);
    memcpy(buffer, from->text, count);
    from->text += count;
    from->left -= count;
    return (int)count;
}

/* cgraph's scanner keeps its state, so a comment or string left open at the end of one file would swallow the start
 * of the next. The probe's first line closes one level of whichever is open, and is otherwise a comment. */
static void reset_scanner(Agdisc_t *discipline, size_t most_levels) {
    static const char PROBE[] = "// \" // */ // >\ndigraph {}";
    Agraph_t *graph = NULL;
    for (size_t level = 0; !graph && level <= most_levels; level++)
        graph = agread(&(source){PROBE, sizeof PROBE - 1}, discipline);
    if (graph) agclose(graph);
}

static void forget_complaints(void) {
    agsetfile(NULL); /* also counts lines from 1 again */
    agreseterrors();
    agerr(AGWARN, "%s", "");
}

/* Warnings count too: they mean that cgraph guessed, as when it splits Weight=1e3 in two. */
static loomstep_status check_complaints(loomstep_error *err) {
    char *message = aglasterr();
    loomstep_status status = LOOMSTEP_OK;
    if (message && *message)
        status = ls_reject(err, "%.*s%s", (int)LS_MIN(strcspn(message, "\n"), 200), message,
                           strstr(message, "badly delimited") ? "; put it in quotes" : "");
    else if (agerrors() > 0)
        status = ls_reject(err, "syntax error");
    free(message);
    return status;
}

static loomstep_status parse(reader *in, source *text, Agdisc_t *discipline, loomstep_error *err) {
    size_t length = text->left;
    forget_complaints();
    in->graph = agread(text, discipline);
    bool several = false;
    for (Agraph_t *extra; in->graph && (extra = agread(text, discipline)); several = true) agclose(extra);
    loomstep_status status = check_complaints(err);
    reset_scanner(discipline, length);
    LS_TRY(status);
    if (!in->graph) return ls_reject(err, "there is no graph in this file");
    if (several) return ls_reject(err, "there is more than one graph in this file");
    if (!agisdirected(in->graph)) return ls_reject(err, "the graph is undirected; write 'digraph' and '->'");
    return LOOMSTEP_OK;
}

/* NULL when it is missing or blank. */
static const char *attribute(void *object, const char *name) {
    const char *text = agget(object, (char *)name);
    return text && text[strspn(text, BLANKS)] ? text : NULL;
}

static int count_items(const char *list) {
    int count = 1;
    for (; *list; list++) count += *list == ',';
    return count;
}

static loomstep_status parse_weights(const char *list, double *weights, int count, loomstep_error *err) {
    const char *item = list;
    for (int i = 0; i < count; i++) {
        char *end;
        weights[i] = strtod_l(item, &end, ls_c_locale());
        const char *next = end + strspn(end, BLANKS);
        if (end == item || *next != (i + 1 < count ? ',' : '\0') || isnan(weights[i]))
            return ls_reject(err, "Weight \"%.80s\" is not a number%s", list,
                             count > 1 ? " or a list of numbers with commas between them" : "");
        if (weights[i] < 0) return ls_reject(err, "Weight \"%.80s\" is negative", list);
        if (weights[i] > LARGEST_WEIGHT) return ls_reject(err, "Weight \"%.80s\" is too large", list);
        item = next + 1;
    }
    return LOOMSTEP_OK;
}

static loomstep_status settle_device_count(reader *in, loomstep_error *err) {
    int *count = &in->file->problem.device_count;
    for (Agnode_t *node = agfstnode(in->graph); node && *count == 0; node = agnxtnode(in->graph, node)) {
        const char *list = attribute(node, "Weight");
        if (list && count_items(list) > 1) *count = count_items(list);
    }
    if (*count == 0) return ls_reject(err, "no Weight lists a time for each device, so --device-count is needed");
    if (*count < 0 || *count > MOST_DEVICES)
        return ls_reject(err, "the device count must be from 1 to %d, not %d", MOST_DEVICES, *count);
    return LOOMSTEP_OK;
}

static loomstep_status read_times(const reader *in, Agnode_t *node, double *times, loomstep_error *err) {
    const char *list = attribute(node, "Weight");
    if (!list) return ls_reject(err, "it has no Weight%s", attribute(node, "weight") ? " (with a capital W)" : "");
    int count = count_items(list), devices = in->file->problem.device_count;
    if (count != 1 && count != devices)
        return ls_reject(err, "Weight \"%.80s\" lists %d times, but the device count is %d", list, count, devices);
    LS_TRY(parse_weights(list, times, count, err));
    for (int device = count; device < devices; device++) times[device] = times[0];
    return LOOMSTEP_OK;
}

static loomstep_status read_nodes(reader *in, loomstep_error *err) {
    ls_problem *problem = &in->file->problem;
    int count = agnnodes(in->graph);
    if ((int64_t)count * problem->device_count > MOST_TIMES)
        return ls_reject(err, "%d tasks on %d devices make more than %d times", count, problem->device_count,
                         MOST_TIMES);
    double *times;
    LS_NEW(in->pool, times, (size_t)count * problem->device_count);
    LS_NEW(in->pool, in->file->names, count);
    LS_NEW(in->pool, in->task_of, count ? AGSEQ(aglstnode(in->graph)) + 1 : 0);
    problem->time = times;
    for (Agnode_t *node = agfstnode(in->graph); node; node = agnxtnode(in->graph, node)) {
        int task = in->task_of[AGSEQ(node)] = problem->task_count++;
        LS_NEED(in->file->names[task] = ls_pool_format(in->pool, "%s", agnameof(node)));
        loomstep_status status = read_times(in, node, &times[(size_t)task * problem->device_count], err);
        if (status != LOOMSTEP_OK) ls_error_prefix(err, "node '%.200s': ", in->file->names[task]);
        LS_TRY(status);
    }
    return LOOMSTEP_OK;
}

static loomstep_status read_edges(reader *in, loomstep_error *err) {
    ls_problem *problem = &in->file->problem;
    ls_problem_edge *edges;
    LS_NEW(in->pool, edges, agnedges(in->graph));
    problem->edges = edges;
    for (Agnode_t *node = agfstnode(in->graph); node; node = agnxtnode(in->graph, node))
        for (Agedge_t *arrow = agfstout(in->graph, node); arrow; arrow = agnxtout(in->graph, arrow)) {
            ls_problem_edge *edge = &edges[problem->edge_count++];
            *edge = (ls_problem_edge){in->task_of[AGSEQ(node)], in->task_of[AGSEQ(aghead(arrow))], -1, 0};
            const char *delay = attribute(arrow, "Weight");
            if (!delay || parse_weights(delay, &edge->size, 1, err) == LOOMSTEP_OK) continue;
            ls_error_prefix(err, "edge '%.200s' -> '%.200s': ", in->file->names[edge->from], in->file->names[edge->to]);
            return LOOMSTEP_BAD_INPUT;
        }
    return LOOMSTEP_OK;
}

static loomstep_status reject_cycles(const ls_task_file *file, ls_pool *pool, loomstep_error *err) {
    int *cycle, length;
    LS_NEW(pool, cycle, file->problem.task_count);
    LS_TRY(ls_problem_find_cycle(&file->problem, cycle, &length, err));
    if (length == 0) return LOOMSTEP_OK;
    const char *chain = "";
    for (int at = 0; at < LS_MIN(length, MOST_CYCLE_NAMES); at++)
        LS_NEED(chain = ls_pool_format(pool, "%s%.60s -> ", chain, file->names[cycle[at]]));
    return ls_reject(err, "the tasks form a cycle: %s%s%.60s", chain, length > MOST_CYCLE_NAMES ? "... -> " : "",
                     file->names[cycle[0]]);
}

static loomstep_status read_graph(reader *in, source text, loomstep_error *err) {
    ls_cgraph_lock();
    Agiodisc_t input = AgIoDisc;
    input.afread = read_source;
    Agdisc_t discipline = AgDefaultDisc;
    discipline.io = &input;
    loomstep_status status = parse(in, &text, &discipline, err);
    if (status == LOOMSTEP_OK) status = settle_device_count(in, err);
    if (status == LOOMSTEP_OK) status = read_nodes(in, err);
    if (status == LOOMSTEP_OK) status = read_edges(in, err);
    if (in->graph) agclose(in->graph);
    ls_cgraph_unlock();
    return status;
}

/* cgraph would let a // comment run on past a line that ends in a lone carriage return. */
static void mend_line_ends(char *text) {
    for (char *end = strchr(text, '\r'); end; end = strchr(end + 1, '\r'))
        if (end[1] != '\n') *end = '\n';
}

loomstep_status ls_task_file_read(const char *path, int device_count, ls_pool *pool, ls_task_file *file,
                                  loomstep_error *err) {
    char *text;
    size_t length;
    LS_TRY(ls_file_read(path, LARGEST_FILE, pool, &text, &length, err));
    if (memchr(text, '\0', length))
        return ls_reject(err, "%s: this is not DOT text; if it is UTF-16, save it as UTF-8", path);
    mend_line_ends(text);
    size_t byte_order_mark = strncmp(text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    *file = (ls_task_file){.problem.device_count = device_count};
    reader in = {.pool = pool, .file = file};
    loomstep_status status = ls_task_outline_check(text + byte_order_mark, err);
    if (status == LOOMSTEP_OK)
        status = read_graph(&in, (source){text + byte_order_mark, length - byte_order_mark}, err);
    if (status == LOOMSTEP_OK) status = reject_cycles(file, pool, err);
    if (status != LOOMSTEP_OK) ls_error_prefix(err, "%s: ", path);
    return status;
}
