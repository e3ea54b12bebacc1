#include "decoder/rules/startup/group_names.h"

#include "decoder/replay/process_groups.h"

enum { MOST_GROUPS_TRIED = 8, MOST_SHOWN = 3, LONGEST_NAME = 12 };

void advise_making_all(struct description *out, const char *maker) {
    add_advice(out, "call %s on every rank for every group, in one order, even on ranks that are not in it",
               maker);
}

static struct rank **ranks_of(struct group_end **ends) {
    struct rank **ranks = NULL;
    FOR_EACH (end, ends)
        arrput(ranks, end->rank);
    return ranks_without_repeats(ranks);
}

static char *name_of(const struct named_group *group) {
    return clipped(group->name, LONGEST_NAME);
}

/* Of the calls that came before it; UNKNOWN if that is hashed with the members. */
static int64_t count_in(const char *name) {
    char *rest;
    int64_t count = strtol(name, &rest, 10);
    return *name && !*rest && strlen(name) < LONGEST_NAME ? count : UNKNOWN;
}

static void propose_for(struct candidate **found, const struct analysis *analysis, const struct wait *stuck,
                        struct candidate candidate) {
    candidate.code = CODE_INIT_INCOMPLETE;
    candidate.onset_ns = shared_time(stuck->process, stuck->since_ns);
    candidate.explains = blockers_in_world(analysis, stuck->process->world);
    propose(found, candidate);
}

/* ---- Members that differ in the name ---- */

struct disagreement {
    struct group_end **sides[2]; /* the ends of the group that is stuck, and those that are missing from it */
    const struct group_end *extra; /* a group that only some ranks made, under the lower name; or NULL */
};

static void describe_disagreement(const struct finding *finding, struct description *out) {
    const struct disagreement *disagreement = finding->lead->details;
    const struct group_end *first = disagreement->sides[0][0], *second = disagreement->sides[1][0],
                           *extra = disagreement->extra;
    const char *maker = group_maker(first->stack);
    out->summary = format(
        "%s on the name of the group from %s%s",
        arrlen(finding->suspects) == arrlen(disagreement->sides[0]) + arrlen(disagreement->sides[1])
            ? format("%s disagree", ranks_text(finding->suspects))
            : format("%s with the other members", ranks_verb(finding->suspects, "disagrees", "disagree")),
        maker, at_place(first->stack));
    for (size_t i = 0; i < COUNT(disagreement->sides); i++) {
        const struct group_end *end = disagreement->sides[i][0];
        struct rank **ranks = NULL;
        FOR_EACH (other, disagreement->sides[i])
            if (other->group == end->group)
                arrput(ranks, other->rank);
        add_evidence(out, "%s that group of %d '%s'%s", ranks_verb(ranks, "calls", "call"), end->group->size,
                     name_of(end->group), at_place(end->stack));
    }
    if (extra)
        add_evidence(out, "on %s, '%s' is another group, of %d, from %s%s", rank_text(extra->rank),
                     name_of(extra->group), extra->group->size, group_maker(extra->stack),
                     at_place(extra->stack));
    out->cause = format(
        "These ranks have made different numbers of groups: one side skipped a call of %s, or made an extra "
        "one. "
        "A group's name comes from that count, so they look for each other under different store keys.",
        maker);
    advise_making_all(out, maker);
    add_details(out, "group-names-differ", "{s[oo] so}", "names", json_text(first->group->name),
                json_text(second->group->name), "site", json_text(stack_place(first->stack)));
}

/* Whether the end may be what the group lacks. Only a group of all ranks is known by its size alone. */
static bool completes(const struct named_group *group, const struct group_end *end) {
    const struct group_end *own = group->ends[0];
    return (group->size == end->rank->world->size || end->stack->user_hash == own->stack->user_hash) &&
           group_has_room(group, end->rank, end->backend->rank);
}

static bool shares_a_rank(const struct table *ranks, const struct named_group *group) {
    FOR_EACH (end, group->ends)
        if (table_number(ranks, end->rank->index))
            return true;
    return false;
}

/* The ends under other names that fit the group's empty places: one for each place and rank. */
static struct group_end **counterparts_of(const struct named_group *group, struct named_group **groups) {
    struct group_end **found = NULL;
    struct table ranks = {0}, taken_ranks = {0}, taken_places = {0};
    FOR_EACH (end, group->ends)
        table_set(&ranks, end->rank->index, true);
    for (ptrdiff_t i = arrlen(groups); i--;) {
        const struct named_group *other = groups[i];
        bool is_sound = other->places == other->size && !group_is_crowded(other);
        if (is_sound || other->size != group->size ||
            other->ends[0]->backend->library != group->ends[0]->backend->library ||
            (!group_is_crowded(other) && shares_a_rank(&ranks, other)))
            continue;
        FOR_EACH (end, other->ends) {
            if (!completes(group, end) || table_number(&taken_ranks, end->rank->index) ||
                table_number(&taken_places, end->backend->rank))
                continue;
            table_set(&taken_ranks, end->rank->index, true);
            table_set(&taken_places, end->backend->rank, true);
            arrput(found, end);
        }
    }
    table_free(&ranks);
    table_free(&taken_ranks);
    table_free(&taken_places);
    return found;
}

/* Whether a rank that is merely late would explain the group's empty places as well. */
static bool may_await_late_rank(const struct analysis *analysis, const struct named_group *group,
                                struct group_end **except) {
    const struct world *world = group->ends[0]->rank->world;
    struct table excepted = {0};
    bool has_late_rank = false, has_other_filler = false;
    FOR_EACH (end, except)
        table_set(&excepted, end->rank->index, true);
    for (int number = 0; number < world->size; number++) {
        const struct rank *rank = world->ranks[number];
        has_late_rank |= rank_may_yet_come(analysis, rank);
        has_other_filler |= !table_number(&excepted, rank->index) && group_has_room(group, rank, UNKNOWN);
    }
    table_free(&excepted);
    return has_late_rank && has_other_filler; /* which may be waiting for the late one */
}

static const struct group_end *find_extra(struct group_end **ahead, const struct named_group *behind) {
    FOR_EACH (namesake, behind->namesakes)
        FOR_EACH (end, namesake->ends)
            if (end->rank == ahead[0]->rank)
                return end;
    return NULL;
}

/* In a crowded group: one of the ends that were made at another line than this one, or NULL. */
static const struct group_end *find_rightful(const struct group_end *intruder) {
    FOR_EACH (end, intruder->group->ends)
        if (end->stack->user_hash != intruder->stack->user_hash &&
            end->backend->rank == intruder->backend->rank)
            return end;
    return NULL;
}

static bool propose_disagreement(const struct analysis *analysis, const struct named_group *group,
                                 struct named_group **groups, struct candidate **found) {
    struct group_end **missing = counterparts_of(group, groups);
    if (!missing)
        return false;
    const struct named_group *other = missing[0]->group;
    bool is_whole_world = group->size == missing[0]->rank->world->size;
    if (!is_whole_world &&
        (group->places + arrlen(missing) < group->size || may_await_late_rank(analysis, group, missing) ||
         (!group_is_crowded(other) && may_await_late_rank(analysis, other, group->ends))))
        return false;
    struct disagreement *disagreement = NEW(struct disagreement, .sides = {group->ends, missing});
    disagreement->extra = count_in(group->name) > count_in(other->name) ? find_extra(group->ends, other)
                                                                        : find_extra(missing, group);
    const struct group_end *rightful = disagreement->extra ? NULL : find_rightful(missing[0]);
    disagreement->extra = disagreement->extra ?: rightful;
    /* The smaller side, or both. Whoever holds the other name by right counts as the stuck side does. */
    ptrdiff_t stuck_side = arrlen(group->ends) + (rightful != NULL);
    struct rank **suspects = NULL;
    FOR_EACH (end, stuck_side <= arrlen(missing) ? group->ends : NULL)
        arrput(suspects, end->rank);
    FOR_EACH (end, arrlen(missing) <= stuck_side ? missing : NULL)
        arrput(suspects, end->rank);
    propose_for(found, analysis, group->stuck,
                (struct candidate){.suspects = ranks_without_repeats(suspects),
                                   .doubts = DOUBT_INFERRED,
                                   .details = disagreement,
                                   .describe = describe_disagreement});
    return true;
}

/* ---- Groups that share a name ---- */

static void describe_clash(const struct finding *finding, struct description *out) {
    const struct named_group *group = finding->lead->details;
    const struct stack *stack = group->ends[0]->stack;
    const char *maker = group_maker(stack);
    int shown = 0;
    out->summary = format("%s made different groups with the same name, '%s', by %s%s",
                          ranks_text(finding->suspects), name_of(group), maker, at_place(stack));
    FOR_EACH (namesake, arrlen(group->namesakes) > 1 ? group->namesakes : NULL)
        if (shown++ < MOST_SHOWN)
            add_evidence(out, "on %s it is a group of %d%s", ranks_text(ranks_of(namesake->ends)),
                         namesake->size, at_place(namesake->ends[0]->stack));
    for (ptrdiff_t i = 0, next; i < arrlen(group->ends) && shown < MOST_SHOWN; i = next) {
        struct group_end **rivals = NULL;
        for (next = i;
             next < arrlen(group->ends) && group->ends[next]->backend->rank == group->ends[i]->backend->rank;
             next++)
            arrput(rivals, group->ends[next]);
        if (arrlen(rivals) > 1 && shown++ < MOST_SHOWN)
            add_evidence(out, "%s are each member %d of a group of %d with that name",
                         ranks_text(ranks_of(rivals)), group->ends[i]->backend->rank, group->size);
    }
    out->cause = format("Ranks called %s only for the groups that they are members of. A group's name comes "
                        "from the count of those calls, "
                        "so groups with different members share store keys, and took each other's %s.",
                        maker, group->ends[0]->backend->library == LIBRARY_NCCL ? "ids" : "addresses");
    advise_making_all(out, maker);
    add_advice(out, "or, if only members can call it: new_group(ranks, use_local_synchronization=True)");
    add_details(out, "group-name-shared", "{so so}", "name", json_text(group->name), "site",
                json_text(stack_place(stack)));
}

/* A shared name may do no harm, so it is the cause only if no member is simply late. */
static bool propose_clash(const struct analysis *analysis, const struct named_group *group,
                          struct candidate **found) {
    if (!group_is_crowded(group) && arrlen(group->namesakes) == 1)
        return false;
    struct rank **suspects = NULL;
    bool lacks_members = false;
    FOR_EACH (namesake, group->namesakes) {
        lacks_members |=
            namesake->places < namesake->size || arrlen(namesake->ends) % max64(namesake->size, 1);
        FOR_EACH (end, namesake->ends) {
            if (!end->is_connected && rank_may_yet_come(analysis, end->rank))
                return false;
            arrput(suspects, end->rank);
        }
    }
    FOR_EACH (rank, lacks_members ? suspects[0]->world->ranks : NULL)
        if (rank_may_yet_come(analysis, rank))
            return false;
    propose_for(found, analysis, group->stuck,
                (struct candidate){.suspects = ranks_without_repeats(suspects),
                                   .doubts = DOUBT_INFERRED,
                                   .details = group,
                                   .describe = describe_clash});
    return true;
}

bool propose_misnamed_group(const struct analysis *analysis, struct named_group **groups,
                            struct candidate **found) {
    int tried = 0;
    FOR_EACH (group, groups)
        if (group->stuck && group->places < group->size && !group_is_crowded(group) &&
            tried++ < MOST_GROUPS_TRIED && propose_disagreement(analysis, group, groups, found))
            return true;
    tried = 0;
    FOR_EACH (group, groups)
        if (group->stuck && (group_is_crowded(group) || arrlen(group->namesakes) > 1) &&
            tried++ < MOST_GROUPS_TRIED && propose_clash(analysis, group, found))
            return true;
    return false;
}
