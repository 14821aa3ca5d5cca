#include "options.h"

#include <ctype.h>
#include <errno.h>
#include <float.h>
#include <stdlib.h>
#include <string.h>

#include "messages.h"

typedef enum value_type {
    SWITCH,
    PLAN_FLAG,
    JOB_FLAG,
    TEXT,
    ANY_TEXT,
    LIST,
    COUNT,
    COUNT_OR_NONE,
    POSITIVE,
    POSITIVE_OR_NONE,
    MOMENTUM,
    SIZE,
    SEED,
    WEIGHT_SEED,
    PRECISION,
    OBJECTIVE,
    ON_ERROR,
    DTYPE
} value_type;

typedef struct option {
    const char *name, *value;
    unsigned group;
    value_type type;
    size_t target; /* an offset in `options`, or a flag's bit */
    const char *help;
} option;

#define AT(field) offsetof(options, field)

static const option OPTIONS[] = {
    {"-o", "FILE", FILE_OPTION, TEXT, AT(file), "where the result goes"},
    {"--output", "NAME", PLAN_OPTIONS, LIST, AT(outputs), "an output of the model, or any node; may be repeated"},
    {"--input", "NAME=FILE", TENSOR_OPTIONS, LIST, AT(inputs), "a .npy file for an input of the graph"},
    {"--input-format", "FORMAT", RECORD_OPTIONS | TRAIN_OPTIONS, TEXT, AT(job.input_format),
     "text, fasta, csv, tsv, plain-tsv, jsonl or npy"},
    {"--column", "NAME", RECORD_OPTIONS | TRAIN_OPTIONS, TEXT, AT(job.column), "the column or key that holds the text"},
    {"--id-column", "NAME", RECORD_OPTIONS, TEXT, AT(job.id_column), "the one that holds each record's id"},
    {"--wild-type", "SEQUENCE", RECORD_OPTIONS | TRAIN_OPTIONS, TEXT, AT(job.wild_type),
     "or its file; records are then like K3A:D19N"},
    {"--scan", NULL, RECORD_OPTIONS, JOB_FLAG, LOOMSTEP_SCAN, "every single-site variant of the one sequence in INPUT"},
    {"--check", NULL, RECORD_OPTIONS, SWITCH, AT(check), "only read the input, and report what is wrong"},
    {"--on-error", "POLICY", RECORD_OPTIONS | TRAIN_OPTIONS, ON_ERROR, LOOMSTEP_SKIP_BAD_RECORDS,
     "stop (default) or skip a bad record"},
    {"--resume", NULL, RECORD_OPTIONS | TRAIN_OPTIONS, JOB_FLAG, LOOMSTEP_RESUME, "go on with an interrupted job"},
    {"--units", "LIST", FEATURE_OPTIONS, TEXT, AT(job.units), "keep only these columns, such as 2388 or 0-9,12"},
    {"--dtype", "TYPE", FEATURE_OPTIONS | TRAIN_OPTIONS, DTYPE, LOOMSTEP_HALF_OUTPUT, "float32 (default) or float16"},
    {"--heat-map", NULL, FEATURE_OPTIONS, JOB_FLAG, LOOMSTEP_HEAT_MAP, "draw one unit over the text; -o FILE.html"},
    {"--per-token", NULL, SCORE_OPTIONS, SWITCH, AT(per_token), "add each token's value"},
    {"--prompt", "TEXT", GENERATE_OPTIONS, ANY_TEXT, AT(generate.prompt), "what every sample starts with"},
    {"--count", "N", GENERATE_OPTIONS, COUNT, AT(generate.count), "samples; default 1"},
    {"--length", "N", GENERATE_OPTIONS, COUNT, AT(generate.length), "most tokens after the prompt; default 200"},
    {"--temperature", "T", GENERATE_OPTIONS, POSITIVE, AT(generate.temperature), "default 1"},
    {"--top-k", "N", GENERATE_OPTIONS, COUNT, AT(generate.top_k), "draw from the N likeliest tokens"},
    {"--seed", "N", GENERATE_OPTIONS, SEED, AT(generate.seed), "default 0"},
    {"--hold", "UNIT=VALUE", GENERATE_OPTIONS, TEXT, AT(generate.hold), "keep a unit at a value, such as rnn.c:2388=1"},
    {"--steps", "N", TRAIN_OPTIONS, COUNT, AT(train.steps), "stop after this many updates"},
    {"--epochs", "N", TRAIN_OPTIONS, COUNT, AT(train.epochs), "or passes over the data; default 1"},
    {"--seed", "N", TRAIN_OPTIONS, SEED, AT(train.seed), "of the order and of new weights; default 0"},
    {"--no-shuffle", NULL, TRAIN_OPTIONS, SWITCH, AT(no_shuffle), "take the records in the order of the file"},
    {"--init", "NODES", TRAIN_OPTIONS, TEXT, AT(model.init), "start these from random weights, such as a new head"},
    {"--optimizer", "NAME", TRAIN_OPTIONS, TEXT, AT(train.optimizer), "adam (default) or sgd"},
    {"--learning-rate", "R", TRAIN_OPTIONS, POSITIVE, AT(train.learning_rate), "default 0.001 for adam, 0.1 for sgd"},
    {"--schedule", "SHAPE", TRAIN_OPTIONS, TEXT, AT(train.schedule), "constant (default), linear or cosine"},
    {"--warmup", "N", TRAIN_OPTIONS, COUNT_OR_NONE, AT(train.warmup), "updates over which the rate first rises"},
    {"--momentum", "B", TRAIN_OPTIONS, MOMENTUM, AT(train.momentum), "default 0.9 for adam, none for sgd"},
    {"--beta2", "B", TRAIN_OPTIONS, POSITIVE, AT(train.beta2), "adam's; default 0.999"},
    {"--weight-decay", "D", TRAIN_OPTIONS, POSITIVE_OR_NONE, AT(train.weight_decay), "default none"},
    {"--clip", "NORM", TRAIN_OPTIONS, POSITIVE, AT(train.clip), "of the whole gradient; default 1, and inf for none"},
    {"--classes", "LIST", TRAIN_OPTIONS, TEXT, AT(train.classes), "the labels' names, such as bad,good"},
    {"--validation", "FILE", TRAIN_OPTIONS, TEXT, AT(train.validation), "records on which the best model is chosen"},
    {"--holdout", "FRACTION", TRAIN_OPTIONS, POSITIVE_OR_NONE, AT(train.holdout), "or a part of DATA, such as 0.05"},
    {"--validate-every", "N", TRAIN_OPTIONS, COUNT, AT(train.validate_every), "updates; default 100"},
    {"--patience", "N", TRAIN_OPTIONS, COUNT, AT(train.patience), "stop after N validations without a new best"},
    {"--checkpoint-every", "N", TRAIN_OPTIONS, COUNT, AT(train.checkpoint_every),
     "updates; default: every five minutes"},
    {"--elastic", "RATE", TRAIN_OPTIONS, POSITIVE, AT(train.elastic), "average as EASGD does, at a rate such as 0.9"},
    {"--train", NULL, TRAIN_SWITCH, SWITCH, AT(training), "show the plan that train would run"},
    {"--label-column", "NAME", TRAINING_PLAN_OPTIONS, TEXT, AT(train.label_column),
     "learn these labels, not next tokens"},
    {"--loss", "KIND", TRAINING_PLAN_OPTIONS, TEXT, AT(train.loss),
     "class or regression; default by the output's width"},
    {"--freeze", "NODES", TRAINING_PLAN_OPTIONS, TEXT, AT(train.freeze), "leave these unchanged, such as embed,rnn/0"},
    {"--replicas", "N", TRAINING_PLAN_OPTIONS, COUNT, AT(train.replicas), "copies of the model that divide each batch"},
    {"--micro-batches", "N", TRAINING_PLAN_OPTIONS, COUNT, AT(train.micro_batches),
     "parts that a replica cuts its share into"},
    {"--sync-every", "N", TRAINING_PLAN_OPTIONS, COUNT, AT(train.sync_every),
     "average weights every N updates, not gradients"},
    {"--format", "LAYOUT", IMPORT_OPTIONS, TEXT, AT(import.format), "write a model out as openai, unirep or npz"},
    {"--tokenizer", "NAME", IMPORT_OPTIONS, TEXT, AT(import.tokenizer), "bytes, openai, unirep or tape"},
    {"--alphabet", "FILE", IMPORT_OPTIONS, TEXT, AT(import.alphabet), "the characters that ids stand for, as JSON"},
    {"--weights", "FILE", MODEL_OPTIONS, TEXT, AT(model.weights_path), "instead of the file that the model names"},
    {"--random-weights", "SEED", MODEL_OPTIONS, WEIGHT_SEED, AT(model.seed), "make up weights, to measure speed"},
    {"--devices", "LIST", PLAN_OPTIONS, TEXT, AT(plan.devices),
     "such as gpu:0,gpu:1; default: every GPU, else the CPU"},
    {"--gpu-slices", "N", SLICE_OPTION, COUNT, AT(plan.gpu_slices), "cut each GPU into N logical GPUs"},
    {"--topology", "FILE", TOPOLOGY_OPTION, TEXT, AT(plan.topology), "plan for a described machine"},
    {"--placement", "POLICY", PLAN_OPTIONS, TEXT, AT(plan.placement), "cost (default), round-robin or a saved plan"},
    {"--objective", "GOAL", PLAN_OPTIONS, OBJECTIVE, 0, "throughput or latency"},
    {"--soft-placement", NULL, PLAN_OPTIONS, PLAN_FLAG, LOOMSTEP_SOFT_PLACEMENT, "move a node whose pin cannot be met"},
    {"--unroll", "N", PLAN_OPTIONS, COUNT, AT(plan.unroll), "cut recurrent nodes into pieces of N steps"},
    {"--shards", "N", PLAN_OPTIONS, COUNT, AT(plan.shards), "cut their hidden units N ways"},
    {"--precision", "TYPE", PLAN_OPTIONS, PRECISION, 0, "fp32, fp16 (a GPU's default) or bf16"},
    {"--memory-limit", "SIZE", PLAN_OPTIONS, SIZE, AT(plan.memory_limit), "for each device, such as 8G or 512MiB"},
    {"--batch", "N", PLAN_OPTIONS, COUNT, AT(plan.batch), "records that a replica advances together; to train, all do"},
    {"--window", "N", PLAN_OPTIONS, COUNT, AT(plan.window), "steps between refills of the batch"},
    {"--kernel", "NAME", PLAN_OPTIONS, TEXT, AT(plan.kernel), "force hopper, cublas, cudnn, simd, winograd or onednn"},
    {"--copy-through-host", NULL, PLAN_OPTIONS, PLAN_FLAG, LOOMSTEP_COPY_THROUGH_HOST, "never copy from GPU to GPU"},
    {"--no-prefix-sharing", NULL, PLAN_OPTIONS, PLAN_FLAG, LOOMSTEP_NO_PREFIX_SHARING, "compute every record whole"},
    {"--reproducible", NULL, PLAN_OPTIONS, PLAN_FLAG, LOOMSTEP_REPRODUCIBLE, "the same bits in any batch or order"},
    {"--log-placement", NULL, PLAN_OPTIONS, SWITCH, AT(log_placement), "print each node's device, as TensorFlow does"},
    {"--placement-log", "FILE", PLAN_OPTIONS, TEXT, AT(placement_log), "write reasons and times as JSON lines"},
    {"--trace", "FILE", ENGINE_OPTIONS, TEXT, AT(trace), "write a timeline for Perfetto"},
    {"--stall-seconds", "S", ENGINE_OPTIONS, POSITIVE, AT(engine.stall_seconds),
     "give up on a silent device; default 300"},
    {"--quiet", NULL, ENGINE_OPTIONS, SWITCH, AT(quiet), "no progress and no summary"},
    {"--json", NULL, PLACE_OPTIONS, SWITCH, AT(json), "print JSON"},
    {"--device-count", "N", PLACE_OPTIONS, COUNT, AT(device_count), "the devices for a task graph"},
    {"--device", "NAME", INSPECT_OPTIONS, TEXT, AT(device_filter), "only what touches this device"},
    {"--node", "PATTERN", INSPECT_OPTIONS, TEXT, AT(node_filter), "only nodes that match, such as 'rnn*'"},
    {0}};

static bool read_whole_number(const char *text, uint64_t *number) {
    char *end;
    errno = 0;
    *number = strtoull(text, &end, 10);
    return isdigit((unsigned char)*text) && !*end && !errno;
}

/* K, M, G and T are powers of 1024, and so are KiB and the like; KB and the like are powers of 1000. */
static bool read_size(const char *text, uint64_t *bytes) {
    static const char PREFIXES[] = "KMGT";
    char *unit;
    double size = strtod(text, &unit);
    unit += *unit == ' ';
    const char *prefix = *unit ? strchr(PREFIXES, toupper((unsigned char)*unit)) : NULL;
    unit += prefix != NULL;
    bool decimal = strcasecmp(unit, "B") == 0;
    for (const char *step = PREFIXES; prefix && step <= prefix; step++) size *= decimal ? 1000 : 1024;
    if (!(size >= 1 && size < 1e19) || (*unit && !decimal && !(prefix && strcasecmp(unit, "iB") == 0))) return false;
    *bytes = (uint64_t)size;
    return true;
}

static int index_of(const char *text, const char *const *choices) {
    for (int i = 0; choices[i]; i++)
        if (strcmp(text, choices[i]) == 0) return i;
    return -1;
}

static bool choose_flag(const char *text, const char *off, const char *on, uint64_t flag, options *out) {
    out->job.flags = strcmp(text, on) == 0 ? out->job.flags | flag : out->job.flags & ~flag;
    return strcmp(text, on) == 0 || strcmp(text, off) == 0;
}

/* NULL, or what the value should have been. */
static const char *store(const option *known, const char *value, options *out) {
    void *field = (char *)out + known->target;
    uint64_t number;
    char *end;
    int choice;
    switch (known->type) {
    case SWITCH: *(bool *)field = true; return NULL;
    case PLAN_FLAG: out->plan.flags |= (uint32_t)known->target; return NULL;
    case TEXT: *(const char **)field = value; return *value ? NULL : "some text";
    case JOB_FLAG: out->job.flags |= known->target; return NULL;
    case ANY_TEXT: *(const char **)field = value; return NULL;
    case ON_ERROR: return choose_flag(value, "stop", "skip", known->target, out) ? NULL : "stop or skip";
    case DTYPE: return choose_flag(value, "float32", "float16", known->target, out) ? NULL : "float32 or float16";
    case LIST: return add_word(field, value) ? NULL : "fewer repeats";
    case SIZE: return read_size(value, field) ? NULL : "a size, such as 8G or 512MiB";
    case COUNT:
    case COUNT_OR_NONE:
        if (!read_whole_number(value, &number) || number < (known->type == COUNT) || number > INT32_MAX)
            return known->type == COUNT ? "a whole number above 0" : "a whole number";
        *(int32_t *)field = (int32_t)number;
        return NULL;
    case POSITIVE: return (*(double *)field = strtod(value, &end)) > 0 && !*end ? NULL : "a number above 0";
    case POSITIVE_OR_NONE:
    case MOMENTUM:
        if (!((*(double *)field = strtod(value, &end)) >= 0) || *end || !*value) return "a number, 0 or above";
        if (known->type == MOMENTUM) *(double *)field += DBL_MIN; /* to the library, 0 asks for the default */
        return NULL;
    case SEED:
    case WEIGHT_SEED:
        if (known->type == WEIGHT_SEED) out->model.weights = LOOMSTEP_WEIGHTS_RANDOM;
        return read_whole_number(value, field) ? NULL : "a whole number";
    case PRECISION:
        choice = index_of(value, (const char *const[]){"fp32", "fp16", "bf16", NULL});
        out->plan.precision = (loomstep_precision)(LOOMSTEP_FP32 + choice);
        return choice < 0 ? "fp32, fp16 or bf16" : NULL;
    default:
        choice = index_of(value, (const char *const[]){"throughput", "latency", NULL});
        out->plan.flags =
            (out->plan.flags & ~(uint32_t)LOOMSTEP_LOW_LATENCY) | (choice == 1 ? LOOMSTEP_LOW_LATENCY : 0);
        out->objective_given = true;
        return choice < 0 ? "throughput or latency" : NULL;
    }
}

static loomstep_status find_option(const command *taker, const char *word, const option **out, loomstep_error *error) {
    size_t length = strcspn(word, "=");
    suggestion hint = {.wrong = word, .length = length};
    *out = NULL;
    for (const option *known = OPTIONS; known->name; known++) {
        bool taken = known->group & taker->groups;
        if (taken) suggest(&hint, known->name);
        if (strlen(known->name) != length || strncmp(known->name, word, length) != 0) continue;
        *out = known;
        if (taken) return LOOMSTEP_OK;
    }
    if (*out) return REFUSE(error, "'%s' does not take %s", taker->name, (*out)->name);
    return REFUSE(error, "unknown option '%.*s'%s", (int)length, word, hint.text);
}

static loomstep_status read_option(const command *taker, int count, char **words, int *at, options *out,
                                   loomstep_error *error) {
    const option *known;
    TRY(find_option(taker, words[*at], &known, error));
    const char *value = strchr(words[*at], '=');
    if (value && !known->value) return REFUSE(error, "%s takes no value", known->name);
    if (!value && known->value && *at + 1 == count)
        return REFUSE(error, "%s needs a value: %s", known->name, known->value);
    value = value ? value + 1 : known->value ? words[++*at] : "";
    out->groups_given |= known->group;
    const char *wanted = store(known, value, out);
    return wanted ? REFUSE(error, "%s needs %s, not '%s'", known->name, wanted, value) : LOOMSTEP_OK;
}

loomstep_status parse_options(const command *taker, int count, char **words, options *out, loomstep_error *error) {
    *out = (options){.model.struct_size = sizeof out->model,
                     .plan.struct_size = sizeof out->plan,
                     .engine.struct_size = sizeof out->engine,
                     .job.struct_size = sizeof out->job,
                     .generate.struct_size = sizeof out->generate,
                     .train.struct_size = sizeof out->train,
                     .import.struct_size = sizeof out->import};
    bool only_operands = false;
    for (int at = 0; at < count; at++) {
        const char *word = words[at];
        if (only_operands || word[0] != '-' || !word[1])
            add_word(&out->operands, word);
        else if (strcmp(word, "--") == 0)
            only_operands = true;
        else if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0)
            out->help = true;
        else
            TRY(read_option(taker, count, words, &at, out, error));
    }
    if (out->help || (out->operands.count >= taker->fewest_operands && out->operands.count <= taker->most_operands))
        return LOOMSTEP_OK;
    return REFUSE(error, "too %s arguments; usage: loomstep %s %s",
                  out->operands.count < taker->fewest_operands ? "few" : "many", taker->name, taker->operands);
}

void print_options(const command *taker, FILE *to) {
    for (const option *known = OPTIONS; known->name; known++)
        if (known->group & taker->groups)
            fprintf(to, "  %s %-*s %s\n", known->name, 23 - (int)strlen(known->name), known->value ? known->value : "",
                    known->help);
}
