/* Runs a program as hosts and GPUs would, and writes what the library would record. It shares no logic with
 * the decoder: a kernel simply holds the set of kernels that it waits for. */
#include "tests/property/job.h"

enum { MAX_KERNELS = 128, FIRST_EVENT = 200, DEVICES_OF_WORLD = 8 };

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
    int64_t seqs[MAX_GROUPS][1 + 2 * MAX_RANKS];
    bool in_group, waits, exited, lost;
    struct actor *actor;
};

struct machine {
    const struct program *program;
    int64_t now;
    bool rests; /* its ranks stay when they are done */
    struct host hosts[MAX_RANKS];
};

static int64_t tick(struct machine *machine) {
    return machine->now += machine->program->pace_ns;
}

#define EMIT(kind, shape, ...) RECORD(machine->hosts[rank].actor, tick(machine), kind, shape, __VA_ARGS__)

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

static bool needs(const struct program *program, bool finishes_early, const struct program_call *call,
                  int rank, int peer) {
    if (is_pairwise(call->operation))
        return peer == call->peer && !(finishes_early && call->operation == OP_SEND);
    if (peer == rank || !(program->members[call->group] >> peer & 1))
        return false;
    if (finishes_early && (call->operation == OP_BROADCAST || call->operation == OP_SCATTER))
        return peer == call->peer;
    return !finishes_early || call->peer == UNKNOWN || call->peer == rank;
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
            ends = !needs(machine->program, machine->program->finishes_early, &kernel->call, rank, peer) ||
                   has_met(machine, kernel, rank, peer);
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
    EMIT(KIND_NCCL_OP + call.operation, op, FIRST_COMM + call.group,
         index_in(machine->program, call.group, call.peer), 0, seq, call.count, call.type, call.reduction,
         FIRST_STREAM + call.stream);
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
         sync, call.action == EVENT_SYNC ? FIRST_EVENT + call.event : FIRST_STREAM + call.stream,
         host->actor->device);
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
    } else if (call.action == RECORD_EVENT) {
        host->events[call.event] = host->streams[call.stream];
        EMIT(KIND_EVENT_RECORD, event, FIRST_EVENT + call.event, FIRST_STREAM + call.stream,
             host->actor->device);
    } else if (call.action == STREAM_WAIT) {
        host->streams[call.stream] |= host->events[call.event];
        EMIT(KIND_STREAM_WAIT, event, FIRST_EVENT + call.event, FIRST_STREAM + call.stream,
             host->actor->device);
    } else if (call.action == QUERY) {
        EMIT(KIND_EVENT_QUERY, query, FIRST_EVENT + call.event, host->actor->device,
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
        if (!machine->rests)
            actor_exit(host->actor, tick(machine), 0);
    }
    return true;
}

static void make_communicator(struct machine *machine, int group, int world) {
    const struct program *program = machine->program;
    for (int is_ready = 0; is_ready < 2; is_ready++)
        for (int rank = 0; rank < program->ranks; rank++) {
            struct comm_fields comm = {.comm = FIRST_COMM + group,
                                       .key = 1 + group + world * MAX_GROUPS,
                                       .rank = index_in(program, group, rank),
                                       .size = __builtin_popcount(program->members[group])};
            if (program->members[group] >> rank & 1)
                (is_ready ? actor_end_joining : actor_begin_joining)(machine->hosts[rank].actor,
                                                                     tick(machine), comm);
        }
}

static struct machine *run(struct job *job, const struct program *program, int world, int64_t ns,
                           bool rests) {
    struct machine *machine =
        NEW(struct machine, .program = program, .now = ns - WORLD_MADE_BEFORE, .rests = rests);
    uint64_t seed = program->seed;
    for (int rank = 0; rank < program->ranks; rank++)
        machine->hosts[rank].actor = job_add_actor(
            job, (struct actor){.program = world ? "/job/serve" : "/job/train",
                                .host = program->hosts[rank],
                                .world = world,
                                .number = rank,
                                .size = program->ranks,
                                .device = rank + world * DEVICES_OF_WORLD,
                                .started_ns = random_span(&seed, ns - 14 * SECOND, ns - 12 * SECOND)});
    make_communicator(machine, 0, world);
    machine->now = ns;
    for (int group = 1; group < program->groups; group++)
        make_communicator(machine, group, world);
    for (bool moved = true; moved;) {
        moved = false;
        for (int i = 0, first = random_below(&seed, 2 * program->ranks); i < 2 * program->ranks && !moved;
             i++) {
            int part = (first + i) % (2 * program->ranks);
            moved = (part % 2 ? step_gpu : step_host)(machine, part / 2);
        }
    }
    return machine;
}

/* Whether it waits for a kernel that has begun, and that on any GPU needs one which the culprit has not
 * issued. */
static bool is_held_by_culprit(const struct machine *machine, int rank) {
    const struct program *program = machine->program;
    const struct host *host = &machine->hosts[rank], *culprit = &machine->hosts[program->culprit];
    for (int i = 0; i < host->launched; i++) {
        const struct kernel *kernel = &host->kernels[i];
        bool holds = (host->awaited & ~host->finished) >> i & 1 && !(kernel->after & ~host->finished) &&
                     needs(program, true, &kernel->call, rank, program->culprit);
        for (int theirs = 0; theirs < culprit->kernel_count; theirs++)
            holds &= !are_one_transfer(kernel, rank, &culprit->kernels[theirs]);
        if (holds)
            return true;
    }
    return false;
}

static void cut_short(struct job *job) {
    uint64_t seed = ~job->program->seed;
    job->end_ns = 0;
    FOR_EACH (actor, job->actors) {
        actor->cut_ns = PROGRAM_BEGINS + (100 + random_below(&seed, 500)) * job->program->pace_ns;
        actor->ended_ns = actor->ended_ns > actor->cut_ns ? ENDLESS : actor->ended_ns;
        job->end_ns = max64(job->end_ns, actor->cut_ns);
    }
}

struct job *job_of_program(const struct program *program) {
    struct job *job = NEW(struct job, .program = program, .copy.host = UNKNOWN);
    struct machine *machine = run(job, program, 0, PROGRAM_BEGINS, false);
    job->quiet_ns = machine->now;
    job->end_ns = machine->now + 5 * program->stall_ns;
    for (int rank = 0; rank < program->ranks; rank++) {
        const struct host *host = &machine->hosts[rank];
        job->ranks[rank] = host->actor;
        job->stuck |= (unsigned)host->waits << rank;
        job->held_by_culprit |=
            (unsigned)(host->waits && program->halt_at >= 0 && is_held_by_culprit(machine, rank)) << rank;
        host->actor->is_untraced = program->fault == ASLEEP_UNTRACED && rank == program->culprit;
        if (host->lost)
            host->actor->cut_ns = max64(arrlast(host->actor->records).time_ns, PROGRAM_BEGINS);
    }
    if (program->fault == CUT_SHORT)
        cut_short(job);
    release(machine);
    return job;
}

struct actor **job_run_beside(struct job *job, const struct program *program, int64_t ns, bool rests) {
    struct machine *machine = run(job, program, 1, ns, rests);
    struct actor **ranks = NULL;
    for (int rank = 0; rank < program->ranks; rank++)
        arrput(ranks, machine->hosts[rank].actor);
    release(machine);
    return ranks;
}
