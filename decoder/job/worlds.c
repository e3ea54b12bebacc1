/* Tells ranks from launchers and helpers, and sorts the ranks into worlds. */
#include "common/hash.h"
#include "decoder/job/launchers.h"
#include "decoder/replay/process_groups.h"

/* How sure we are that a process is a rank. Launchers and forked workers inherit RANK. */
enum standing { NOT_A_RANK, CLAIMS_RANK, OPENS_STORE, COMMUNICATES };

struct gathering {
    struct world *world;
    struct {
        int key;
        bool value;
    } * claims;
};

static enum standing own_standing(const struct process *process) {
    FOR_EACH_FACT (fact, process, KIND_ATTACHED)
        return FACT(attached, fact)->is_rank ? COMMUNICATES : NOT_A_RANK;
    if (arrlen(process->members) || arrlen(process->group_backends))
        return COMMUNICATES;
    if (process->successor || process_is_run(process) || process_claim(process).rank == UNKNOWN)
        return NOT_A_RANK;
    return process_fact(process, KIND_STORE_OPEN) || process_hosts_store(process) ? OPENS_STORE : CLAIMS_RANK;
}

static bool leads_ranks(const struct process *process, enum standing at_least) {
    FOR_EACH (child, process->children)
        if (own_standing(child) >= at_least || leads_ranks(child, at_least))
            return true;
    return false;
}

static bool does_more_than_watch(const struct process *process) {
    return process->used_gpu || process->has_python || process_fact(process, KIND_CONNECTED);
}

static enum standing standing_of(const struct process *process) {
    enum standing standing = own_standing(process);
    if (standing == COMMUNICATES || standing == NOT_A_RANK)
        return standing;
    if (leads_ranks(process, OPENS_STORE) ||
        (!does_more_than_watch(process) && leads_ranks(process, CLAIMS_RANK)))
        return NOT_A_RANK;
    for (const struct process *above = process->parent; above; above = above->parent)
        if (own_standing(above) == COMMUNICATES && process_claim(above).rank == process_claim(process).rank)
            return NOT_A_RANK;
    return standing;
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
    const char *host = process_variable(process, torchrun->store_host)
                           ?: store ? record_text(&store->record, 0)
                                    : "";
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

/* All that communicators connect to `first`. */
static struct world *flood(struct process *first) {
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

/* Whether the part brings only ranks that the gathering lacks. */
static bool complements(struct gathering *gathering, const struct world *part) {
    FOR_EACH (process, part->processes)
        if (claimed_rank(process) == UNKNOWN || hmgeti(gathering->claims, claimed_rank(process)) >= 0)
            return false;
    return hmlen(gathering->claims);
}

static void absorb(struct gathering *gathering, struct world *part) {
    FOR_EACH (process, part->processes) {
        if (claimed_rank(process) != UNKNOWN)
            hmput(gathering->claims, claimed_rank(process), true);
        if (gathering->world != part)
            add_process(gathering->world, process);
    }
    if (gathering->world != part)
        FOR_EACH (comm, part->comms)
            arrput(gathering->world->comms, comm);
}

static int claimed_size(const struct process *process) {
    return process_first_claim(process).size;
}

/* A rank may die before a slow peer has begun its trace. Then only a shared parent joins them. */
static bool same_attempt(const struct world *earlier, const struct world *later) {
    const struct process *a = earlier->processes[0], *b = later->processes[0];
    bool siblings = a->identity.parent_pid == b->identity.parent_pid && a->clock == b->clock;
    const struct process *parent_a = a->parent, *parent_b = b->parent;
    bool parents_overlap = parent_a && parent_b && parent_a->clock == parent_b->clock &&
                           parent_b->started_ns <= parent_a->last_seen_ns;
    if (differ_in_attempt(a, b))
        return false;
    return overlaps(earlier, later) ||
           ((siblings || parents_overlap) && later->started_ns - earlier->ended_ns < LAUNCH_SPREAD);
}

static bool is_whole(const struct gathering *gathering) {
    return hmlen(gathering->claims) >= claimed_size(gathering->world->processes[0]);
}

/* Without a history, a rank's number may be unknown. Then only its launcher joins it to the others. */
static bool is_unnumbered_sibling(const struct world *world, const struct process *process) {
    const struct process *first = world->processes[0];
    return !((process->shows | first->shows) & SHOWS_HISTORY) &&
           (claimed_rank(process) == UNKNOWN || claimed_rank(first) == UNKNOWN) &&
           same_host(process, first) && process->identity.parent_pid == first->identity.parent_pid;
}

/* Parts with the same rendezvous are one world until a rank is claimed again. */
static struct gathering **gather_by_rendezvous(struct model *model) {
    struct gathering **all = NULL;
    struct {
        uint64_t key;
        struct gathering *value;
    } *current = NULL;
    FOR_EACH (process, model->processes) {
        if (process->world || standing_of(process) < OPENS_STORE)
            continue;
        struct world *part = flood(process);
        uint64_t key = rendezvous_key(process);
        struct gathering *gathering = hmget(current, key);
        bool fits = gathering && complements(gathering, part) && same_attempt(gathering->world, part) &&
                    !(is_whole(gathering) && claimed_size(process) <= hmlen(gathering->claims));
        if (!fits && !(gathering && is_unnumbered_sibling(gathering->world, process))) {
            gathering = NEW(struct gathering, part);
            arrput(all, gathering);
            hmput(current, key, gathering);
        }
        absorb(gathering, part);
    }
    hmfree(current);
    return all;
}

/* The world that lacks this part's ranks, if it is the only one of that launch and time. */
static struct gathering *home_for(struct gathering **all, const struct world *part) {
    struct gathering *found = NULL;
    const struct process *process = part->processes[0];
    FOR_EACH (gathering, all) {
        const struct world *world = gathering->world;
        if (!world || world == part || is_whole(gathering) ||
            launch_key(world->processes[0]) != launch_key(process) ||
            claimed_size(world->processes[0]) != claimed_size(process) || !complements(gathering, part) ||
            !(world->started_ns < part->started_ns ? same_attempt(world, part) : same_attempt(part, world)))
            continue;
        if (found && found->world->started_ns <= world->ended_ns &&
            world->started_ns <= found->world->ended_ns)
            return NULL;
        if (!found || overlaps(world, part))
            found = gathering;
    }
    return found;
}

static bool any_overlaps(struct gathering **all, const struct world *part) {
    FOR_EACH (gathering, all)
        if (gathering->world && overlaps(gathering->world, part))
            return true;
    return false;
}

/* A process that only has the variables fills a gap, or founds a world where no other is. */
static void adopt_claimants(struct model *model, struct gathering ***all) {
    FOR_EACH (process, model->processes) {
        if (process->world || standing_of(process) != CLAIMS_RANK)
            continue;
        struct world *part = flood(process);
        struct gathering *home = home_for(*all, part);
        if (!home && !any_overlaps(*all, part)) {
            home = NEW(struct gathering, part);
            arrput(*all, home);
        }
        if (home)
            absorb(home, part);
        else
            process->world = NULL, process->role = ROLE_CHILD;
    }
}

struct world **worlds_find(struct model *model) {
    struct gathering **all = gather_by_rendezvous(model);
    FOR_EACH (stray, all) { /* a rank that dialled the wrong address */
        struct gathering *home = is_whole(stray) ? NULL : home_for(all, stray->world);
        if (home && hmlen(home->claims) >= hmlen(stray->claims)) {
            absorb(home, stray->world);
            stray->world = NULL;
        }
    }
    adopt_claimants(model, &all);
    struct world **worlds = NULL;
    FOR_EACH (gathering, all)
        if (gathering->world) {
            gathering->world->id = format("%08x", (unsigned)gathering->world->processes[0]->identity.id);
            arrput(worlds, gathering->world);
        }
    FOR_EACH (process, model->processes)
        if (process->role != ROLE_RANK && (process_is_run(process) || leads_ranks(process, CLAIMS_RANK)))
            process->role = ROLE_LAUNCHER;
    return worlds;
}
