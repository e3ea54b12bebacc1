#include "decoder/job/ranks.h"

#include "common/hash.h"
#include "decoder/replay/process_groups.h"

/* A damaged trace can claim any size, and each rank costs memory. Past these limits a world's size counts as
 * unknown. */
enum { MOST_UNSEEN_IN_MODEL = 1 << 20, ALWAYS_ALLOWED_UNSEEN = 1024 };

/* The first of the largest communicators, unless it is plainly only a part of the world. */
static const struct comm *world_comm(const struct world *world) {
    const struct comm *largest = NULL;
    FOR_EACH (comm, world->comms)
        if (comm->joinable && (!largest || comm->size > largest->size))
            largest = comm;
    if (!largest)
        return NULL;
    FOR_EACH (process, world->processes) {
        if (process_uses_groups(process))
            return NULL;
        bool is_in = !arrlen(process->members);
        FOR_EACH (member, process->members)
            is_in |= member->comm == largest;
        if ((!is_in && arrlen(largest->members) >= largest->size) ||
            process_claim(process).size > largest->size)
            return NULL;
    }
    return largest;
}

static struct rank *place(struct world *world, struct process *process, int number) {
    struct rank *rank = world_rank(world, number);
    if (!rank || rank->process) { /* it is unknown, or two processes claim it */
        rank = NEW(struct rank, .number = rank || number >= world->size ? number : UNKNOWN, .world = world);
        arrput(world->ranks, rank);
    }
    rank->process = process;
    arrput(process->ranks, rank);
    return rank;
}

static void add_member(struct member *member, struct rank *rank) {
    member->rank = rank;
    arrput(rank->members, member);
}

/* Workers that a script starts by itself all inherit the script's own rank and size. */
static bool variables_fit(const struct world *world) {
    struct table claimed = {0};
    bool fits = true;
    FOR_EACH (process, world->processes) {
        if (last_default_group(process) || !process_uses_groups(process))
            continue;
        struct claim claim = process_claim(process);
        fits &= !table_number(&claimed, claim.rank);
        table_set(&claimed, claim.rank, true);
        FOR_EACH (member, process->members)
            fits &= claim.size == UNKNOWN || member->size <= claim.size;
    }
    table_free(&claimed);
    return fits;
}

static struct claim best_claim(const struct process *process, bool by_variables) {
    const struct process_group_backend *group_backend = last_default_group(process);
    if (group_backend)
        return (struct claim){group_backend->rank, group_backend->size};
    return by_variables ? process_claim(process) : (struct claim){UNKNOWN, UNKNOWN};
}

/* In a process with several ranks, a member belongs to the rank of its parent, or to the one on its GPU. */
static struct rank *rank_beside(const struct process *process, const struct member *member) {
    if (member->parent && member->parent->rank)
        return member->parent->rank;
    FOR_EACH (rank, process->ranks)
        if (arrlen(process->ranks) == 1 ||
            (arrlen(rank->members) && rank->members[0]->device == member->device))
            return rank;
    return NULL;
}

static void place_process(struct world *world, struct process *process, const struct comm *whole,
                          bool by_variables) {
    FOR_EACH (member, process->members)
        if (member->comm == whole && member->index != UNKNOWN)
            add_member(member, place(world, process, member->index));
    if (!arrlen(process->ranks))
        place(world, process, best_claim(process, by_variables).rank);
    FOR_EACH (member, process->members)
        if (!member->rank)
            add_member(member, rank_beside(process, member) ?: place(world, process, UNKNOWN));
}

static void join_groups(struct world *world) {
    struct table groups = {0};
    FOR_EACH (process, world->processes)
        FOR_EACH (group_backend, process->group_backends) {
            const char *name =
                backend_is_default(group_backend) ? group_backend->purpose : group_backend->name;
            if (!name)
                continue;
            uint64_t key = hash_text(group_backend->size, name);
            struct group *group = table_pointer(&groups, key)
                                      ?: NEW(struct group, .name = name, .purpose = group_backend->purpose,
                                             .size = group_backend->size);
            table_point(&groups, key, group);
            bool disputed = hmgeti(group->ranks, group_backend->rank) >= 0 &&
                            hmget(group->ranks, group_backend->rank) != process->ranks[0];
            hmput(group->ranks, group_backend->rank, disputed ? NULL : process->ranks[0]);
            group_backend->group = group;
        }
    table_free(&groups);
}

void ranks_assign(struct model *model, struct world *world) {
    const struct comm *whole = world_comm(world);
    bool by_variables = variables_fit(world), sized_by_variables = by_variables;
    FOR_EACH (process, world->processes)
        sized_by_variables &= !last_default_group(process);
    world->size = whole ? whole->size : UNKNOWN;
    if (!whole)
        FOR_EACH (process, world->processes)
            world->size = (int)max64(world->size, best_claim(process, sized_by_variables).size);
    int64_t unseen = max64(world->size - arrlen(world->processes), 0);
    if (unseen > max64(MOST_UNSEEN_IN_MODEL - model->unseen_ranks, ALWAYS_ALLOWED_UNSEEN))
        world->size = UNKNOWN;
    else
        model->unseen_ranks += unseen;
    for (int number = 0; number < world->size; number++)
        arrput(world->ranks, NEW(struct rank, .number = number, .world = world));
    FOR_EACH (process, world->processes) /* those that communicated have the first choice */
        if (process_communicates(process))
            place_process(world, process, whole, by_variables);
    FOR_EACH (process, world->processes)
        if (!process_communicates(process))
            place_process(world, process, whole, by_variables);
    join_groups(world);
}

int64_t rank_operations(const struct rank *rank) {
    uint64_t count = 0;
    FOR_EACH (member, rank->members) {
        count += member->collectives.last_seq;
        FOR_EACH_ENTRY (pair, member->pairs)
            count += pair->value->last_seq;
    }
    return (int64_t)(count & INT64_MAX);
}
