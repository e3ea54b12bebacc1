/* Says what each wait and host waits for, and builds the graph from the waits outward. */
#include "common/hash.h"
#include "decoder/rules/vertices.h"

/* ---- Hosts ---- */

static bool concerns(const struct wait *wait, const struct rank *rank) {
    if (arrlen(wait->process->ranks) == 1)
        return true;
    if (wait->member)
        return wait->member->rank == rank;
    const struct op **heads = find_heads(wait->process, wait->dep, wait_completion(wait));
    bool found = false;
    FOR_EACH (op, heads)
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
    return stack_find(process_stack(process, sample->thread.native_site), FRAME_C10D_NATIVE) ||
           (python && (frame_is(python->frames[0], FRAME_TORCH_DISTRIBUTED) ||
                       frame_is(python->frames[0], FRAME_AUTOGRAD)));
}

/* Whom another library waits for is unknown, so a host inside one is the end of a chain. */
static bool is_link(const struct wait *wait) {
    if (wait->is_background || wait->kind == WAIT_FOREIGN)
        return false;
    bool in_progress = wait->kind == WAIT_WORK && wait_completion(wait) < COMPLETION_MAY_FINISH;
    return in_progress && !wait->gave_up ? wait_ns(wait) >= wait->process->stall_ns / 2
                                         : wait_has_settled(wait);
}

static void expand_host(struct builder *builder, uint32_t from) {
    const struct vertex host = builder->vertices[from];
    const struct process *process = host.rank->process;
    if (!process || host.left || graph_outage(builder->graph, process))
        return;
    FOR_EACH_PTR (wait, process->waits)
        if (wait->thread == host.thread && is_link(wait))
            add_edge(builder, from, wait_vertex(builder, wait), wait->polled || wait->inferred, NULL);
    if (builder->vertices[from].edges)
        return;
    FOR_EACH_PTR (wait, process->waits)
        if (wait->thread != host.thread && is_link(wait) && may_hold(wait, &host))
            add_edge(builder, from, wait_vertex(builder, wait), true, NULL);
}

/* ---- Waits ---- */

static bool is_more_telling(struct waiting a, struct waiting b) {
    if (!b.wait || !a.sync_point != !b.sync_point)
        return a.sync_point || !b.wait;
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
    for (uint32_t dep = wait->dep; dep > first->dep; dep--)
        if (process->deps[dep].op && process->ops[process->deps[dep].op - 1].member == first->member)
            return &process->ops[process->deps[dep].op - 1];
    return NULL;
}

static void expand_work_wait(struct builder *builder, uint32_t from, const struct wait *wait) {
    enum completion completion = wait_completion(wait);
    const struct op **heads = find_heads(wait->process, wait->dep, completion);
    FOR_EACH (op, heads) {
        uint32_t to = op_vertex(builder, op, completion, wait);
        add_edge(builder, from, to, false, NULL);
        if (completion >= COMPLETION_MAY_FINISH || wait_has_settled(wait))
            offer(builder, op->member->rank,
                  (struct waiting){wait, builder->vertices[to].sync_point, op,
                                   completion > COMPLETION_PASSED && completion < COMPLETION_MAY_FINISH &&
                                           arrlen(heads) == 1
                                       ? last_covered(wait, op)
                                       : NULL});
    }
    arrfree(heads);
}

/* 0 if the wait needs no other rank. */
static uint64_t sync_point_key(const struct wait *wait, const struct comm **comm) {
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
        return hash_text(hash_mix(world, (uintptr_t)wait->group_backend->group), wait->text);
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
    uint64_t key = sync_point_key(wait, &comm);
    if (key) {
        uint32_t to = sync_point_vertex(
            builder, key,
            (struct sync_point){wait->kind, .wait = wait, .comm = comm, .world = wait->process->world});
        add_edge(builder, from, to, false, NULL);
        waiting.sync_point = builder->vertices[to].sync_point;
    }
    if (wait_has_settled(wait) && (wait->kind != WAIT_WORK || wait_is_overdue(wait)))
        offer(builder, wait->member ? wait->member->rank : wait->process->ranks[0], waiting);
}

void edges_add_all(struct builder *builder, const struct run *run) {
    FOR_EACH (world, run->worlds)
        FOR_EACH (process, world->processes)
            FOR_EACH_PTR (wait, process->waits)
                if (!wait->is_background)
                    wait_vertex(builder, wait);
    for (uint32_t vertex = 0; vertex < arrlenu(builder->vertices); vertex++) {
        enum vertex_kind kind = builder->vertices[vertex].kind;
        (kind == VERTEX_WAIT   ? expand_wait
         : kind == VERTEX_HOST ? expand_host
                               : expand_meeting)(builder, vertex);
    }
}
