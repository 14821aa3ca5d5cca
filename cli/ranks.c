#include "ranks.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "messages.h"

static bool was_launched_with_others(void) {
    static const char *const SIZES[] = {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"};
    const char *wanted = getenv("LOOMSTEP_MPI");
    if (wanted && *wanted) return strcmp(wanted, "0") != 0;
    for (size_t i = 0; i < sizeof SIZES / sizeof *SIZES; i++) {
        const char *size = getenv(SIZES[i]);
        if (size) return strtol(size, NULL, 10) > 1;
    }
    return false;
}

#ifdef WITH_MPI
#include <mpi.h>

static loomstep_group group;
static MPI_Comm parting; /* apart from the job's own messages, which a rank that failed has stopped answering */

static int add(void *context, float *values, size_t count) {
    (void)context;
    int code = MPI_SUCCESS;
    for (size_t done = 0, part; code == MPI_SUCCESS && done < count; done += part) {
        part = count - done < INT_MAX / 8 ? count - done : INT_MAX / 8;
        code = MPI_Allreduce(MPI_IN_PLACE, values + done, (int)part, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
    }
    return code;
}

static int gather(void *context, const void *mine, void *all, size_t bytes) {
    (void)context;
    return MPI_Allgather(mine, (int)bytes, MPI_BYTE, all, (int)bytes, MPI_BYTE, MPI_COMM_WORLD);
}

static int pass(void *context, int from, void *data, size_t bytes) {
    (void)context;
    return group.rank ? MPI_Send(data, (int)bytes, MPI_BYTE, 0, 0, MPI_COMM_WORLD)
                      : MPI_Recv(data, (int)bytes, MPI_BYTE, from, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void number_path(const char **path, char numbered[PATH_MAX]) {
    if (!*path) return;
    snprintf(numbered, PATH_MAX, "%s.rank%d", *path, group.rank);
    *path = numbered;
}

/* Equal for ranks that see the same GPUs. Where srun starts the ranks, it may number each one's own GPUs from 0. */
static int view_of_gpus(void) {
    const char *tasks = getenv("SLURM_STEP_NUM_TASKS");
    if (getenv("SLURM_GPUS_PER_TASK") && tasks && strtol(tasks, NULL, 10) == group.size) return group.rank;
    unsigned hash = 0;
    for (const char *c = getenv("CUDA_VISIBLE_DEVICES"); c && *c; c++) hash = hash * 131 + (unsigned char)*c;
    return (int)(hash & INT_MAX);
}

/* Ranks that name their devices divide nothing but the cores, which all of a machine's share. */
static void find_local_ranks(const options *given) {
    MPI_Comm machine, sharers;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine);
    MPI_Comm_split(machine, given->plan.devices ? 0 : view_of_gpus(), 0, &sharers);
    MPI_Comm_rank(sharers, &group.local_rank);
    MPI_Comm_size(sharers, &group.local_size);
    MPI_Comm_free(&sharers);
    MPI_Comm_free(&machine);
}

loomstep_status ranks_join(options *given, loomstep_error *error) {
    static char log_path[PATH_MAX], trace_path[PATH_MAX];
    if (!was_launched_with_others()) return LOOMSTEP_OK;
    int threads;
    setenv("OMPI_MCA_mpi_yield_when_idle", "1", 0); /* a rank that spins takes a core from the backward pass */
    MPI_Init_thread(NULL, NULL, MPI_THREAD_SERIALIZED, &threads);
    group = (loomstep_group){sizeof group, .add = add, gather, pass};
    MPI_Comm_rank(MPI_COMM_WORLD, &group.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &group.size);
    MPI_Comm_dup(MPI_COMM_WORLD, &parting);
    find_local_ranks(given);
    if (threads < MPI_THREAD_SERIALIZED)
        return FAIL(error, LOOMSTEP_IO_ERROR, "this MPI library does not support threads");
    if (group.size == 1 && !getenv("LOOMSTEP_MPI"))
        return REFUSE(error, "the launcher started several tasks, but MPI sees one; try 'srun --mpi=pmix', or set "
                             "LOOMSTEP_MPI=0 to run each on its own");
    given->plan.group = &group;
    if (group.rank == 0) return LOOMSTEP_OK;
    given->quiet = true;
    number_path(&given->placement_log, log_path);
    number_path(&given->trace, trace_path);
    return LOOMSTEP_OK;
}

/* Ranks that fail alike get time to clear up after themselves. One that succeeded waits as long as it takes. */
static bool all_arrive(bool patiently) {
    enum { NAP_NANOSECONDS = 2000000, NAPS = 1500 };
    MPI_Request request;
    int arrived = 0;
    MPI_Ibarrier(parting, &request);
    for (int naps = NAPS; !arrived && naps > 0; naps -= !patiently) {
        MPI_Test(&request, &arrived, MPI_STATUS_IGNORE);
        if (!arrived) nanosleep(&(struct timespec){.tv_nsec = NAP_NANOSECONDS}, NULL);
    }
    return arrived;
}

bool ranks_leave(int exit_code, const char *message) {
    if (!group.size) return false;
    bool together = all_arrive(exit_code == 0);
    loomstep_error first = {0};
    if (exit_code && group.rank == 0) snprintf(first.message, sizeof first.message, "%s", message);
    if (together) MPI_Bcast(first.message, sizeof first.message, MPI_CHAR, 0, parting);
    if (exit_code && group.rank == 0) fprintf(stderr, "loomstep: %s\n", message);
    if (exit_code && group.rank > 0 && strcmp(message, first.message) != 0)
        fprintf(stderr, "loomstep: rank %d: %s\n", group.rank, message);
    if (!together) MPI_Abort(MPI_COMM_WORLD, exit_code);
    MPI_Finalize();
    return true;
}

#else

loomstep_status ranks_join(options *given, loomstep_error *error) {
    (void)given;
    return was_launched_with_others()
               ? REFUSE(error,
                        "this build has no MPI, so ranks cannot share a job; set LOOMSTEP_MPI=0 to run each on its own")
               : LOOMSTEP_OK;
}

bool ranks_leave(int exit_code, const char *message) {
    (void)exit_code, (void)message;
    return false;
}

#endif
