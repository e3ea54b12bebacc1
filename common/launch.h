/* The variables that launchers set, and the launch that the calling process belongs to by them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Those that number ranks come first, the most trusted first: a loop over them ends at a NULL `rank`. */
enum launcher_id {
    LAUNCHER_TORCHRUN,
    LAUNCHER_OPEN_MPI,
    LAUNCHER_PMI,
    LAUNCHER_SLURM,
    LAUNCHER_RAY,
    LAUNCHER_RUN,
    LAUNCHER_COUNT
};

/* Each is a name, or NULL. All of them may be recorded. */
struct launcher_variables {
    const char *rank, *size; /* global */
    const char *local_rank, *local_size, *host_rank, *hosts;
    const char *job, *step;                /* together they name one launch */
    const char *requeues;                  /* how often the whole job was started again */
    const char *restarts;                  /* how often this host's workers were */
    const char *store_host, *shares_store; /* the second is "True" if workers use the launcher's own store */
    unsigned depth; /* where several launchers are nested, the least is the outermost */
};
extern const struct launcher_variables launcher_variables[LAUNCHER_COUNT];

bool is_launcher_variable(const char *name);

/* Equal for the processes of one launch on one host, and never 0. */
uint32_t launch_hash(void);
