/* How fast the host alone can feed eight large GPUs: the real reader, tokenizer, sort, queue and batchers, with every
 * window's tokens written out and nothing computed.
 *
 *     bench_host [MILLIONS]     seeded text, proteins and mutants of that many tokens each, made in $TMPDIR
 *     bench_host MODEL INPUT    a file of your own */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/clock.h"
#include "runtime/files/source.h"
#include "runtime/handles.h"

enum { REPLICAS = 8, ROWS = 8448, STEPS = 16, LONGEST = 6000, FASTA_WIDTH = 60, MUTANT_LENGTH = 237 };
static const char RESIDUES[] = "ACDEFGHIKLMNPQRSTVWY";

static void require(bool holds, const char *message) {
    if (holds) return;
    fprintf(stderr, "bench_host: %s\n", message);
    exit(1);
}

typedef struct replica {
    ls_job *job;
    int index;
    pthread_t thread;
    ls_batcher *batcher;
    ls_batch batch;
    int32_t *layout, *tokens;
} replica;

static void *run_replica(void *context) {
    replica *self = context;
    ls_job *job = self->job;
    ls_batcher_start(self->batcher, (ls_feed){&job->queue, self->index, job->share_prefixes, NULL});
    while (ls_batcher_next(self->batcher, &self->batch, self->layout)) {
        ls_write_sequence(&self->batch, 0, (ls_matrix){.data = self->tokens, .dtype = LS_I32, .width = 1, .pitch = 1});
        ls_job_retire(job, self->index, &self->batch, STEPS);
    }
    return NULL;
}

static loomstep_status equip(replica *self, ls_pool *pool, loomstep_error *err) {
    LS_NEW(pool, self->batch.rows, ROWS);
    LS_NEW(pool, self->layout, 4 * (ROWS + STEPS));
    LS_NEW(pool, self->tokens, ROWS * STEPS);
    return ls_batcher_create(ROWS, STEPS, pool, &self->batcher, err);
}

static loomstep_status read_records(ls_job *job, ls_chunk_limits limits, ls_chunk *chunk, bool *last, double *fraction,
                                    loomstep_error *err) {
    return ls_source_read(job->context, limits, chunk, last, fraction, err);
}

static double processor_seconds(int who) {
    struct rusage usage;
    getrusage(who, &usage);
    return (double)(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) +
           1e-6 * (double)(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec);
}

static void measure(const char *label, const loomstep_model *model, const char *path, bool share_prefixes) {
    loomstep_error error;
    ls_pool pool = {0};
    atomic_bool abandoned = false;
    ls_job job = {
        .read = read_records, .read_may_block = true, .share_prefixes = share_prefixes, .abandoned = &abandoned};
    replica replicas[REPLICAS];
    double rates[REPLICAS];
    for (int i = 0; i < REPLICAS; i++) {
        replicas[i] = (replica){&job, i};
        rates[i] = 1;
        require(equip(&replicas[i], &pool, &error) == LOOMSTEP_OK, error.message);
    }
    ls_queue_init(&job.queue, rates, REPLICAS, REPLICAS * ROWS);

    double started = ls_now(), all = processor_seconds(RUSAGE_SELF), reader = processor_seconds(RUSAGE_THREAD);
    ls_source *source;
    ls_source_request request = {path, &(loomstep_job_options){0}, model->graph.tokenizer,
                                 &(loomstep_port){LS_TOKENS, LOOMSTEP_PER_TOKEN, 0, 1, INT32_MAX}};
    require(ls_source_open(&request, &source, &error) == LOOMSTEP_OK, error.message);
    job.context = source;
    for (replica *each = replicas; each < replicas + REPLICAS; each++)
        require(ls_thread_start(&each->thread, run_replica, each, &error) == LOOMSTEP_OK, error.message);
    ls_job_read_chunks(&job);
    for (int i = 0; i < REPLICAS; i++) pthread_join(replicas[i].thread, NULL);
    double seconds = ls_now() - started, tokens = (double)job.queue.finished_tokens;
    require(job.error.status == LOOMSTEP_OK, job.error.message);
    printf("%-10s %-8s %9.0f %9.0f %8.2f %8.2f %8.2f %10.0f\n", label, share_prefixes ? "on" : "off", tokens / 1e6,
           (double)atomic_load(&job.computed_tokens) / 1e6, seconds, processor_seconds(RUSAGE_SELF) - all,
           processor_seconds(RUSAGE_THREAD) - reader, tokens / seconds / 1e6);
    fflush(stdout);
    ls_queue_destroy(&job.queue);
    ls_source_close(source);
    ls_pool_free(&pool);
}

static void measure_file(const char *label, const char *model_name, const char *path) {
    loomstep_error error;
    loomstep_model *model;
    loomstep_model_options options = {.struct_size = sizeof options, .weights = LOOMSTEP_WEIGHTS_OPTIONAL};
    require(loomstep_model_load(model_name, &options, &model, &error) == LOOMSTEP_OK, error.message);
    require(model->graph.tokenizer, "the model has no tokenizer");
    measure(label, model, path, false);
    measure(label, model, path, true);
    loomstep_model_free(model);
}

/* Log-normal lengths, as reviews and proteins have. */
static int make_random(char *record, const char *letters, double median, double spread, uint64_t *seed) {
    double normal = sqrt(-2 * log(1 - ls_random_unit(seed))) * cos(2 * M_PI * ls_random_unit(seed));
    int length = (int)fmin(median * exp(spread * normal), LONGEST), choices = (int)strlen(letters);
    for (int i = 0; i < length; i++) record[i] = letters[ls_random_below(seed, choices)];
    return length;
}

static int make_text(char *record, uint64_t *seed) {
    return make_random(record, "abcdefghijklmnopqrstuvwxyzetaoin      ,.", 344, 0.85, seed);
}

static int make_protein(char *record, uint64_t *seed) {
    return make_random(record, RESIDUES, 290, 0.7, seed);
}

static int make_mutant(char *record, uint64_t *seed) {
    uint64_t parent = 1;
    for (int i = 0; i < MUTANT_LENGTH; i++) record[i] = RESIDUES[ls_random_below(&parent, 20)];
    for (int changes = 1 + ls_random_below(seed, 6); changes; changes--)
        record[ls_random_below(seed, MUTANT_LENGTH)] = RESIDUES[ls_random_below(seed, 20)];
    return MUTANT_LENGTH;
}

static void measure_made(const char *label, int (*make)(char *, uint64_t *), double tokens) {
    const char *folder = getenv("TMPDIR");
    char path[4096], record[LONGEST];
    snprintf(path, sizeof path, "%s/bench_host_XXXXXX", folder ? folder : "/tmp");
    int fd = mkstemp(path);
    FILE *file = fd < 0 ? NULL : fdopen(fd, "w");
    require(file, "cannot make a temporary file");
    bool fasta = make != make_text;
    uint64_t seed = 0;
    for (int number = 1; tokens > 0; number++) {
        int length = make(record, &seed), width = fasta ? FASTA_WIDTH : LONGEST;
        if (fasta) fprintf(file, ">protein_%d a made-up one\n", number);
        for (int at = 0; at < length; at += width) fprintf(file, "%.*s\n", LS_MIN(width, length - at), record + at);
        tokens -= length;
    }
    require(fclose(file) == 0, "cannot write a temporary file");
    measure_file(label, fasta ? "unirep-1900" : "openai-sentiment", path);
    unlink(path);
}

int main(int argc, char **argv) {
    double tokens = 1e6 * (argc == 2 ? strtod(argv[1], NULL) : 500);
    require(argc <= 3 && tokens > 0, "usage: bench_host [MILLIONS] or bench_host MODEL INPUT");
    printf("%d cores, %d replicas of %d rows x %d steps\n", ls_usable_cores(), REPLICAS, ROWS, STEPS);
    puts("input      sharing   M tokens  computed  seconds  all CPU   reader M tokens/s");
    if (argc == 3) {
        measure_file("file", argv[1], argv[2]);
        return 0;
    }
    measure_made("text", make_text, tokens);
    measure_made("proteins", make_protein, tokens);
    measure_made("mutants", make_mutant, tokens);
    return 0;
}
