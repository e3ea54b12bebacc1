/* A rank that is regularly late to a collective, through its own work. */
#include "decoder/rules/straggler.h"

#include "decoder/rules/words.h"

#include <inttypes.h>
#include <math.h>

enum { FEWEST_TIMES = 10, PEERS_COMPARED = 5, MOST_FINDINGS = 8 };
#define LEAST_SHARE_OF_CALLS 0.75
#define LEAST_SHARE_OF_TIME 0.01
#define FALSE_ALARMS 1e-3

static const struct code straggler = {
    "straggler", "A rank is regularly late, and the others wait for it",
    "At one call, this rank arrives 5 ms or more after the median member at least three times in four, and\n"
    "more often than chance explains. It spent that time on its own work, not in waiting for other ranks.\n"
    "The finding names the two lines between which it takes longer than its peers.\n\n"
    "Usual causes: a slow disk or data loader, longer inputs, logging or evaluation on one rank, or a\n"
    "process that takes its CPU. Ranks with different jobs, such as pipeline stages, may be late by design.\n"
    "Times are the host's: a slow GPU whose host issues its work on time is not seen."};
REGISTER(codes, straggler);

struct habit {
    const struct loss *loss;
    int64_t chances;
    const struct stack *from, *to; /* where the time goes; either may be NULL */
    int64_t interval_ns, usual_ns; /* the mean time from the one to the other, here and on its peers */
};

/* In an even job a rank is behind the median at most every other time. This is Chernoff's bound on the
 * chance that any of `tries` such ranks would be late so often. */
static bool is_regular(int64_t times, int64_t chances, size_t tries) {
    double share = (double)times / (double)max64(chances, times);
    double surprise = M_LN2 + share * log(share) + (share < 1 ? (1 - share) * log(1 - share) : 0);
    return share >= LEAST_SHARE_OF_CALLS && (double)chances * surprise >= log((double)tries / FALSE_ALARMS);
}

static bool is_costly(const struct arrivals *arrivals, const struct loss *loss) {
    const struct member *member = loss->key.member;
    const struct op *first =
        sequence_op(member->process, &member->collectives, arrivals->comms[loss->comm].first_seq);
    return (double)loss->lost_ns >= LEAST_SHARE_OF_TIME * (double)(loss->op->issued_ns - first->issued_ns);
}

static uint64_t path_at(const struct process *process, uint16_t site) {
    return process_stack(process, site) ? process_stack(process, site)->user_hash : 0;
}

/* The mean time that `peer` takes between the same two lines; 0 if it never goes that way. */
static int64_t time_on_peer(const struct process *process, struct interval_ends ends,
                            const struct process *peer) {
    uint64_t from = path_at(process, ends.from_site), to = path_at(process, ends.to_site);
    FOR_EACH_PTR (interval, peer->timing.intervals)
        if (path_at(peer, interval->key.from_site) == from && path_at(peer, interval->key.to_site) == to)
            return interval->ns / interval->count;
    return 0;
}

static int64_t usual_time(const struct member *member, struct interval_ends ends) {
    struct member **peers = member->comm->members;
    int64_t times[PEERS_COMPARED + 1];
    size_t count = 0, tries = min64(arrlen(peers), PEERS_COMPARED + 1);
    for (size_t i = 0; i < tries; i++) {
        const struct member *peer = peers[i * (arrlenu(peers) - 1) / max64((int64_t)tries - 1, 1)];
        if (peer->process != member->process)
            times[count++] = time_on_peer(member->process, ends, peer->process);
    }
    return count ? median(times, count) : 0;
}

/* Of the stretches that it runs about as often as it is late, the one that exceeds its peers' most. */
static void find_place(struct habit *habit) {
    const struct member *member = habit->loss->key.member;
    double most = 0;
    FOR_EACH_PTR (interval, member->process->timing.intervals) {
        if (interval->count < habit->loss->times / 2 || interval->ns < habit->loss->lost_ns / 4)
            continue;
        int64_t mean_ns = interval->ns / interval->count, usual_ns = usual_time(member, interval->key);
        double excess = (double)(mean_ns - usual_ns) * (double)interval->count;
        if (excess <= most || excess < (double)habit->loss->lost_ns / 4)
            continue;
        most = excess;
        *habit = (struct habit){habit->loss,
                                habit->chances,
                                process_stack(member->process, interval->key.from_site),
                                process_stack(member->process, interval->key.to_site),
                                mean_ns,
                                usual_ns};
    }
}

static int compare_habits(const void *a, const void *b) {
    const struct loss *first = ((const struct habit *)a)->loss, *second = ((const struct habit *)b)->loss;
    return COMPARE(second->lost_ns, first->lost_ns) ?: COMPARE(first, second);
}

/* The costliest of each rank. */
static struct habit *find_habits(const struct run *run, const struct arrivals *arrivals) {
    struct habit *all = NULL, *kept = NULL;
    size_t tries = max64(hmlen(arrivals->losses), arrlen(run->ranks));
    FOR_EACH_ENTRY (loss, arrivals->losses) {
        int64_t chances = loss->times >= FEWEST_TIMES ? loss_chances(arrivals, loss) : 0;
        if (chances && is_regular(loss->times, chances, tries) && is_costly(arrivals, loss))
            arrput(all, ((struct habit){loss, chances}));
    }
    SORT(all, compare_habits);
    bool *has_one = allocate(arrlenu(run->ranks), sizeof *has_one);
    FOR_EACH_PTR (habit, all) {
        size_t rank = habit->loss->key.member->rank->index;
        if (has_one[rank])
            continue;
        has_one[rank] = true;
        find_place(habit);
        arrput(kept, *habit);
    }
    return kept;
}

static bool is_same_place(const struct habit *a, const struct habit *b) {
    return a->loss->key.member->rank->world == b->loss->key.member->rank->world &&
           (a->from ? a->from->user_hash : 0) == (b->from ? b->from->user_hash : 0) &&
           (a->to ? a->to->user_hash : 0) == (b->to ? b->to->user_hash : 0);
}

static char *place_text(const struct habit *habit) {
    return habit->from ? format("between %s and %s", stack_place(habit->from), stack_place(habit->to))
                       : format("before %s", stack_place(habit->to));
}

static void report(struct verdict *verdict, const struct habit *worst, struct rank **ranks) {
    const struct loss *loss = worst->loss;
    const struct rank *rank = loss->key.member->rank;
    const char *call = op_name(loss->op);
    struct finding *finding = verdict_add(
        verdict, &straggler, LIKELY,
        format("%s %s regularly late to %s, by %s%s", ranks_text(ranks), for_ranks(ranks, "is", "are"), call,
               for_ranks(ranks, "", "up to "), duration_text(loss->lost_ns / loss->times)));
    finding->severity = SEVERITY_WARNING;
    finding->suspects = ranks;
    finding_say(finding, "%s (%s) was late to %" PRId64 " of %" PRId64 " calls on %s%s%s, and lost %s in all",
                rank_text(rank), process_place(rank->process), loss->times, worst->chances,
                loss->key.member->comm->name, op_stack(loss->op) ? " at " : "",
                stack_place(op_stack(loss->op)), duration_text(loss->lost_ns));
    if (worst->to)
        finding_say(finding, "it loses the time %s: %s on average, where its peers take %s",
                    place_text(worst), duration_text(worst->interval_ns), duration_text(worst->usual_ns));
    finding->cause = "It has more to do than its peers, waits for its input, or lacks a CPU.";
    finding_advise(finding, "on %s, while the job runs, see whether it computes or waits: top -H -p %d",
                   shell_word(rank->process->identity.host), rank->process->identity.pid);
}

void stragglers_find(struct verdict *verdict, const struct arrivals *arrivals) {
    struct habit *habits = find_habits(verdict->run, arrivals);
    for (int findings = 0; arrlen(habits) && findings < MOST_FINDINGS; findings++) {
        struct habit *elsewhere = NULL;
        struct rank **ranks = NULL;
        FOR_EACH_PTR (habit, habits)
            if (is_same_place(habit, habits))
                arrput(ranks, habit->loss->key.member->rank);
            else
                arrput(elsewhere, *habit);
        report(verdict, habits, ranks);
        habits = elsewhere;
    }
}

/* Beside an error it would only distract. */
static void apply(struct verdict *verdict) {
    if (verdict_has_error(verdict))
        return;
    struct arrivals arrivals = arrivals_find(verdict->run);
    stragglers_find(verdict, &arrivals);
    size_t fewest = RECENT_OPERATIONS;
    FOR_EACH (process, verdict->run->processes)
        fewest = process->compacted_to && process->compacted_to < fewest ? process->compacted_to : fewest;
    if (fewest < RECENT_OPERATIONS)
        arrput(verdict->coverage.blind_spots,
               format("slow ranks before each one's last %zu operations; --full-history looks further back",
                      fewest));
}

static const struct rule stragglers = {ORDER_LEFTOVERS + 90, apply};
REGISTER(rules, stragglers);
