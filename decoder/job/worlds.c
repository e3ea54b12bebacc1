/* Tells ranks from launchers and helpers, and sorts the ranks into worlds. */
#include "decoder/job/link.h"

#include "common/hash.h"
#include "decoder/job/launchers.h"
#include "decoder/replay/process_groups.h"

/* How sure we are that a process is a rank. Launchers and forked workers inherit RANK. */
enum rank_evidence { NOT_A_RANK, CLAIMS_RANK, OPENS_STORE, COMMUNICATES };

struct world_builder {
    struct world *world; /* NULL once another has absorbed it */
    struct table claims; /* the ranks that its processes claim */
};

static enum rank_evidence own_rank_evidence(const struct process *process) {
    const struct fact *attached = process_fact(process, KIND_ATTACHED);
    if (attached)
        return FACT(attached, attached)->is_rank ? COMMUNICATES : NOT_A_RANK;
    if (process_communicates(process))
        return COMMUNICATES;
    if (process->successor || process_is_run(process) || process_claim(process).rank == UNKNOWN)
        return NOT_A_RANK;
    return process_fact(process, KIND_STORE_OPEN) || process_hosts_store(process) ? OPENS_STORE : CLAIMS_RANK;
}

static bool leads_ranks(const struct process *process, enum rank_evidence at_least) {
    FOR_EACH (child, process->children)
        if (own_rank_evidence(child) >= at_least || leads_ranks(child, at_least))
            return true;
    return false;
}

static bool does_own_work(const struct process *process) {
    return process->used_gpu || process->has_python || process_fact(process, KIND_CONNECTED);
}

static enum rank_evidence rank_evidence_of(const struct process *process) {
    enum rank_evidence evidence = own_rank_evidence(process);
    if (evidence == COMMUNICATES || evidence == NOT_A_RANK)
        return evidence;
    if (leads_ranks(process, OPENS_STORE) || (!does_own_work(process) && leads_ranks(process, CLAIMS_RANK)))
        return NOT_A_RANK;
    for (const struct process *above = process->parent; above; above = above->parent)
        if (own_rank_evidence(above) == COMMUNICATES &&
            process_claim(above).rank == process_claim(process).rank)
            return NOT_A_RANK;
    return evidence;
}

static int claimed_rank(const struct process *process) {
    return process_first_claim(process).rank;
}

static bool is_loopback(const char *host) {
    return starts_with(host, "127.") || equal(host, "localhost") || equal(host, "::1");
}

static uint64_t rendezvous_key(const struct process *process) {
    const struct launcher_variables *torchrun = &launcher_variables[LAUNCHER_TORCHRUN];
    const struct fact *store = process_fact(process, KIND_STORE_OPEN);
    const char *dialled = store ? fact_text(store, 0) : "";
    const char *host = process_variable(process, torchrun->store_host) ?: dialled;
    uint64_t key =
        hash_text(hash_text(launch_key(process), host), process_variable(process, torchrun->step) ?: "");
    return is_loopback(host) ? hash_text(key, process->identity.boot_id) : key;
}

static void add_process(struct world *world, struct process *process) {
    process->world = world;
    process->role = ROLE_RANK;
    arrput(world->processes, process);
    world->started_ns = min64(world->started_ns, shared_time(process, process->started_ns));
    world->ended_ns = max64(world->ended_ns, shared_time(process, process->last_seen_ns));
}

/* The processes that share a communicator with `first`, directly or through others: a part of a world. */
static struct world *connected_component(struct process *first) {
    struct world *world = NEW(struct world, .started_ns = 2 * NEVER, .ended_ns = -2 * NEVER);
    add_process(world, first);
    for (ptrdiff_t i = 0; i < arrlen(world->processes); i++)
        FOR_EACH (member, world->processes[i]->members) {
            if (!member->comm || member->comm->world)
                continue;
            member->comm->world = world;
            arrput(world->comms, member->comm);
            FOR_EACH (peer, member->comm->members)
                if (!peer->process->world)
                    add_process(world, peer->process);
        }
    return world;
}

static bool overlaps(const struct world *earlier, const struct world *later) {
    int64_t slack = earlier->processes[0]->clock == later->processes[0]->clock ? 0 : WALL_CLOCK_SLACK;
    return later->started_ns <= earlier->ended_ns + slack && earlier->started_ns <= later->ended_ns + slack;
}

/* Whether the part brings only ranks that the world lacks. */
static bool complements(struct world_builder *builder, const struct world *part) {
    FOR_EACH (process, part->processes)
        if (claimed_rank(process) == UNKNOWN || table_number(&builder->claims, claimed_rank(process)))
            return false;
    return builder->claims.count;
}

static void absorb(struct world_builder *builder, struct world *part) {
    FOR_EACH (process, part->processes)
        if (claimed_rank(process) != UNKNOWN)
            table_set(&builder->claims, claimed_rank(process), true);
    if (builder->world == part)
        return;
    FOR_EACH (process, part->processes)
        add_process(builder->world, process);
    FOR_EACH (comm, part->comms)
        arrput(builder->world->comms, comm);
}

static int claimed_size(const struct process *process) {
    return process_first_claim(process).size;
}

/* A rank may die before a slow peer has begun its trace. Then only a shared parent joins them. */
static bool same_attempt(const struct world *earlier, const struct world *later) {
    const struct process *a = earlier->processes[0], *b = later->processes[0];
    bool siblings = a->identity.parent_pid == b->identity.parent_pid && a->clock == b->clock;
    bool parents_overlap = a->parent && b->parent && a->parent->clock == b->parent->clock &&
                           b->parent->started_ns <= a->parent->last_seen_ns;
    if (differ_in_attempt(a, b))
        return false;
    return overlaps(earlier, later) ||
           ((siblings || parents_overlap) && later->started_ns - earlier->ended_ns < LAUNCH_SPREAD);
}

static bool is_whole(const struct world_builder *builder) {
    return (int)builder->claims.count >= claimed_size(builder->world->processes[0]);
}

/* Without a history, a rank's number may be unknown. Then only its launcher joins it to the others. */
static bool is_unnumbered_sibling(const struct world *world, const struct process *process) {
    const struct process *first = world->processes[0];
    return !((process->shows | first->shows) & SHOWS_HISTORY) &&
           (claimed_rank(process) == UNKNOWN || claimed_rank(first) == UNKNOWN) &&
           same_host(process, first) && process->identity.parent_pid == first->identity.parent_pid;
}

/* Parts with the same rendezvous are one world until a rank is claimed again. */
static struct world_builder **join_by_rendezvous(struct model *model) {
    struct world_builder **all = NULL;
    struct table current = {0}; /* by rendezvous */
    FOR_EACH (process, model->processes) {
        if (process->world || rank_evidence_of(process) < OPENS_STORE)
            continue;
        struct world *part = connected_component(process);
        uint64_t key = rendezvous_key(process);
        struct world_builder *builder = table_pointer(&current, key);
        bool fits = builder && complements(builder, part) && same_attempt(builder->world, part) &&
                    !(is_whole(builder) && claimed_size(process) <= (int)builder->claims.count);
        if (!fits && !(builder && is_unnumbered_sibling(builder->world, process))) {
            builder = NEW(struct world_builder, .world = part);
            arrput(all, builder);
            table_point(&current, key, builder);
        }
        absorb(builder, part);
    }
    table_free(&current);
    return all;
}

/* The world that lacks this part's ranks, if it is the only one of that launch and time. */
static struct world_builder *home_for(struct world_builder **all, const struct world *part) {
    struct world_builder *found = NULL;
    const struct process *process = part->processes[0];
    FOR_EACH (builder, all) {
        const struct world *world = builder->world;
        if (!world || world == part || is_whole(builder) ||
            launch_key(world->processes[0]) != launch_key(process) ||
            claimed_size(world->processes[0]) != claimed_size(process) || !complements(builder, part) ||
            !(world->started_ns < part->started_ns ? same_attempt(world, part) : same_attempt(part, world)))
            continue;
        if (found && found->world->started_ns <= world->ended_ns &&
            world->started_ns <= found->world->ended_ns)
            return NULL;
        if (!found || overlaps(world, part))
            found = builder;
    }
    return found;
}

static bool any_overlaps(struct world_builder **all, const struct world *part) {
    FOR_EACH (builder, all)
        if (builder->world && overlaps(builder->world, part))
            return true;
    return false;
}

/* A process that only has the variables fills a gap, or founds a world where no other is. */
static void adopt_claimants(struct model *model, struct world_builder ***all) {
    FOR_EACH (process, model->processes) {
        if (process->world || rank_evidence_of(process) != CLAIMS_RANK)
            continue;
        struct world *part = connected_component(process);
        struct world_builder *home = home_for(*all, part);
        if (!home && !any_overlaps(*all, part)) {
            home = NEW(struct world_builder, .world = part);
            arrput(*all, home);
        }
        if (home) {
            absorb(home, part);
        } else {
            process->world = NULL;
            process->role = ROLE_CHILD;
        }
    }
}

struct world **worlds_find(struct model *model) {
    struct world_builder **all = join_by_rendezvous(model);
    FOR_EACH (stray, all) { /* a rank that dialled the wrong address */
        struct world_builder *home = is_whole(stray) ? NULL : home_for(all, stray->world);
        if (home && (int)home->claims.count >= (int)stray->claims.count) {
            absorb(home, stray->world);
            stray->world = NULL;
        }
    }
    adopt_claimants(model, &all);
    struct world **worlds = NULL;
    FOR_EACH (builder, all)
        if (builder->world) {
            builder->world->id = format("%08x", (unsigned)builder->world->processes[0]->identity.id);
            arrput(worlds, builder->world);
        }
    FOR_EACH (process, model->processes)
        if (process->role != ROLE_RANK && (process_is_run(process) || leads_ranks(process, CLAIMS_RANK)))
            process->role = ROLE_LAUNCHER;
    return worlds;
}
