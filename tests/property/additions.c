/* What real jobs have besides their ranks' program. None of it is a fault. */
#include "common/hash.h"
#include "tests/property/job.h"

#include <signal.h>

static struct actor *random_rank(const struct job *job, uint64_t *seed) {
    return job->ranks[random_below(seed, job->program->ranks)];
}

/* The host of some rank, but never the one that is lost. */
static int random_host(const struct job *job, uint64_t *seed) {
    for (;;) {
        int host = random_rank(job, seed)->host;
        if (host != LOST_HOST)
            return host;
    }
}

static struct op_fields collective(int comm, int root, int seq) {
    return (struct op_fields){.comm = comm,
                              .peer = root,
                              .seq = seq,
                              .count = 64,
                              .type = FLOAT32,
                              .reduction = root == UNKNOWN ? 0 : UNKNOWN,
                              .stream = FIRST_STREAM};
}

static void issue(struct actor *actor, int64_t ns, struct op_fields op) {
    actor_call(actor, ns, KIND_NCCL_OP + (op.peer == UNKNOWN ? OP_ALL_REDUCE : OP_BROADCAST), &op, sizeof op);
}

static void begin_wait(struct actor *actor, int64_t ns) {
    RECORD(actor, ns, KIND_STREAM_SYNC, sync, FIRST_STREAM, actor->device);
}

/* They make a communicator, in the order given, and finish some collectives on it within a second. */
static void meet(struct actor **members, int64_t ns, int comm, int root, int steps) {
    for (int index = 0; index < arrlen(members); index++) {
        struct comm_fields fields = {.comm = comm, .key = 500 + comm, .rank = index, .size = arrlen(members)};
        actor_begin_joining(members[index], ns + index * MILLISECOND, fields);
        actor_end_joining(members[index], ns + 100 * MILLISECOND, fields);
        for (int seq = 1; seq <= steps; seq++) {
            int64_t step_ns = ns + (1 + seq) * (100 * MILLISECOND);
            issue(members[index], step_ns, collective(comm, root, seq));
            begin_wait(members[index], step_ns);
            RECORD(members[index], step_ns + MILLISECOND, KIND_RETURN, result, 0);
        }
    }
}

/* ---- A recovery: before the program, its ranks had one more among them, which failed ---- */

enum way { SHRINK, JOIN_ANEW, REPLACE };
enum { OLD_STEPS = 3 };

static void fail(struct actor *victim, int64_t ns, uint64_t *seed) {
    int how = random_below(seed, 3);
    if (how)
        actor_die(victim, ns, how == 1 ? SIGKILL : SIGSEGV);
    else
        actor_exit(victim, ns, 3);
}

static void poll_in_vain(struct actor *survivor, int64_t from_ns, int64_t until_ns) {
    issue(survivor, from_ns, collective(OLD_COMM, UNKNOWN, OLD_STEPS + 1));
    for (int64_t ns = from_ns; ns < until_ns; ns += poll_interval_ns(ns - from_ns))
        RECORD(survivor, ns, KIND_STREAM_QUERY, query, FIRST_STREAM, survivor->device, CUDA_NOT_READY);
}

static void abort_old(struct actor *survivor, int64_t ns) {
    actor_call(survivor, ns, KIND_ABORT, FIELDS_OF(comm_call, OLD_COMM));
    RECORD(survivor, ns, KIND_COMM_STATE, comm_state, OLD_COMM, COMM_ENDED, UNKNOWN, UNKNOWN, UNKNOWN);
}

/* The program's first communicator now comes from ncclCommShrink. */
static void shrink(struct actor *survivor, int lost) {
    struct record *made = survivor->records;
    while (made->kind != KIND_COMM || made->fields[0] != FIRST_COMM)
        made++;
    struct comm_fields *comm = (struct comm_fields *)made->fields;
    *comm = (struct comm_fields){FIRST_COMM, comm->key,  OLD_COMM,         ORIGIN_SHRINK,
                                 UNKNOWN,    comm->size, .device = UNKNOWN};
    made[1].kind = KIND_SHRINK;
    *(struct comm_call_fields *)made[1].fields = (struct comm_call_fields){OLD_COMM, 1, FIRST_COMM};
    int64_t ready_ns = made[2].time_ns;
    RECORD(survivor, made->time_ns, KIND_EXCLUDED, exclusion, FIRST_COMM, lost)->depth = 1;
    abort_old(survivor, ready_ns);
}

static void add_recovery(struct job *job, uint64_t *seed) {
    enum way way = random_below(seed, REPLACE + 1);
    if (way == REPLACE && job->program->ranks == 2 && job->program->fault == ASLEEP_UNTRACED)
        way = JOIN_ANEW; /* or no survivor might have a trace */
    int size = job->program->ranks + (way != REPLACE), lost = random_below(seed, size);
    int64_t noticed_ns = PROGRAM_BEGINS - 15 * SECOND,
            died_ns = random_span(seed, noticed_ns - 20 * SECOND, noticed_ns - SECOND / 10),
            met_ns = died_ns - SECOND;
    struct actor *victim = job_add_actor(
        job, (struct actor){.part = PART_VICTIM,
                            .program = "/job/train",
                            .number = lost,
                            .size = size,
                            .device = MAX_RANKS,
                            .host = way == REPLACE ? job->ranks[lost]->host : random_host(job, seed)});
    struct actor **members = NULL;
    for (int rank = 0; rank < job->program->ranks; rank++) {
        job->ranks[rank]->number += way != REPLACE && rank >= lost;
        job->ranks[rank]->size = size;
        if (way != REPLACE || rank != lost)
            arrput(members, job->ranks[rank]);
    }
    arrins(members, lost, victim);
    meet(members, met_ns, OLD_COMM, UNKNOWN, OLD_STEPS);
    fail(victim, died_ns, seed);
    bool polls = random_below(seed, 2);
    FOR_EACH (member, members) {
        member->started_ns = met_ns - 2 * SECOND;
        if (member == victim)
            continue;
        if (polls)
            poll_in_vain(member, died_ns, noticed_ns);
        if (way == SHRINK)
            shrink(member, lost);
        else
            abort_old(member, noticed_ns);
    }
}

/* ---- A second world ---- */

/* The first world's rank 0 sends weights to all of the second. If it hangs, they may wait for the next. */
static void add_bridge(struct job *job, struct actor **others, bool rests, uint64_t *seed) {
    struct actor **members = NULL;
    arrput(members, job->ranks[0]);
    FOR_EACH (other, others)
        arrput(members, other);
    bool precedes_worlds = !random_below(seed, 4);
    meet(members, PROGRAM_BEGINS - WORLD_MADE_BEFORE + (precedes_worlds ? -3 : 3) * SECOND, BRIDGE_COMM, 0,
         1);
    job->has_bridge = !job->ranks[0]->is_untraced;
    if (!rests || !(job->stuck & 1) || job->program->fault <= CUT_SHORT || random_below(seed, 2))
        return;
    FOR_EACH (other, others) {
        int64_t ns = max64(arrlast(other->records).time_ns, job->quiet_ns) + MILLISECOND;
        issue(other, ns, collective(BRIDGE_COMM, 0, 2));
        begin_wait(other, ns);
    }
}

static void add_second_world(struct job *job, uint64_t *seed) {
    struct program *program = allocate(1, sizeof *program);
    do
        program_generate(program, seed);
    while (program->fault != NO_FAULT);
    program->pace_ns = job->program->pace_ns;
    for (int rank = 0; rank < program->ranks; rank++)
        program->hosts[rank] = random_host(job, seed);
    bool rests = random_below(seed, 2);
    struct actor **others = job_run_beside(
        job, program, random_span(seed, PROGRAM_BEGINS - 2 * SECOND, PROGRAM_BEGINS + 50 * program->pace_ns),
        rests);
    if (random_below(seed, 2))
        add_bridge(job, others, rests, seed);
}

/* ---- Helpers ---- */

static void do_helpers_work(struct actor *helper, int64_t ns, uint64_t *seed) {
    struct socket_fields socket = {.address_hash = 77, .port = 8000, .attempts = 1};
    int work = random_below(seed, 4);
    helper->program = work ? "/usr/bin/python3" : "/usr/bin/curl";
    if (work) {
        actor_record(helper, ns, KIND_LIBRARY, FIELDS_OF(library, LIBRARY_PYTHON), TEXTS_OF("", "3.12.3"));
        actor_record(helper, ns, KIND_FRAME, FIELDS_OF(frame, 1, LANGUAGE_PYTHON, 10),
                     TEXTS_OF("/job/helper.py", "main"));
        actor_record(helper, ns, KIND_SITE, (int64_t[]){1, 1}, 2 * sizeof(int64_t), NULL);
        socket.site = 1;
    }
    if (work <= 1) { /* a download or a logger, whose server may be down */
        actor_record(helper, ns, KIND_CONNECT, &socket, sizeof socket, TEXTS_OF("127.0.0.1"));
        socket.error = random_below(seed, 3) ? 0 : ECONNREFUSED;
        RECORD(helper, ns, KIND_RETURN, result, socket.error);
        actor_record(helper, ns, KIND_CONNECTED, &socket, sizeof socket, TEXTS_OF("127.0.0.1"));
    } else if (work == 2) { /* a server of metrics */
        socket.port = helper->pid;
        actor_record(helper, ns, KIND_LISTEN, &socket, sizeof socket, TEXTS_OF("127.0.0.1"));
    }
}

static void end_helper(struct actor *helper, int64_t ns, uint64_t *seed) {
    static const int signals[] = {SIGKILL, SIGTERM, SIGSEGV, SIGBUS};
    int how = random_below(seed, 2 * COUNT(signals));
    if (how < (int)COUNT(signals)) {
        actor_die(helper, ns, signals[how]);
        return;
    }
    if (how == 4 && strstr(helper->program, "python"))
        actor_record(helper, ns, KIND_EXCEPTION, FIELDS_OF(exception, 0), TEXTS_OF("ConnectionError"));
    actor_exit(helper, ns, how == 4 ? 1 : how == 5 ? 7 : 0);
}

/* One that comes before its rank is the child of the task's shell, or of a shell that then becomes the rank.
 */
static void add_helper(struct job *job, struct actor *rank, uint64_t *seed) {
    enum { BEFORE, CHILD, ORPHAN, BESIDE, AFTER } when = random_below(seed, AFTER + 1);
    struct actor *shell = job->program->launch == LAUNCH_TASKS ? rank->parent : NULL;
    if (when >= BESIDE && (!shell || (when == AFTER && rank->ended_ns == ENDLESS)))
        when = CHILD;
    struct actor *parent = shell && when != CHILD && when != ORPHAN ? shell : rank;
    struct actor *helper = job_add_actor(job, (struct actor){.part = PART_HELPER,
                                                             .host = rank->host,
                                                             .number = rank->number,
                                                             .parent = parent,
                                                             .is_orphan = when == ORPHAN || when == BESIDE,
                                                             .variables = rank->variables});
    int64_t last_ns = min64(rank->ended_ns, job->end_ns),
            from_ns = random_span(seed, rank->started_ns, last_ns),
            until_ns = when == CHILD ? last_ns : job->end_ns;
    if (when == BEFORE) {
        until_ns = rank->started_ns;
        from_ns = random_span(seed, until_ns - 40 * SECOND, until_ns - SECOND);
        for (struct actor *above = helper->parent; above; above = above->parent)
            above->started_ns = min64(above->started_ns, from_ns - MILLISECOND);
    } else if (when == AFTER) {
        from_ns = random_span(seed, last_ns + MILLISECOND, (last_ns + job->end_ns) / 2);
    }
    helper->started_ns = from_ns;
    helper->is_untraced = parent->is_untraced;
    do_helpers_work(helper, from_ns, seed);
    if (when == BEFORE || random_below(seed, 4))
        end_helper(helper, random_span(seed, from_ns + 1000, until_ns), seed);
}

static void add_helpers(struct job *job, uint64_t *seed) {
    for (int count = 1 + random_below(seed, 2 * job->program->ranks); count--;)
        add_helper(job, random_rank(job, seed), seed);
}

/* ---- Time ---- */

/* While the program runs, or while it hangs, and before the first trace is cut short. */
static int64_t random_moment(const struct job *job, uint64_t *seed) {
    int64_t until_ns = random_below(seed, 3) ? job->quiet_ns : job->end_ns;
    for (int rank = 0; rank < job->program->ranks && job->program->fault == CUT_SHORT; rank++)
        until_ns = min64(until_ns, job->ranks[rank]->cut_ns - job->program->pace_ns);
    return random_span(seed, PROGRAM_BEGINS, min64(until_ns, job->end_ns));
}

static void add_earlier_copy(struct job *job, uint64_t *seed) {
    job->copy.host = random_rank(job, seed)->host;
    job->copy.ns = random_moment(job, seed);
    job->copy.is_packed = random_below(seed, 2);
    job->copy.is_spare = job->program->host_count == 1 || !random_below(seed, 4);
}

static void delay(int64_t *ns, int64_t after_ns, int64_t by_ns) {
    *ns += *ns > after_ns && *ns != ENDLESS ? by_ns : 0;
}

/* A heartbeat does not know at which moment of its sleep it was stopped, so its measure is a little off. */
static void add_suspension(struct job *job, uint64_t *seed) {
    int64_t from_ns = random_moment(job, seed), stall_ns = job->program->stall_ns,
            length_ns = random_span(seed, stall_ns, 20 * stall_ns);
    FOR_EACH (actor, job->actors) {
        bool notices = has_heartbeat(actor) && trace_began_ns(actor) <= from_ns && from_ns < actor->ended_ns;
        FOR_EACH_PTR (record, actor->records)
            delay(&record->time_ns, from_ns, length_ns);
        delay(&actor->started_ns, from_ns, length_ns);
        delay(&actor->ended_ns, from_ns, length_ns);
        delay(&actor->cut_ns, from_ns, length_ns);
        int64_t ms = (length_ns + random_span(seed, -heartbeat_period(job) / 2, heartbeat_period(job) / 2)) /
                     MILLISECOND;
        if (notices)
            RECORD(actor, from_ns + length_ns, KIND_SUSPENDED, suspended, 0, ms, ms)->thread +=
                actor->part == PART_RUN ? 0 : 2;
    }
    delay(&job->copy.ns, from_ns, length_ns);
    delay(&job->quiet_ns, from_ns, length_ns);
    delay(&job->end_ns, from_ns, length_ns);
}

static void apply(struct job *job, unsigned additions, enum addition addition,
                  void (*add)(struct job *, uint64_t *)) {
    uint64_t seed = hash_mix(job->program->seed, addition);
    if (additions >> addition & 1)
        add(job, &seed);
}

struct job *job_with(const struct program *program, unsigned additions) {
    struct job *job = job_of_program(program);
    apply(job, additions, RECOVERY, add_recovery);
    apply(job, additions, SECOND_WORLD, add_second_world);
    launch_ranks(job);
    apply(job, additions, HELPERS, add_helpers);
    launch_wait_for_all(job);
    apply(job, additions, EARLIER_COPY, add_earlier_copy);
    apply(job, additions, SUSPENSION, add_suspension);
    return job;
}
