/* What the library keeps for the process and for each thread, and how both survive fork. */
#pragma once

#include "common/compiler.h"
#include "common/format.h"
#include "common/settings.h"

#include <stddef.h>
#include <sys/types.h>

/* A variable that starts as zeros again when a forked child begins its own trace. */
#define PER_PROCESS __attribute__((section("per_process")))

/* Lives on a page that the kernel clears in a forked child, even after a raw clone. */
struct fork_guard {
    _Atomic uint64_t epoch; /* nonzero while this process records */
    _Atomic int phase;
};

struct process_state {
    pid_t pid;
    atomic_bool has_heartbeat; /* its start has been asked for */
    atomic_bool has_ended;     /* the last records are packed, or being packed */
};

struct thread_state {
    uint64_t epoch;     /* the fields below are valid while this equals the guard's */
    uint64_t job_epoch; /* the same, once the thread knows that the heartbeat was started */
    struct chunk_descriptor *chunk;
    uint64_t open_tag; /* the chunk's, while the thread may append to it */
    uint8_t *chunk_end;
    uint32_t room; /* bytes left in the chunk; 0 without one */
    int32_t tid;
    uint16_t depth;
    bool writing;       /* in the middle of a record: a signal handler must not touch the chunk */
    bool in_nccl;       /* NCCL calls itself and CUDA through the PLT */
    bool ours;          /* the library's own code is running, so hooks pass calls through */
    bool op_is_watched; /* see nccl_ops.c */
    int device;
    uint64_t devices_recorded;

    unsigned group_depth;
    struct op_sequence *group_sequences;
    struct comm *group_comms;
    bool allocation_failed;
    int cuda_error; /* the last that was recorded */
    uint64_t failed_connect;

    struct torch_scope *scope;
    struct torch_context {
        int64_t group; /* the PyTorch back end that is making a communicator */
        const char *pair;
        int64_t connecting_comm; /* a back end that connects through the store is making this */
        bool in_barrier, in_backend_op, work_failed;
        bool awaits_id; /* in the nccl2 back end's init, before it has called NCCL */
    } torch;
    struct new_group { /* see hooks/torch/groups.c */
        struct group_part {
            int64_t id;
            int rank, size;
        } parts[6];
        uint8_t part_count, names_given;
        bool has_backend;
        struct comm *comm;
        int64_t comm_id;
    } new_group;
};

extern __thread struct thread_state thread __attribute__((tls_model("initial-exec")));
extern struct fork_guard *_Atomic fork_guard HIDDEN;
extern struct settings settings HIDDEN;
extern struct process_state process HIDDEN;

static inline uint64_t process_epoch(void) {
    return atomic_load_explicit(&atomic_load_explicit(&fork_guard, memory_order_acquire)->epoch,
                                memory_order_acquire);
}

/* Maps the guard's page on first use. False if memory is short. */
bool state_map_guard(void);
void state_reset_process(void);
void state_reset_thread(void);

/* Zeroed memory that is mapped on first use and stored in *slot. NULL if memory is short. */
void *state_map(void *_Atomic *slot, size_t bytes);

static inline void *state_table(void *_Atomic *slot, size_t bytes) {
    void *table = atomic_load_explicit(slot, memory_order_acquire);
    return likely(table) ? table : state_map(slot, bytes);
}
