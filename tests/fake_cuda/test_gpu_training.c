/* Gradients find a sound route between GPUs, and a GPU that breaks ends the run. */
#include "tests/fake_cuda/fixture.h"
#include "tests/io/scratch.h"
#include "tests/support/training.h"

static void assert_route(const char *machine, loomstep_plan_options plan, int replicas, const char *route) {
    double wanted = training_loss_alone(scratch_folder.text);
    training_run run = {scratch_folder.text, plan, {.replicas = replicas}};
    fake_cuda_reset(machine);
    require(run_training(&run) == LOOMSTEP_OK, "%s", run.error.message);
    assert_left_clean();
    assert_loss(&run, wanted);
    assert_exchange(scratch_folder.text, route);
}

static void in_one_process(void **state) {
    (void)state;
    assert_route("gpus=3 seed=0", (loomstep_plan_options){0}, 3, "nccl");
    assert_route("gpus=4 seed=1", (loomstep_plan_options){ROUND_ROBIN}, 2, "nccl");
    assert_route("gpus=3 seed=2 corrupt=0:1", (loomstep_plan_options){0}, 3, "copies");
    assert_route("gpus=3 seed=0 no_peer=1:2", (loomstep_plan_options){0}, 3, "copies");
    assert_route("gpus=2 seed=3", (loomstep_plan_options){.gpu_slices = 2}, 4, "copies");
    assert_route("gpus=3 seed=1 no_nccl=1:1", (loomstep_plan_options){0}, 3, "copies");
}

/* `first` is rank 0's run; rank 1 takes only its devices from `second`. */
static void assert_ranks_route(const char *machine, training_run first, const char *second, const char *route) {
    double wanted = training_loss_alone(scratch_folder.text);
    first.folder = scratch_folder.text;
    first.plan.placement = "round-robin";
    training_run runs[] = {first, {first.folder, {.devices = second, ROUND_ROBIN}}};
    fake_cuda_reset(machine);
    run_training_as_ranks(runs, LS_COUNT(runs));
    for (int card = 0; !second && card < ls_cuda_count(NULL); card++) assert_true(fake_cuda_count(card).kernels > 0);
    assert_left_clean();
    assert_loss(&runs[1], wanted);
    assert_exchange(scratch_folder.text, route);
}

static void between_ranks(void **state) {
    (void)state;
    const training_run usual = {0};
    assert_ranks_route("gpus=2 seed=0", usual, NULL, "nccl");
    assert_ranks_route("gpus=4 seed=1", (training_run){.train.replicas = 2}, NULL, "nccl");
    assert_ranks_route("gpus=4 seed=0 no_peer=1:3", usual, NULL, "nccl");
    assert_ranks_route("gpus=1 seed=2", usual, NULL, "mpi");
    assert_ranks_route("gpus=2 seed=0", (training_run){.plan.devices = "gpu:0,gpu:1", .train.replicas = 2}, "cpu:0",
                       "mpi");
    assert_ranks_route("gpus=2 seed=1 corrupt=0:1", usual, NULL, "mpi");
    assert_ranks_route("gpus=2 seed=1", (training_run){.plan.flags = LOOMSTEP_COPY_THROUGH_HOST}, NULL, "mpi");
    assert_ranks_route("gpus=2 seed=0 no_nccl=1:1", (training_run){.engine.stall_seconds = 2}, NULL, "mpi");
}

static char fault[32];

static void strike(void) {
    fake_cuda_set(fault);
}

static void a_gpu_that_faults(void **state) {
    (void)state;
    for (int kernel = 1; kernel < 250; kernel += 1 + kernel / 2) {
        training_run run = {scratch_folder.text,
                            {.flags = LOOMSTEP_COPY_THROUGH_HOST, ROUND_ROBIN},
                            {.replicas = 2},
                            .before_training = strike};
        snprintf(fault, sizeof fault, "crash=2:%d", kernel);
        fake_cuda_reset("gpus=4 seed=1");
        require(run_training(&run) == LOOMSTEP_DEVICE_ERROR, "%s: %s", fault, run.error.message);
        assert_no_misuse();
    }
    fake_cuda_reset("");
}

int main(void) {
    const struct CMUnitTest tests[] = {scratch_test(in_one_process), scratch_test(between_ranks),
                                       scratch_test(a_gpu_that_faults)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
