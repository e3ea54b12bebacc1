/* Says which ranks each kind of meeting lacks. */
#include "common/hash.h"
#include "decoder/rules/vertices.h"

enum { MOST_LACKING = 1 << 20, KEYS_IN_FULL = 4 };

/* The first store keys that a world waits for. */
struct first_keys {
    uint32_t *vertices;
    struct rank **unreached; /* those that wait for all of them, each in a thread of its own */
};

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
    add_edge(builder, from, vertex_for(builder, key, host, NULL), soft, rank);
}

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

void expand_meeting(struct builder *builder, uint32_t from) {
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
