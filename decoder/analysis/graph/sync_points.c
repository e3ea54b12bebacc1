#include "decoder/analysis/graph/sync_points.h"

#include "common/hash.h"
#include "decoder/job/launchers.h"

enum { MOST_MISSING = 1 << 20, KEYS_IN_FULL = 4 };

/* The first store keys that a world waits for. */
struct first_keys {
    uint32_t *vertices;
    struct rank **unreached; /* those that wait for all of them, each in a thread of its own */
};

static bool is_leaving(const struct process *process, int32_t thread) {
    FOR_EACH_PTR (wait, process->waits)
        if (wait->thread == thread && wait->kind == WAIT_TEARDOWN && !waits_for_work(wait))
            return true;
    return false;
}

/* `member` is the rank's end of the communicator that it is wanted on, if it has one. */
static void add_missing(struct builder *builder, uint32_t from, struct rank *rank,
                        const struct member *member, bool guessed) {
    struct sync_point *sync_point = builder->vertices[from].sync_point;
    if (!rank) {
        sync_point->unknown_ranks++;
        return;
    }
    struct vertex thread = {
        .kind = VERTEX_THREAD, .rank = rank, .thread = member ? member->issuer : acting_thread(rank)};
    if (sync_point->kind != WAIT_TEARDOWN && rank->process && !guessed)
        thread.tears_down = (member && member->teardown_ns < rank->process->gave_up_ns) ||
                            is_leaving(rank->process, thread.thread);
    uint64_t key = hash_mix(hash_mix(hash_mix(0, (uintptr_t)rank), thread.thread), thread.tears_down);
    add_edge(builder, from, vertex_for(builder, key, thread, NULL), guessed, rank);
}

static void add_missing_index(struct builder *builder, uint32_t from, const struct comm *comm, int index) {
    bool guessed = false;
    struct rank *rank = comm_rank(comm, index, &guessed);
    add_missing(builder, from, rank, NULL, guessed);
}

static bool has_joined(const struct member *member) {
    return member && member->created_ns <= member->process->gave_up_ns;
}

static bool is_excluded(const struct member *child, int parent_index) {
    FOR_EACH_FACT (fact, child->process, KIND_EXCLUDED)
        if (FACT(exclusion, fact)->comm == child->id && FACT(exclusion, fact)->rank == parent_index)
            return true;
    return false;
}

/* A shrunk communicator numbers its members only once it is made, so go by its parent's. */
static void add_missing_unshrunk(struct builder *builder, uint32_t from, const struct member *child) {
    const struct comm *parent = child->parent->comm;
    for (int index = 0; index < min64(parent->size, arrlen(parent->members) + MOST_MISSING); index++) {
        const struct member *old = comm_member(parent, index);
        bool has_come = is_excluded(child, index);
        if (old)
            FOR_EACH (member, old->process->members)
                has_come |= member->parent == old && member->comm == child->comm;
        if (!has_come)
            add_missing_index(builder, from, parent, index);
    }
}

static void add_missing_unjoined(struct builder *builder, uint32_t from, const struct comm *comm) {
    const struct member *first = comm->members[0];
    if (first->index == UNKNOWN && first->origin == ORIGIN_SHRINK && first->parent) {
        add_missing_unshrunk(builder, from, first);
        return;
    }
    if (first->index == UNKNOWN) {
        builder->vertices[from].sync_point->unknown_ranks = (int)max64(comm->size - arrlen(comm->members), 0);
        return;
    }
    FOR_EACH (member, comm->members)
        if (member->ready_ns != NEVER && builder->vertices[from].sync_point->kind == WAIT_CREATE)
            return; /* it could not have finished without all the others */
    for (int index = 0; comm->joinable && index < min64(comm->size, arrlen(comm->members) + MOST_MISSING);
         index++)
        if (!has_joined(comm_member(comm, index)))
            add_missing_index(builder, from, comm, index);
}

/* Leads to the member's thread if that owes the operation, else to what its GPU must finish first. */
static void follow_side(struct builder *builder, uint32_t from, const struct sync_point *sync_point,
                        struct side side) {
    const struct process *process = side.member->process;
    bool is_pending = side.op && side.op->state != OP_FINISHED;
    if (!side.issued || (is_pending && graph_outage(builder->graph, process) &&
                         sync_point->completion < COMPLETION_MAY_FINISH)) {
        add_missing(builder, from, side.member->rank, side.member, false);
        return;
    }
    if (!is_pending || sync_point->completion == COMPLETION_PASSED)
        return;
    const struct op **heads =
        find_heads(process, process->deps[side.op->dep].after[0], sync_point->completion);
    FOR_EACH (op, heads)
        add_edge(builder, from, op_vertex(builder, op, sync_point->completion, NULL), false,
                 side.member->rank);
    arrfree(heads);
}

static void expand_unaligned(struct builder *builder, uint32_t from, const struct op *op) {
    FOR_EACH (member, op->member->comm->members)
        if (member != op->member && (op->peer == UNKNOWN || op->peer == member->index))
            add_missing(builder, from, member->rank, member, op->peer == UNKNOWN);
}

static void expand_op(struct builder *builder, uint32_t from, struct sync_point *sync_point) {
    const struct op *op = sync_point->op;
    if (!op_is_aligned(op)) {
        expand_unaligned(builder, from, op);
        return;
    }
    for (size_t i = 0; i < op_side_count(op); i++) {
        const struct op *theirs = op_side(op, i).op;
        enum difference difference = theirs ? op_difference(op, theirs) : SAME;
        sync_point->conflicts |= difference != SAME && difference != OTHER_REDUCTION;
    }
    bool only_root = sync_point->completion == COMPLETION_CANNOT_FINISH && op_needs_only_root(op);
    for (size_t i = 0; i < op_side_count(op) && !sync_point->conflicts; i++) {
        struct side side = op_side(op, i);
        if (side.member && (!only_root || side.index == op->peer))
            follow_side(builder, from, sync_point, side);
    }
    if (builder->vertices[from].edges || sync_point->conflicts)
        return;
    if (is_collective(op->operation))
        add_missing_unjoined(builder, from, sync_point->comm);
    else if (!op_side(op, 1).member && sync_point->comm->joinable)
        add_missing_index(builder, from, sync_point->comm, op->peer);
}

static bool has_come(const struct member *member, const struct wait *wait) {
    if (wait->kind == WAIT_TEARDOWN)
        return member->teardown_ns <= member->process->gave_up_ns && member->teardown_ns != NEVER;
    if (wait->kind == WAIT_CREATE)
        return member_call_count(member, KIND_SPLIT) >= wait->member->split_ordinal;
    return !(kind_info(wait->call)->traits & BY_ALL) ||
           member_call_count(member, wait->call) >= wait->ordinal;
}

/* A split, a teardown or another call that all members of a communicator make. */
static void expand_call(struct builder *builder, uint32_t from, const struct sync_point *sync_point) {
    const struct wait *wait = sync_point->wait;
    FOR_EACH (member,
              sync_point->comm->members) /* in a teardown, NCCL waits for those on the same host first */
        if (wait->kind == WAIT_TEARDOWN && !has_come(member, wait) &&
            same_host(member->process, wait->process))
            add_missing(builder, from, member->rank, member, false);
    if (builder->vertices[from].edges)
        return;
    FOR_EACH (member, sync_point->comm->members)
        if (!has_come(member, wait))
            add_missing(builder, from, member->rank, member, false);
    if (!builder->vertices[from].edges)
        add_missing_unjoined(builder, from, sync_point->comm);
}

/* How many operations a member has captured for a wait's peers: collectives, or sends or receives. */
static int64_t count_captured(const struct member *member, int64_t operation, int peer) {
    FOR_EACH_FACT (fact, member->process, KIND_CAPTURED) {
        const struct captured_fields *captured = FACT(captured, fact);
        if (captured->comm == member->id && captured->operation == operation && captured->peer == peer)
            return captured->count;
    }
    return 0;
}

/* Connecting needs only a rank's neighbours, so a member may have come and gone on. */
static bool has_captured(const struct member *member, const struct wait *wait) {
    int back = wait->peer == UNKNOWN ? UNKNOWN : wait->member->index;
    FOR_EACH_PTR (theirs, member->process->waits)
        if (theirs->kind == WAIT_CAPTURE && theirs->member == member && theirs->peer == back)
            return true;
    int64_t operation = wait->peer == UNKNOWN ? UNKNOWN : (int64_t)kind_operation(wait->call);
    int64_t answer = operation;
    if (wait->peer != UNKNOWN)
        answer = operation == OP_SEND ? OP_RECV : OP_SEND;
    return count_captured(member, answer, back) >=
           max64(count_captured(wait->member, operation, wait->peer), 1);
}

static void expand_capture(struct builder *builder, uint32_t from, const struct sync_point *sync_point) {
    const struct wait *wait = sync_point->wait;
    FOR_EACH (member, sync_point->comm->members)
        if ((wait->peer == UNKNOWN || wait->peer == member->index) && member != wait->member &&
            !has_captured(member, wait))
            add_missing(builder, from, member->rank, member, false);
    if (!builder->vertices[from].edges)
        add_missing_unjoined(builder, from, sync_point->comm);
}

static void expand_creation(struct builder *builder, uint32_t from, const struct sync_point *sync_point) {
    if (sync_point->wait->member->comm != sync_point->comm)
        expand_call(builder, from, sync_point);
    else
        add_missing_unjoined(builder, from, sync_point->comm);
    if (!builder->vertices[from].edges)
        FOR_EACH (member, sync_point->comm->members)
            if (graph_outage(builder->graph, member->process))
                add_missing(builder, from, member->rank, member, false);
}

static bool waits_for_id(const struct rank *rank, const struct sync_point *sync_point) {
    if (rank && rank->process)
        FOR_EACH_PTR (wait, rank->process->waits)
            if (wait->kind == WAIT_GROUP_ID &&
                wait->group_backend->group == sync_point->wait->group_backend->group &&
                equal(wait->text, sync_point->wait->text))
                return true;
    return false;
}

static void expand_group_id(struct builder *builder, uint32_t from, const struct sync_point *sync_point) {
    const struct process_group_backend *group_backend = sync_point->wait->group_backend;
    int index = (int)strtol(sync_point->wait->text, NULL, 10); /* the lower rank of a pair, or 0 */
    bool guessed = false;
    struct rank *rank = group_rank(group_backend->group, index, sync_point->world, &guessed);
    if (!rank && !group_backend->group && group_backend->size == sync_point->world->size && index == 0)
        rank = sync_point->world->ranks[0];
    if (!waits_for_id(rank, sync_point)) {
        add_missing(builder, from, rank, NULL, guessed);
        return;
    }
    /* In a large group several members make an id each, and the first waits for the others'. */
    for (index = 0; group_backend->group && !*sync_point->wait->text &&
                    index < min64(group_backend->size, sync_point->world->size);
         index++) {
        guessed = false;
        rank = group_rank(group_backend->group, index, sync_point->world, &guessed);
        if (!waits_for_id(rank, sync_point))
            add_missing(builder, from, rank, NULL, guessed);
    }
}

static bool waits_in(const struct rank *rank, const struct sync_point *sync_point) {
    if (rank->process)
        FOR_EACH_PTR (wait, rank->process->waits)
            if (wait->kind == sync_point->kind && equal(wait->text, sync_point->wait->text))
                return true;
    return false;
}

static void expand_workers(struct builder *builder, uint32_t from, const struct sync_point *sync_point) {
    FOR_EACH (rank, sync_point->world->ranks)
        if (!waits_in(rank, sync_point) && (!rank->process || rank->process->store_opened_ns == NEVER))
            add_missing(builder, from, rank, NULL, false);
}

/* Rank 0 hosts the store, unless torchrun does. */
static void expand_store(struct builder *builder, uint32_t from, const struct sync_point *sync_point) {
    const struct process *waiter = sync_point->wait->process;
    struct rank *host = sync_point->world->ranks[0];
    if (host->number == 0 && host->process != waiter &&
        !(host->process && process_fact(host->process, KIND_LISTEN)) && !process_uses_launchers_store(waiter))
        add_missing(builder, from, host, NULL, false);
}

/* Nothing says who is to set a key or to come to another library's call, so it may be any rank that does not
 * wait for the same. */
static void add_missing_any_of(struct builder *builder, uint32_t from, const struct sync_point *sync_point,
                               struct rank **ranks) {
    FOR_EACH (rank, ranks)
        if (!waits_in(rank, sync_point))
            add_missing(builder, from, rank, NULL, true);
}

/* With a key for each rank, that would make the square of their number in edges. So a world's later keys lead
 * to its first ones, and directly only to the ranks that none of those leads to. */
static void expand_key(struct builder *builder, uint32_t from, const struct sync_point *sync_point) {
    struct first_keys *firsts = table_pointer(&builder->first_keys, (uintptr_t)sync_point->world);
    if (!firsts) {
        firsts = allocate(1, sizeof *firsts);
        table_point(&builder->first_keys, (uintptr_t)sync_point->world, firsts);
    }
    if (arrlen(firsts->vertices) == KEYS_IN_FULL) {
        FOR_EACH (first, firsts->vertices)
            add_edge(builder, from, first, true,
                     builder->vertices[first].sync_point->wait->process->ranks[0]);
        add_missing_any_of(builder, from, sync_point, firsts->unreached);
        return;
    }
    struct rank **unreached = NULL,
                **before = firsts->vertices ? firsts->unreached : sync_point->world->ranks;
    FOR_EACH (rank, before)
        if (waits_in(rank, sync_point))
            arrput(unreached, rank);
    arrfree(firsts->unreached);
    firsts->unreached = unreached;
    arrput(firsts->vertices, from);
    add_missing_any_of(builder, from, sync_point, sync_point->world->ranks);
}

void sync_point_expand(struct builder *builder, uint32_t from) {
    struct sync_point *sync_point = builder->vertices[from].sync_point;
    switch (sync_point->kind) {
    case WAIT_WORK:
        expand_op(builder, from, sync_point);
        break;
    case WAIT_CREATE:
        expand_creation(builder, from, sync_point);
        break;
    case WAIT_CALL:
    case WAIT_TEARDOWN:
        expand_call(builder, from, sync_point);
        break;
    case WAIT_CAPTURE:
        expand_capture(builder, from, sync_point);
        break;
    case WAIT_GROUP_ID:
        expand_group_id(builder, from, sync_point);
        break;
    case WAIT_KEY:
        expand_key(builder, from, sync_point);
        break;
    case WAIT_FOREIGN:
        add_missing_any_of(builder, from, sync_point, sync_point->world->ranks);
        break;
    case WAIT_WORKERS:
        expand_workers(builder, from, sync_point);
        break;
    case WAIT_STORE:
        expand_store(builder, from, sync_point);
        break;
    case WAIT_UNSEEN: /* it has no sync point */
        break;
    }
}
