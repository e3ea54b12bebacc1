/* Fits the verdict to what Flight Recorder dumps can tell: they show operations, and nothing of a process. */
#include "decoder/rules/verdict.h"
#include "decoder/rules/words.h"

static const struct {
    enum flight_flags flag;
    const char *text;
} gaps[] = {
    {FLIGHT_UNOBSERVED, "whether the last operations finished, which this PyTorch did not record"},
    {FLIGHT_MEMBERS_GUESSED, "who belongs to a Gloo group, but for the ranks that have used it"},
    {FLIGHT_BATCHES_GUESSED,
     "where a batch of sends and receives ends; those that may be one are taken for one"},
    {FLIGHT_UNKNOWN_KIND, "the kind of a pending batch of operations; it is shown as AllReduce"},
    {FLIGHT_RENUMBERED,
     "the earliest sends and receives; some numbers count from the first pending operation"},
    {FLIGHT_TIME_GUESSED, "when the dumps were written; waits are taken to have lasted until their timeout"},
    {FLIGHT_NO_STACKS, "source lines, which only pickled dumps hold"},
    {FLIGHT_TIME_FROM_FILE, "when the dumps were written; waits are measured to the files' times"},
};

static void describe_absence(struct verdict *verdict, struct finding *finding, int64_t flags) {
    const struct rank *first = finding->suspects[0];
    const struct process *process = first->process;
    arrsetlen(finding->advice, 0);
    if (!process) {
        const char *why =
            flags & FLIGHT_BY_HOOK
                ? "This PyTorch writes one only where an operation has timed out, so such a rank may "
                  "be busy elsewhere, have died, or have been ended before its own timeout."
                : "It may have died, or its host may be lost.";
        finding->cause = format("%s wrote no dump. %s Or its dump was not collected, or could not be read.",
                                ranks_text(finding->suspects), why);
        if (flags & FLIGHT_BY_HOOK && arrlen(verdict->coverage.missing) > 1)
            finding->certainty = POSSIBLE;
        finding_advise(finding, "look at the end of the log of %s, and on its host for a dump",
                       rank_text(first));
        return;
    }
    arrsetlen(finding->evidence, 0);
    const struct op *last = arrlen(process->ops) ? &arrlast(process->ops) : NULL;
    if (last)
        finding_say(finding, "the last operation of %s was %s on %s%s%s", rank_text(first), op_title(last),
                    last->member->comm->name, op_stack(last) ? ", at " : "", stack_place(op_stack(last)));
    if (!finding->table)
        finding->cause =
            format("%s is held up by something that a dump does not show: its own work, or the making "
                   "of a communicator. The other ranks are only waiting.",
                   rank_text(first));
    finding_advise(finding, "if the job still hangs, on the host of %s: ranktrace attach", rank_text(first));
    FOR_EACH (rank, finding->suspects)
        if (rank->process)
            verdict->rows[rank->index] = (struct row){"has not issued it"};
}

static void doubt_stall(struct finding *finding) {
    finding->certainty = POSSIBLE;
    finding->cause =
        "The data does not move. Or these sends and receives are not one batch, and wait for each other.";
    arrins(finding->advice, 0,
           "see whether two ranks both receive first, or both send first, outside one batch");
}

static void apply(struct verdict *verdict) {
    int64_t flags = 0;
    FOR_EACH (process, verdict->run->processes) {
        const struct fact *fact = process_fact(process, KIND_FLIGHT_DUMP);
        if (!fact)
            return;
        flags |= FACT(flight_dump, fact)->flags;
    }
    verdict->is_undecided = true;
    arrins(verdict->coverage.blind_spots, 0,
           "all but operations, since these are Flight Recorder dumps: stacks, errors, deaths and hosts");
    for (size_t i = 0; i < COUNT(gaps); i++)
        if (flags & gaps[i].flag)
            arrput(verdict->coverage.blind_spots, gaps[i].text);
    FOR_EACH (finding, verdict->findings) {
        bool is_mismatch = equal(finding->code->name, "collective-mismatch");
        if (!is_mismatch && finding->certainty == CERTAIN)
            finding->certainty = LIKELY;
        if (flags & (FLIGHT_MEMBERS_GUESSED | FLIGHT_UNKNOWN_KIND | (is_mismatch ? FLIGHT_RENUMBERED : 0)))
            finding->certainty = POSSIBLE;
        if (equal(finding->code->name, "rank-absent") && arrlen(finding->suspects))
            describe_absence(verdict, finding, flags);
        if (flags & FLIGHT_BATCHES_GUESSED && equal(finding->code->name, "transport-stall"))
            doubt_stall(finding);
        finding_advise(finding, "next time, record more: ranktrace run -- COMMAND");
    }
    FOR_EACH (rank, verdict->run->ranks)
        if (!verdict->rows[rank->index].text && !verdict->graph.waiting[rank->index].wait)
            verdict->rows[rank->index].text = rank->process ? "not waiting for an operation" : "no dump";
}

static const struct rule flight_dumps = {ORDER_LEFTOVERS + 90, apply};
REGISTER(rules, flight_dumps);
