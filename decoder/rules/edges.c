/* Says what each wait, meeting and host waits for. */
#include "common/hash.h"
#include "decoder/rules/vertices.h"

enum { MOST_HEADS = 256, MOST_LACKING = 1 << 20, KEYS_IN_FULL = 4 };

/* The first store keys that a world waits for. */
struct first_keys {
    uint32_t *vertices;
    struct rank **unreached; /* those that wait for all of them, each in a thread of its own */
};

static uint32_t find_or_add(struct builder *builder, uint64_t key, struct vertex vertex,
                            const struct meeting *meeting) {
    key = hash_mix(key, vertex.kind);
    if (hmgeti(builder->known, key) >= 0)
        return hmget(builder->known, key);
    vertex.meeting = meeting ? duplicate(meeting, sizeof *meeting) : NULL;
    hmput(builder->known, key, arrlen(builder->vertices));
    arrput(builder->vertices, vertex);
    return arrlen(builder->vertices) - 1;
}

static uint32_t wait_vertex(struct builder *builder, const struct wait *wait) {
    return find_or_add(builder, hash_mix(0, (uintptr_t)wait), (struct vertex){VERTEX_WAIT, .wait = wait},
                       NULL);
}

static uint32_t meeting_vertex(struct builder *builder, uint64_t key, struct meeting meeting) {
    uint32_t vertex =
        find_or_add(builder, hash_mix(key, meeting.kind), (struct vertex){VERTEX_MEETING}, &meeting);
    struct meeting *known = builder->vertices[vertex].meeting;
    known->wait = known->wait ?: meeting.wait;
    return vertex;
}

static void add_edge(struct builder *builder, uint32_t from, uint32_t to, bool soft, struct rank *rank) {
    arrput(builder->vertices[from].edges, ((struct edge){to, soft, rank}));
}

/* ---- Operations ---- */

/* The first operations before `last` that stand as badly as `outlook`, in order of issue. */
static const struct op **find_heads(const struct process *process, uint32_t last, enum outlook outlook) {
    const struct op **heads = NULL;
    const struct node *nodes = process->nodes;
    bool *covered = allocate(last + 1, sizeof *covered);
    covered[last] = outlook > OUTLOOK_DONE && nodes[last].outlook >= outlook;
    for (uint32_t i = last; i > 0; i--) {
        if (!covered[i])
            continue;
        bool is_first = true;
        for (int side = 0; side < 2; side++)
            if (nodes[nodes[i].after[side]].outlook >= outlook)
                covered[nodes[i].after[side]] = true, is_first = false;
        /* Peers have finished all of these but perhaps the last. */
        if (nodes[i].op && outlook == OUTLOOK_PASSED && !heads)
            is_first = true;
        if (nodes[i].op && is_first)
            arrins(heads, 0, &process->ops[nodes[i].op - 1]);
        if (heads && outlook == OUTLOOK_PASSED)
            break;
        if (arrlen(heads) > MOST_HEADS)
            (void)arrpop(heads);
    }
    release(covered);
    return heads;
}

static uint32_t op_vertex(struct builder *builder, const struct op *op, enum outlook outlook,
                          const struct wait *wait) {
    struct position position = op_position(op);
    position.level = outlook;
    const struct comm *comm = op->member->comm;
    return meeting_vertex(builder, hash_bytes(0, &position, sizeof position),
                          (struct meeting){WAIT_WORK, op, outlook, wait, comm, comm->world});
}

/* ---- Hosts ---- */

static enum outlook wait_outlook(const struct wait *wait) {
    return wait->process->nodes[wait->node].outlook;
}

static bool waits_for_work(const struct wait *wait) {
    bool needs_peers = wait->kind == WAIT_TEARDOWN && wait->call != KIND_GLOO_DESTROY;
    return (wait->kind == WAIT_WORK || wait->kind == WAIT_TEARDOWN) &&
           wait_outlook(wait) >= (needs_peers ? OUTLOOK_MAY_FINISH : OUTLOOK_PASSED);
}

static bool is_leaving(const struct process *process, int32_t thread) {
    EACH (wait, process->waits)
        if (wait->thread == thread && wait->kind == WAIT_TEARDOWN && !waits_for_work(wait))
            return true;
    return false;
}

static int32_t acting_thread(const struct rank *rank) {
    return arrlen(rank->members) ? arrlast(rank->members)->issuer
           : rank->process       ? rank->process->identity.pid
                                 : 0;
}

/* `member` is the rank's end of the communicator that it is wanted on, if it has one. */
static void lack(struct builder *builder, uint32_t from, struct rank *rank, const struct member *member,
                 bool soft) {
    struct meeting *meeting = builder->vertices[from].meeting;
    if (!rank) {
        meeting->unknown_ranks++;
        return;
    }
    struct vertex host = {VERTEX_HOST, .rank = rank, .thread = member ? member->issuer : acting_thread(rank)};
    if (meeting->kind != WAIT_TEARDOWN && rank->process && !soft)
        host.left = (member && member->teardown_ns < rank->process->frozen_ns) ||
                    is_leaving(rank->process, host.thread);
    uint64_t key = hash_mix(hash_mix(hash_mix(0, (uintptr_t)rank), host.thread), host.left);
    add_edge(builder, from, find_or_add(builder, key, host, NULL), soft, rank);
}

static bool concerns(const struct wait *wait, const struct rank *rank) {
    if (arrlen(wait->process->ranks) == 1)
        return true;
    if (wait->member)
        return wait->member->rank == rank;
    const struct op **heads = find_heads(wait->process, wait->node, wait_outlook(wait));
    bool found = false;
    FOR (op, heads)
        found |= op->member->rank == rank;
    arrfree(heads);
    return found;
}

/* A watchdog's polls, or a worker thread's wait, need not hold the thread that issues operations. */
static bool may_hold(const struct wait *wait, const struct vertex *host) {
    const struct process *process = wait->process;
    if (!concerns(wait, host->rank))
        return false;
    const struct sample *sample = snapshot_thread(&process->snapshot, host->thread);
    if ((!wait->polled && wait->call != KIND_WORK_RUN) || !sample || wait->thread == process->identity.pid)
        return true;
    /* A wait for a Future, or one that sleeps between polls, shows only in the stack. */
    const struct stack *python = process_stack(process, sample->thread.python_site);
    return stack_find(process_stack(process, sample->thread.native_site), "c10d::") ||
           (python && (strstr(python->frames[0]->file, "/torch/distributed/") ||
                       strstr(python->frames[0]->file, "/torch/autograd/")));
}

/* Whom another library waits for is unknown, so a host inside one is the end of a chain. */
static bool is_link(const struct wait *wait) {
    if (wait->is_background || wait->kind == WAIT_FOREIGN)
        return false;
    bool in_progress = wait->kind == WAIT_WORK && wait_outlook(wait) < OUTLOOK_MAY_FINISH;
    return in_progress && !wait->gave_up ? wait_ns(wait) >= wait->process->stall_ns / 2
                                         : wait_has_settled(wait);
}

static void expand_host(struct builder *builder, uint32_t from) {
    const struct vertex host = builder->vertices[from];
    const struct process *process = host.rank->process;
    if (!process || host.left || graph_outage(builder->graph, process))
        return;
    EACH (wait, process->waits)
        if (wait->thread == host.thread && is_link(wait))
            add_edge(builder, from, wait_vertex(builder, wait), wait->polled || wait->inferred, NULL);
    if (builder->vertices[from].edges)
        return;
    EACH (wait, process->waits)
        if (wait->thread != host.thread && is_link(wait) && may_hold(wait, &host))
            add_edge(builder, from, wait_vertex(builder, wait), true, NULL);
}

/* ---- Meetings ---- */

static void lack_index(struct builder *builder, uint32_t from, const struct comm *comm, int index) {
    bool guessed = false;
    struct rank *rank = comm_rank(comm, index, &guessed);
    lack(builder, from, rank, NULL, guessed);
}

static bool has_joined(const struct member *member) {
    return member && member->created_ns <= member->process->frozen_ns;
}

static bool is_excluded(const struct member *child, int parent_index) {
    EACH_FACT (fact, child->process, KIND_EXCLUDED)
        if (FACT(exclusion, fact)->comm == child->id && FACT(exclusion, fact)->rank == parent_index)
            return true;
    return false;
}

/* A shrunk communicator numbers its members only once it is made, so go by its parent's. */
static void lack_unshrunk(struct builder *builder, uint32_t from, const struct member *child) {
    const struct comm *parent = child->parent->comm;
    for (int index = 0; index < least(parent->size, arrlen(parent->members) + MOST_LACKING); index++) {
        const struct member *old = comm_member(parent, index);
        bool has_come = is_excluded(child, index);
        FOR (member, old ? old->process->members : NULL)
            has_come |= member->parent == old && member->comm == child->comm;
        if (!has_come)
            lack_index(builder, from, parent, index);
    }
}

static void lack_unjoined(struct builder *builder, uint32_t from, const struct comm *comm) {
    const struct member *first = comm->members[0];
    if (first->index == UNKNOWN && first->origin == ORIGIN_SHRINK && first->parent)
        return lack_unshrunk(builder, from, first);
    if (first->index == UNKNOWN) {
        builder->vertices[from].meeting->unknown_ranks = (int)greatest(comm->size - arrlen(comm->members), 0);
        return;
    }
    FOR (member, comm->members)
        if (member->ready_ns != NEVER && builder->vertices[from].meeting->kind == WAIT_CREATE)
            return; /* it could not have finished without all the others */
    for (int index = 0; comm->joinable && index < least(comm->size, arrlen(comm->members) + MOST_LACKING);
         index++)
        if (!has_joined(comm_member(comm, index)))
            lack_index(builder, from, comm, index);
}

static void lack_if_out(struct builder *builder, uint32_t from, const struct member *member) {
    if (member && graph_outage(builder->graph, member->process))
        lack(builder, from, member->rank, member, false);
}

static void follow_side(struct builder *builder, uint32_t from, const struct meeting *meeting,
                        struct side side) {
    if (!side.issued)
        return lack(builder, from, side.member->rank, side.member, false);
    const struct process *process = side.member->process;
    if (!side.op || side.op->state == OP_FINISHED)
        return;
    if (graph_outage(builder->graph, process) && meeting->outlook < OUTLOOK_MAY_FINISH)
        return lack_if_out(builder, from, side.member);
    if (meeting->outlook == OUTLOOK_PASSED)
        return;
    const struct op **heads = find_heads(process, process->nodes[side.op->node].after[0], meeting->outlook);
    FOR (op, heads)
        add_edge(builder, from, op_vertex(builder, op, meeting->outlook, NULL), false, side.member->rank);
    arrfree(heads);
}

static void expand_unaligned(struct builder *builder, uint32_t from, const struct op *op) {
    FOR (member, op->member->comm->members)
        if (member != op->member && (op->peer == UNKNOWN || op->peer == member->index))
            lack(builder, from, member->rank, member, op->peer == UNKNOWN);
}

static void expand_op(struct builder *builder, uint32_t from, struct meeting *meeting) {
    const struct op *op = meeting->op;
    if (!op_is_aligned(op))
        return expand_unaligned(builder, from, op);
    for (size_t i = 0; i < op_side_count(op); i++) {
        const struct op *theirs = op_side(op, i).op;
        enum difference difference = theirs ? op_difference(op, theirs) : SAME;
        meeting->conflicts |= difference != SAME && difference != OTHER_REDUCTION;
    }
    bool only_root = meeting->outlook == OUTLOOK_CANNOT_FINISH && op_needs_only_root(op);
    for (size_t i = 0; i < op_side_count(op) && !meeting->conflicts; i++) {
        struct side side = op_side(op, i);
        if (side.member && (!only_root || side.index == op->peer))
            follow_side(builder, from, meeting, side);
    }
    if (builder->vertices[from].edges || meeting->conflicts)
        return;
    if (is_collective(op->operation))
        lack_unjoined(builder, from, meeting->comm);
    else if (!op_side(op, 1).member && meeting->comm->joinable)
        lack_index(builder, from, meeting->comm, op->peer);
}

static bool has_come(const struct member *member, const struct wait *wait) {
    if (wait->kind == WAIT_TEARDOWN)
        return member->teardown_ns <= member->process->frozen_ns && member->teardown_ns != NEVER;
    if (wait->kind == WAIT_CREATE)
        return member->calls[0] >= wait->member->split_ordinal;
    int slot = counted_call_slot(wait->call);
    return slot == UNKNOWN || member->calls[slot] >= wait->ordinal;
}

/* A split, a teardown or another call that all members of a communicator make. */
static void expand_call(struct builder *builder, uint32_t from, const struct meeting *meeting) {
    const struct wait *wait = meeting->wait;
    for (int anywhere = wait->kind != WAIT_TEARDOWN; anywhere < 2 && !builder->vertices[from].edges;
         anywhere++)
        FOR (member, meeting->comm->members) /* in a teardown, NCCL waits for the members on the same host */
            if (!has_come(member, wait) && (anywhere || same_host(member->process, wait->process)))
                lack(builder, from, member->rank, member, false);
    if (!builder->vertices[from].edges)
        lack_unjoined(builder, from, meeting->comm);
}

/* How many operations a member has captured for a wait's peers: collectives, or sends or receives. */
static int64_t count_captured(const struct member *member, int64_t operation, int peer) {
    EACH_FACT (fact, member->process, KIND_CAPTURED) {
        const struct captured_fields *captured = FACT(captured, fact);
        if (captured->comm == member->id && captured->operation == operation && captured->peer == peer)
            return captured->count;
    }
    return 0;
}

/* Connecting needs only a rank's neighbours, so a member may have come and gone on. */
static bool has_captured(const struct member *member, const struct wait *wait) {
    int back = wait->peer == UNKNOWN ? UNKNOWN : wait->member->index;
    EACH (theirs, member->process->waits)
        if (theirs->kind == WAIT_CAPTURE && theirs->member == member && theirs->peer == back)
            return true;
    int64_t operation = wait->peer == UNKNOWN ? UNKNOWN : (int64_t)kind_operation(wait->call);
    int64_t answer = operation == OP_SEND ? OP_RECV : operation == OP_RECV ? OP_SEND : UNKNOWN;
    return count_captured(member, answer, back) >=
           greatest(count_captured(wait->member, operation, wait->peer), 1);
}

static void expand_capture(struct builder *builder, uint32_t from, const struct meeting *meeting) {
    const struct wait *wait = meeting->wait;
    FOR (member, meeting->comm->members)
        if ((wait->peer == UNKNOWN || wait->peer == member->index) && member != wait->member &&
            !has_captured(member, wait))
            lack(builder, from, member->rank, member, false);
    if (!builder->vertices[from].edges)
        lack_unjoined(builder, from, meeting->comm);
}

static void expand_creation(struct builder *builder, uint32_t from, const struct meeting *meeting) {
    if (meeting->wait->member->comm != meeting->comm)
        expand_call(builder, from, meeting);
    else
        lack_unjoined(builder, from, meeting->comm);
    if (!builder->vertices[from].edges)
        FOR (member, meeting->comm->members)
            lack_if_out(builder, from, member);
}

static bool waits_for_id(const struct rank *rank, const struct meeting *meeting) {
    EACH (wait, rank && rank->process ? rank->process->waits : NULL)
        if (wait->kind == WAIT_GROUP_ID && wait->backend->group == meeting->wait->backend->group &&
            equal(wait->text, meeting->wait->text))
            return true;
    return false;
}

static void expand_group_id(struct builder *builder, uint32_t from, const struct meeting *meeting) {
    const struct backend *backend = meeting->wait->backend;
    int index = (int)strtol(meeting->wait->text, NULL, 10); /* the lower rank of a pair, or 0 */
    bool guessed = false;
    struct rank *rank = group_rank(backend->group, index, meeting->world, &guessed);
    if (!rank && !backend->group && backend->size == meeting->world->size && index == 0)
        rank = meeting->world->ranks[0];
    if (!waits_for_id(rank, meeting))
        return lack(builder, from, rank, NULL, guessed);
    /* In a large group several members make an id each, and the first waits for the others'. */
    for (index = 0;
         backend->group && !*meeting->wait->text && index < least(backend->size, meeting->world->size);
         index++) {
        guessed = false;
        rank = group_rank(backend->group, index, meeting->world, &guessed);
        if (!waits_for_id(rank, meeting))
            lack(builder, from, rank, NULL, guessed);
    }
}

static void expand_workers(struct builder *builder, uint32_t from, const struct meeting *meeting) {
    FOR (rank, meeting->world->ranks) {
        const struct process *process = rank->process;
        bool hosts = false;
        EACH (wait, process ? process->waits : NULL)
            hosts |= wait->kind == WAIT_WORKERS;
        if (!hosts && (!process || process->store_opened_ns == NEVER))
            lack(builder, from, rank, NULL, false);
    }
}

/* Rank 0 hosts the store, unless torchrun does. */
static void expand_store(struct builder *builder, uint32_t from, const struct meeting *meeting) {
    const struct process *waiter = meeting->wait->process;
    struct rank *host = meeting->world->ranks[0];
    if (host->number == 0 && host->process != waiter &&
        !(host->process && process_fact(host->process, KIND_LISTEN)) &&
        !equal(process_variable(waiter, "TORCHELASTIC_USE_AGENT_STORE"), "True"))
        lack(builder, from, host, NULL, false);
}

static bool waits_in(const struct rank *rank, const struct meeting *meeting) {
    EACH (wait, rank->process ? rank->process->waits : NULL)
        if (wait->kind == meeting->kind && equal(wait->text, meeting->wait->text))
            return true;
    return false;
}

/* Nothing says who is to set a key or to come to another library's call, so it may be any rank that does not
 * wait for the same. */
static void lack_any_of(struct builder *builder, uint32_t from, const struct meeting *meeting,
                        struct rank **ranks) {
    FOR (rank, ranks)
        if (!waits_in(rank, meeting))
            lack(builder, from, rank, NULL, true);
}

/* With a key for each rank, that would make the square of their number in edges. So a world's later keys lead
 * to its first ones, and directly only to the ranks that none of those leads to. */
static void expand_key(struct builder *builder, uint32_t from, const struct meeting *meeting) {
    struct first_keys *firsts = table_pointer(&builder->first_keys, (uintptr_t)meeting->world);
    if (!firsts)
        table_point(&builder->first_keys, (uintptr_t)meeting->world, firsts = allocate(1, sizeof *firsts));
    if (arrlen(firsts->vertices) == KEYS_IN_FULL) {
        FOR (first, firsts->vertices)
            add_edge(builder, from, first, true, builder->vertices[first].meeting->wait->process->ranks[0]);
        return lack_any_of(builder, from, meeting, firsts->unreached);
    }
    struct rank **unreached = NULL, **before = firsts->vertices ? firsts->unreached : meeting->world->ranks;
    FOR (rank, before)
        if (waits_in(rank, meeting))
            arrput(unreached, rank);
    arrfree(firsts->unreached);
    firsts->unreached = unreached;
    arrput(firsts->vertices, from);
    lack_any_of(builder, from, meeting, meeting->world->ranks);
}

static void expand_meeting(struct builder *builder, uint32_t from) {
    struct meeting *meeting = builder->vertices[from].meeting;
    switch (meeting->kind) {
    case WAIT_WORK:
        return expand_op(builder, from, meeting);
    case WAIT_CREATE:
        return expand_creation(builder, from, meeting);
    case WAIT_CALL:
    case WAIT_TEARDOWN:
        return expand_call(builder, from, meeting);
    case WAIT_CAPTURE:
        return expand_capture(builder, from, meeting);
    case WAIT_GROUP_ID:
        return expand_group_id(builder, from, meeting);
    case WAIT_KEY:
        return expand_key(builder, from, meeting);
    case WAIT_FOREIGN:
        return lack_any_of(builder, from, meeting, meeting->world->ranks);
    case WAIT_WORKERS:
        return expand_workers(builder, from, meeting);
    case WAIT_STORE:
        return expand_store(builder, from, meeting);
    case WAIT_UNSEEN: /* it has no meeting */
        return;
    }
}

/* ---- Waits ---- */

static bool is_more_telling(struct waiting a, struct waiting b) {
    if (!b.wait || !a.meeting != !b.meeting)
        return a.meeting || !b.wait;
    if (wait_is_overdue(a.wait) != wait_is_overdue(b.wait))
        return wait_is_overdue(a.wait);
    if (a.op != b.op)
        return a.op && (!b.op || a.op < b.op);
    return a.wait->polled + 2 * a.wait->inferred < b.wait->polled + 2 * b.wait->inferred;
}

static void offer(struct builder *builder, const struct rank *rank, struct waiting waiting) {
    struct waiting *best = &builder->graph->waiting[rank->index];
    if (is_more_telling(waiting, *best))
        *best = waiting;
}

static const struct op *last_covered(const struct wait *wait, const struct op *first) {
    const struct process *process = wait->process;
    for (uint32_t node = wait->node; node > first->node; node--)
        if (process->nodes[node].op && process->ops[process->nodes[node].op - 1].member == first->member)
            return &process->ops[process->nodes[node].op - 1];
    return NULL;
}

static void expand_work_wait(struct builder *builder, uint32_t from, const struct wait *wait) {
    enum outlook outlook = wait_outlook(wait);
    const struct op **heads = find_heads(wait->process, wait->node, outlook);
    FOR (op, heads) {
        uint32_t to = op_vertex(builder, op, outlook, wait);
        add_edge(builder, from, to, false, NULL);
        if (outlook >= OUTLOOK_MAY_FINISH || wait_has_settled(wait))
            offer(builder, op->member->rank,
                  (struct waiting){wait, builder->vertices[to].meeting, op,
                                   outlook > OUTLOOK_PASSED && outlook < OUTLOOK_MAY_FINISH &&
                                           arrlen(heads) == 1
                                       ? last_covered(wait, op)
                                       : NULL});
    }
    arrfree(heads);
}

/* 0 if the wait needs no other rank. */
static uint64_t meeting_key(const struct wait *wait, const struct comm **comm) {
    const struct member *member = wait->member;
    uint64_t world = hash_mix(0, (uintptr_t)wait->process->world);
    if (wait->kind == WAIT_CREATE && member->origin == ORIGIN_SPLIT && member->parent)
        return hash_mix(hash_mix((uintptr_t)(*comm = member->parent->comm), KIND_SPLIT),
                        member->split_ordinal);
    if (wait->kind == WAIT_CAPTURE)
        return hash_mix(hash_mix((uintptr_t)(*comm = member->comm), wait->peer),
                        wait->peer == UNKNOWN ? 0 : (uintptr_t)member);
    if (wait->kind == WAIT_CALL)
        return hash_mix(hash_mix((uintptr_t)(*comm = member->comm), wait->call), wait->ordinal);
    if (wait->kind == WAIT_CREATE ||
        (wait->kind == WAIT_TEARDOWN && wait->call != KIND_GLOO_DESTROY && member->aborted_ns == NEVER))
        return hash_mix(0, (uintptr_t)(*comm = member->comm));
    if (wait->kind == WAIT_GROUP_ID)
        return hash_text(hash_mix(world, (uintptr_t)wait->backend->group), wait->text);
    if (wait->kind == WAIT_STORE) /* each rank has a connection of its own */
        return hash_mix(0, (uintptr_t)wait);
    bool needs_all = wait->kind == WAIT_FOREIGN &&
                     (starts_with(wait->text, "MPI_All") || equal(wait->text, "MPI_Barrier"));
    return wait->kind == WAIT_WORKERS || wait->kind == WAIT_KEY || needs_all ? hash_text(world, wait->text)
                                                                             : 0;
}

static void expand_wait(struct builder *builder, uint32_t from) {
    const struct wait *wait = builder->vertices[from].wait;
    if (waits_for_work(wait))
        return expand_work_wait(builder, from, wait);
    const struct comm *comm = NULL;
    struct waiting waiting = {wait};
    uint64_t key = meeting_key(wait, &comm);
    if (key) {
        uint32_t to = meeting_vertex(
            builder, key,
            (struct meeting){wait->kind, .wait = wait, .comm = comm, .world = wait->process->world});
        add_edge(builder, from, to, false, NULL);
        waiting.meeting = builder->vertices[to].meeting;
    }
    if (wait_has_settled(wait) && (wait->kind != WAIT_WORK || wait_is_overdue(wait)))
        offer(builder, wait->member ? wait->member->rank : wait->process->ranks[0], waiting);
}

void edges_add_all(struct builder *builder, const struct run *run) {
    FOR (world, run->worlds)
        FOR (process, world->processes)
            EACH (wait, process->waits)
                if (!wait->is_background)
                    wait_vertex(builder, wait);
    for (uint32_t vertex = 0; vertex < arrlenu(builder->vertices); vertex++) {
        enum vertex_kind kind = builder->vertices[vertex].kind;
        (kind == VERTEX_WAIT   ? expand_wait
         : kind == VERTEX_HOST ? expand_host
                               : expand_meeting)(builder, vertex);
    }
}
