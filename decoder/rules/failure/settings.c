/* What the ranks' settings show by themselves, before anything has failed over them. */
#include "decoder/replay/process_groups.h"
#include "decoder/rules/failure/trouble.h"

static const struct code *code_named(const char *name) {
    REGISTERED (const struct code, code, codes)
        if (equal((*code)->name, name))
            return *code;
    return NULL;
}

/* A program that starts its own workers may pass them a size that is not WORLD_SIZE. */
static bool goes_by_variables(const struct world *world) {
    FOR_EACH (process, world->processes)
        if (process_first_claim(process).size != process_claim(process).size)
            return false;
    return true;
}

static int claimed_size(const struct process *process, bool by_variables) {
    const struct process_group_backend *group = first_default_group(process);
    if (group)
        return group->size;
    if (arrlen(process->members) && !process_uses_groups(process))
        return process->members[0]->size;
    return by_variables && process_fact(process, KIND_STORE_OPEN) ? process_claim(process).size : UNKNOWN;
}

struct party {
    int key; /* a size */
    struct rank **value;
};

static int compare_parties(const void *a, const void *b) {
    const struct party *first = a, *second = b;
    return COMPARE(arrlen(second->value), arrlen(first->value)) ?: COMPARE(first->key, second->key);
}

/* Without PyTorch, sizes can be compared only within the ranks' first communicator. */
static struct party *parties_of(const struct world *world) {
    struct party *by_size = NULL, *parties = NULL;
    const struct comm *comm = NULL;
    bool by_variables = goes_by_variables(world);
    FOR_EACH (rank, world->ranks) {
        const struct process *process = rank->process;
        int size = process ? claimed_size(process, by_variables) : UNKNOWN;
        if (size == UNKNOWN)
            continue;
        if (arrlen(process->members) && !process_uses_groups(process)) {
            comm = comm ?: process->members[0]->comm;
            if (process->members[0]->comm != comm)
                continue;
        }
        struct rank **ranks = hmget(by_size, size);
        arrput(ranks, rank);
        hmput(by_size, size, ranks);
    }
    FOR_EACH_ENTRY (party, by_size)
        arrput(parties, *party);
    hmfree(by_size);
    SORT(parties, compare_parties);
    return parties;
}

static bool all_exited_cleanly(const struct world *world) {
    FOR_EACH (process, world->processes)
        if (!process_exited_cleanly(process))
            return false;
    return true;
}

static void report_sizes(struct verdict *verdict, const struct world *world, const struct party *parties) {
    /* On a tie, the size that equals the number of ranks that came is the right one. */
    ptrdiff_t came = 0;
    FOR_EACH_PTR (party, parties)
        came += arrlen(party->value);
    const struct party *right = arrlen(parties[0].value) > arrlen(parties[1].value) ? parties : NULL;
    FOR_EACH_PTR (party, parties)
        if (party->key == came && (!right || arrlen(party->value) == arrlen(parties->value)))
            right = party;
    struct finding *finding = verdict_add(verdict, code_named("init-incomplete"), CERTAIN,
                                          "the ranks disagree on the size of the world");
    FOR_EACH_PTR (party, parties) {
        if (party - parties < 3)
            finding_say(finding, "%s %s it is %d", ranks_text(party->value),
                        for_ranks(party->value, "says", "say"), party->key);
        FOR_EACH (rank, party == right ? NULL : party->value)
            arrput(finding->suspects, rank);
    }
    if (right)
        finding->summary =
            format("%s %s with the others on the size of the world", ranks_text(finding->suspects),
                   for_ranks(finding->suspects, "disagrees", "disagree"));
    finding->is_failure = true;
    finding->cause = "The ranks were started with different values of WORLD_SIZE, or of the nodes or the "
                     "processes per node.";
    finding_advise(finding,
                   "give every rank the same WORLD_SIZE; with torchrun, the same --nnodes on every host");
    FOR_EACH_PTR (root, verdict->graph.roots)
        if (root->longest->process->world == world)
            finding_explains(finding, root);
}

static void check_sizes(struct verdict *verdict) {
    FOR_EACH (world, verdict->run->worlds) {
        struct party *parties = parties_of(world);
        if (arrlen(parties) > 1 && !all_exited_cleanly(world))
            report_sizes(verdict, world, parties);
        FOR_EACH_PTR (party, parties)
            arrfree(party->value);
        arrfree(parties);
    }
}

static bool fell_back_to_loopback(const struct process *process, const struct fact *lookup) {
    if (!lookup || !FACT(socket, lookup)->error || process_variable(process, "GLOO_SOCKET_IFNAME"))
        return false;
    FOR_EACH (member, process->members)
        if (member->origin == ORIGIN_GLOO && member->ready_ns != NEVER)
            return true;
    return false;
}

static void check_own_name(struct verdict *verdict) {
    if (verdict_has_error(verdict))
        return;
    FOR_EACH (process, verdict->run->processes) {
        const struct fact *lookup = own_name_lookup(process);
        if (!fell_back_to_loopback(process, lookup))
            continue;
        struct finding *finding =
            verdict_add(verdict, &code_name_resolution, CERTAIN,
                        format("the host's own name, '%s', does not resolve, so Gloo uses loopback",
                               record_text(&lookup->record, 0)));
        finding->severity = SEVERITY_NOTE;
        finding->cause = "That is harmless while all ranks are on one host, and fails on two.";
        return;
    }
}

static const struct rule sizes = {ORDER_DUPLICATE_GPU + 1, check_sizes};
static const struct rule own_name = {ORDER_LEFTOVERS + 1, check_own_name};
REGISTER(rules, sizes);
REGISTER(rules, own_name);
