/* Runs a program as hosts and GPUs would, and writes what the library would record. It shares no logic with
 * the decoder: a kernel simply holds the set of kernels that it waits for. */
#include "common/clock.h"
#include "common/writer.h"
#include "tests/property/program.h"

#include <stdlib.h>
#include <string.h>

#define STALL (2 * SECOND)
enum { MAX_KERNELS = 128, FIRST_STREAM = 100, FIRST_EVENT = 200, FIRST_PID = 1000 };

typedef unsigned __int128 kernel_set;

struct kernel {
    struct program_call call;
    int64_t seq;
    kernel_set after;
};

struct host {
    int next_call, kernel_count, launched;
    struct kernel kernels[MAX_KERNELS];
    kernel_set finished, streams[STREAMS], events[EVENTS], of_group[MAX_GROUPS], awaited;
    int64_t seqs[MAX_GROUPS][1 + 2 * MAX_RANKS], last_ns, cut_ns;
    bool in_group, waits, exited, lost;
    struct writer writer;
};

struct machine {
    const struct program *program;
    int64_t now;
    struct host hosts[MAX_RANKS];
};

static void emit(struct machine *machine, int rank, unsigned kind, const void *fields, size_t bytes) {
    struct host *host = &machine->hosts[rank];
    machine->now += 10000;
    struct record record = {kind, 0, bytes / sizeof(int64_t), 0, FIRST_PID + rank, machine->now, fields};
    if (machine->now > host->cut_ns)
        return;
    host->last_ns = machine->now;
    if (writer_add(&host->writer, &record))
        abort();
}

#define EMIT(kind, shape, ...) \
    emit(machine, rank, kind, &(struct shape##_fields){__VA_ARGS__}, sizeof(struct shape##_fields))

static int index_in(const struct program *program, int group, int rank) {
    return rank == UNKNOWN ? UNKNOWN : __builtin_popcount(program->members[group] & ((1U << rank) - 1));
}

/* ---- GPUs ---- */

static bool are_one_transfer(const struct kernel *a, int rank, const struct kernel *b) {
    if (a->call.group != b->call.group || a->seq != b->seq)
        return false;
    return is_collective(a->call.operation)
               ? is_collective(b->call.operation)
               : b->call.operation == (a->call.operation == OP_SEND ? OP_RECV : OP_SEND) &&
                     b->call.peer == rank;
}

static bool agree(const struct program_call *a, const struct program_call *b) {
    return a->count == b->count && a->type == b->type &&
           (is_pairwise(a->operation) || (a->operation == b->operation && a->peer == b->peer));
}

static bool needs(const struct program *program, const struct program_call *call, int rank, int peer) {
    if (is_pairwise(call->operation))
        return peer == call->peer && !(program->finishes_early && call->operation == OP_SEND);
    if (peer == rank || !(program->members[call->group] >> peer & 1))
        return false;
    if (program->finishes_early && (call->operation == OP_BROADCAST || call->operation == OP_SCATTER))
        return peer == call->peer;
    return !program->finishes_early || call->peer == UNKNOWN || call->peer == rank;
}

static bool has_met(const struct machine *machine, const struct kernel *kernel, int rank, int peer) {
    const struct host *other = &machine->hosts[peer];
    for (const struct kernel *theirs = other->kernels; theirs < other->kernels + other->launched; theirs++)
        if (are_one_transfer(kernel, rank, theirs))
            return !(theirs->after & ~other->finished) &&
                   (!other->lost || other->finished >> (theirs - other->kernels) & 1) &&
                   (machine->program->mismatch_finishes || agree(&kernel->call, &theirs->call));
    return false;
}

static bool step_gpu(struct machine *machine, int rank) {
    struct host *host = &machine->hosts[rank];
    for (int i = 0; i < host->launched && !host->lost; i++) {
        const struct kernel *kernel = &host->kernels[i];
        bool ends = !(host->finished >> i & 1) && !(kernel->after & ~host->finished);
        for (int peer = 0; peer < machine->program->ranks && ends; peer++)
            ends =
                !needs(machine->program, &kernel->call, rank, peer) || has_met(machine, kernel, rank, peer);
        if (ends) {
            host->finished |= (kernel_set)1 << i;
            return true;
        }
    }
    return false;
}

/* ---- Hosts ---- */

/* The calls of one communicator in one group are one launch. */
static void launch(struct host *host) {
    kernel_set before[MAX_GROUPS];
    memcpy(before, host->of_group, sizeof before);
    for (int i = host->launched; i < host->kernel_count; i++)
        before[host->kernels[i].call.group] |= host->streams[host->kernels[i].call.stream];
    for (int i = host->launched; i < host->kernel_count; i++) {
        struct kernel *kernel = &host->kernels[i];
        kernel->after = before[kernel->call.group];
        host->of_group[kernel->call.group] |= kernel->after | (kernel_set)1 << i;
    }
    for (; host->launched < host->kernel_count; host->launched++)
        host->streams[host->kernels[host->launched].call.stream] |=
            host->of_group[host->kernels[host->launched].call.group];
}

static void issue(struct machine *machine, int rank, struct program_call call) {
    struct host *host = &machine->hosts[rank];
    int lane = is_collective(call.operation) ? 0 : 1 + 2 * call.peer + (call.operation == OP_RECV);
    int64_t seq = ++host->seqs[call.group][lane];
    host->kernels[host->kernel_count++] = (struct kernel){call, seq};
    EMIT(KIND_NCCL_OP + call.operation, op, 1 + call.group, index_in(machine->program, call.group, call.peer),
         0, seq, call.count, call.type, call.reduction, FIRST_STREAM + call.stream);
    EMIT(KIND_RETURN, result, 0);
}

static void begin_wait(struct machine *machine, int rank, struct program_call call) {
    struct host *host = &machine->hosts[rank];
    host->waits = true;
    host->awaited = call.action == EVENT_SYNC ? host->events[call.event] : host->streams[call.stream];
    for (int stream = 0; stream < STREAMS && call.action == DEVICE_SYNC; stream++)
        host->awaited |= host->streams[stream];
    EMIT(call.action == EVENT_SYNC    ? KIND_EVENT_SYNC
         : call.action == STREAM_SYNC ? KIND_STREAM_SYNC
                                      : KIND_DEVICE_SYNC,
         sync, call.action == EVENT_SYNC ? FIRST_EVENT + call.event : FIRST_STREAM + call.stream, rank);
}

static void make_call(struct machine *machine, int rank, struct program_call call) {
    struct host *host = &machine->hosts[rank];
    if (call.action == ISSUE) {
        issue(machine, rank, call);
    } else if (call.action <= END_GROUP) {
        host->in_group = call.action == BEGIN_GROUP;
        EMIT(host->in_group ? KIND_GROUP_START : KIND_GROUP_END, call, 0);
        if (!host->in_group)
            EMIT(KIND_RETURN, result, 0);
    } else if (call.action == RECORD) {
        host->events[call.event] = host->streams[call.stream];
        EMIT(KIND_EVENT_RECORD, event, FIRST_EVENT + call.event, FIRST_STREAM + call.stream, rank);
    } else if (call.action == STREAM_WAIT) {
        host->streams[call.stream] |= host->events[call.event];
        EMIT(KIND_STREAM_WAIT, event, FIRST_EVENT + call.event, FIRST_STREAM + call.stream, rank);
    } else if (call.action == QUERY) {
        EMIT(KIND_EVENT_QUERY, query, FIRST_EVENT + call.event, rank,
             host->events[call.event] & ~host->finished ? CUDA_NOT_READY : 0);
    } else {
        begin_wait(machine, rank, call);
    }
    if (!host->in_group)
        launch(host);
}

static bool step_host(struct machine *machine, int rank) {
    const struct program *program = machine->program;
    struct host *host = &machine->hosts[rank];
    bool halts = rank == program->culprit && host->next_call == program->halt_at && !host->waits;
    host->lost |= halts && program->fault == NODE_LOST;
    if (host->exited || halts || (host->waits && host->awaited & ~host->finished))
        return false;
    if (host->waits) {
        host->waits = false;
        EMIT(KIND_RETURN, result, 0);
    } else if (host->next_call < program->lengths[rank]) {
        make_call(machine, rank, program->calls[rank][host->next_call++]);
    } else {
        host->exited = true;
        EMIT(KIND_EXIT, exit, 0);
    }
    return true;
}

static void start_host(struct machine *machine, int rank, uint64_t *seed, const char *directory) {
    const struct program *program = machine->program;
    struct host *host = &machine->hosts[rank];
    struct identity identity = {1 + rank, FIRST_PID + rank, .stall_ms = STALL / MILLISECOND,
                                .boot_id = "boot", .host = "node"};
    writer_init(&host->writer, directory, &identity, (struct instant){0, machine->now, machine->now},
                DEFAULT_MAX_BYTES);
    bool is_untraced = program->fault == ASLEEP_UNTRACED && rank == program->culprit;
    host->cut_ns = is_untraced                   ? 0
                   : program->fault == CUT_SHORT ? SECOND + (100 + random_below(seed, 500)) * 10000
                                                 : INT64_MAX;
    for (int group = 0; group < program->groups; group++) {
        int index = index_in(program, group, rank), size = __builtin_popcount(program->members[group]);
        if (!(program->members[group] >> rank & 1))
            continue;
        EMIT(KIND_COMM, comm, 1 + group, 1 + group, 0, ORIGIN_ID, index, size, .device = rank);
        EMIT(KIND_COMM_STATE, comm_state, 1 + group, COMM_READY, index, size, rank);
    }
}

bool program_run(const struct program *program, uint64_t *seed, const char *directory) {
    static struct machine machine;
    memset(&machine, 0, sizeof machine);
    machine.program = program;
    machine.now = SECOND;
    for (int rank = 0; rank < program->ranks; rank++)
        start_host(&machine, rank, seed, directory);
    for (bool moved = true; moved;) {
        moved = false;
        for (int i = 0, first = random_below(seed, 2 * program->ranks); i < 2 * program->ranks && !moved;
             i++) {
            int actor = (first + i) % (2 * program->ranks);
            moved = (actor % 2 ? step_gpu : step_host)(&machine, actor / 2);
        }
    }
    bool hangs = false;
    for (struct host *host = machine.hosts; host < machine.hosts + program->ranks; host++) {
        int64_t ns = host->exited || host->lost || program->fault == CUT_SHORT ? host->last_ns
                                                                               : machine.now + 5 * STALL;
        hangs |= host->waits;
        if (host->last_ns &&
            (writer_flush(&host->writer) ||
             writer_set_heartbeat(&host->writer, (struct heartbeat){{0, ns, ns}, 0, HEARTBEAT_BEATING})))
            abort();
        writer_free(&host->writer);
    }
    return hangs;
}
