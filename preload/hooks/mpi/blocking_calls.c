/* MPI's blocking calls, by name only. MPI spins while it waits, and a snapshot cannot unwind a running
 * thread, so without these a rank in MPI_Barrier would seem to be computing.
 *
 * Handles are integers in MPICH and pointers in Open MPI. Either passes through a whole register. */
#include "preload/interpose/hook.h"
#include "preload/observe/sites.h"
#include "preload/record/gate.h"

static bool begin(const char *name, const void *caller) {
    bool is_in_job = thread.job_epoch && thread.job_epoch == process_epoch();
    if (!is_in_job || !enter_job(FAMILY_SNAPSHOTS))
        return false;
    record_slow_call(KIND_FOREIGN_CALL, FIELDS(call, .site = site_here(caller)), TEXTS(name));
    return true;
}

#define MPI_HOOK(name, parameters, arguments)   \
    NEW_GPU_HOOK(name, parameters, arguments) { \
        bool begun = begin(#name, caller);      \
        int result = real arguments;            \
        if (begun)                              \
            record_return(0);                   \
        return result;                          \
    }

#define THREE void *a, void *b, void *c
#define SIX THREE, void *d, void *e, void *f

MPI_HOOK(MPI_Barrier, (void *comm), (comm))
MPI_HOOK(MPI_Allreduce, (SIX), (a, b, c, d, e, f))
MPI_HOOK(MPI_Allgather, (SIX, void *comm), (a, b, c, d, e, f, comm))
MPI_HOOK(MPI_Bcast, (THREE, void *root, void *comm), (a, b, c, root, comm))
MPI_HOOK(MPI_Send, (SIX), (a, b, c, d, e, f))
MPI_HOOK(MPI_Recv, (SIX, void *status), (a, b, c, d, e, f, status))
MPI_HOOK(MPI_Wait, (void *request, void *status), (request, status))
MPI_HOOK(MPI_Waitall, (THREE), (a, b, c))
MPI_HOOK(MPI_Finalize, (), ())
