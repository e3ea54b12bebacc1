#include "common/launch.h"

#include "common/hash.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

const struct launcher_variables launcher_variables[LAUNCHER_COUNT] = {
    [LAUNCHER_TORCHRUN] = {.rank = "RANK",
                           .size = "WORLD_SIZE",
                           .local_rank = "LOCAL_RANK",
                           .local_size = "LOCAL_WORLD_SIZE",
                           .host_rank = "GROUP_RANK",
                           .job = "TORCHELASTIC_RUN_ID",
                           .step = "MASTER_PORT",
                           .restarts = "TORCHELASTIC_RESTART_COUNT",
                           .store_host = "MASTER_ADDR",
                           .shares_store = "TORCHELASTIC_USE_AGENT_STORE",
                           .depth = 4},
    [LAUNCHER_OPEN_MPI] = {.rank = "OMPI_COMM_WORLD_RANK",
                           .size = "OMPI_COMM_WORLD_SIZE",
                           .local_size = "OMPI_COMM_WORLD_LOCAL_SIZE",
                           .job = "PMIX_NAMESPACE",
                           .depth = 1},
    [LAUNCHER_PMI] = {.rank = "PMI_RANK", .size = "PMI_SIZE"},
    [LAUNCHER_SLURM] = {.rank = "SLURM_PROCID",
                        .size = "SLURM_NTASKS",
                        .hosts = "SLURM_STEP_NUM_NODES",
                        .job = "SLURM_JOB_ID",
                        .step = "SLURM_STEP_ID",
                        .requeues = "SLURM_RESTART_COUNT",
                        .depth = 0},
    [LAUNCHER_RAY] = {.job = "RAY_JOB_ID", .depth = 3},
    [LAUNCHER_RUN] = {.job = "RANKTRACE_RUN", .depth = 2},
};

bool is_launcher_variable(const char *name) {
    for (const struct launcher_variables *row = launcher_variables; row < launcher_variables + LAUNCHER_COUNT;
         row++) {
        const char *names[] = {row->rank,      row->size,     row->local_rank, row->local_size,
                               row->host_rank, row->hosts,    row->job,        row->step,
                               row->requeues,  row->restarts, row->store_host, row->shares_store};
        for (size_t i = 0; i < sizeof names / sizeof *names; i++)
            if (names[i] && !strcmp(names[i], name))
                return true;
    }
    return false;
}

/* The outermost launcher decides, since each of its tasks may have a `ranktrace run` of its own. */
uint32_t launch_hash(void) {
    const struct launcher_variables *outermost = NULL;
    const char *job = NULL;
    for (const struct launcher_variables *row = launcher_variables; row < launcher_variables + LAUNCHER_COUNT;
         row++) {
        const char *value = row->job ? getenv(row->job) : NULL;
        if (value && (!outermost || row->depth < outermost->depth)) {
            outermost = row;
            job = value;
        }
    }
    if (!outermost)
        return (uint32_t)hash_mix(0, getsid(0)) | 1;
    const char *step = outermost->step ? getenv(outermost->step) : NULL;
    return (uint32_t)hash_text(hash_text(outermost->depth, job), step ?: "") | 1;
}
