/* localized MODEL INPUT OUTPUT WILD_TYPE: transforms variants in the environment's locale, as an embedding program may.
 * localized MODEL: prints the result of a model without inputs. */
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>

#include "loomstep.h"

static loomstep_error error;

static void check(loomstep_status status) {
    if (status == LOOMSTEP_OK) return;
    fprintf(stderr, "%s\n", error.message);
    exit(1);
}

int main(int argc, char **argv) {
    loomstep_model *model;
    loomstep_plan *plan;
    loomstep_engine *engine;
    char *text = NULL;
    if (!setlocale(LC_ALL, "")) abort();
    check(loomstep_model_load(argv[1], NULL, &model, &error));
    loomstep_plan_options on_a_cpu = {.struct_size = sizeof on_a_cpu, .devices = "cpu:0"};
    check(loomstep_plan_create(model, &on_a_cpu, &plan, &error));
    check(loomstep_engine_create(plan, NULL, &engine, &error));
    if (argc == 2) {
        check(loomstep_engine_run_files(engine, NULL, NULL, NULL, &text, &error));
        fputs(text, stdout);
    } else {
        loomstep_job_options options = {.struct_size = sizeof options, .wild_type = argv[4]};
        check(loomstep_engine_transform(engine, argv[2], argv[3], &options, &error));
    }
    loomstep_text_free(text);
    loomstep_engine_free(engine);
    loomstep_plan_free(plan);
    loomstep_model_free(model);
    return 0;
}
