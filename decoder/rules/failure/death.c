/* The first rank to end, when its end is a cause and not a consequence. */
#include "decoder/rules/verdict.h"
#include "decoder/rules/words.h"

#include <signal.h>
#include <sys/wait.h>

static const struct code crash = {"crash", "A process died of a fatal signal",
                                  "The suspect died of a signal that it raised itself."};
static const struct code rank_killed = {"rank-killed", "A rank was killed from outside",
                                        "The suspect was ended by a signal."};
static const struct code rank_exited = {"rank-exited", "A rank exited while work was owed",
                                        "The suspect exited early."};
REGISTER(codes, crash);
REGISTER(codes, rank_killed);
REGISTER(codes, rank_exited);

static bool is_awaited(const struct verdict *verdict, const struct rank *rank) {
    EACH (root, verdict->graph.roots)
        if (root->kind == ROOT_RANK && root->rank == rank && !root->explained)
            return true;
    return false;
}

static bool was_signalled(const struct process *process) {
    for (const struct process *above = process->parent; above; above = above->parent)
        EACH_FACT (fact, above, KIND_KILL)
            if (llabs(FACT(kill, fact)->pid) == process->identity.pid)
                return true;
    return false;
}

static void apply(struct verdict *verdict) {
    struct rank *first = NULL;
    FOR (rank, verdict->run->ranks) {
        const struct process *process = rank->process;
        if (process && graph_outage(&verdict->graph, process) == OUTAGE_ENDED && !was_signalled(process) &&
            (!process_exited_cleanly(process) || is_awaited(verdict, rank)) &&
            (!first || shared_time(process, process->last_seen_ns) <
                           shared_time(first->process, first->process->last_seen_ns)))
            first = rank;
    }
    if (!first || verdict_has_error(verdict))
        return;
    const struct process *process = first->process;
    int status = process->end.status, number = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    bool crashed =
        number == SIGSEGV || number == SIGBUS || number == SIGABRT || number == SIGILL || number == SIGFPE;
    struct finding *finding = verdict_add(
        verdict,
        crashed                         ? &crash
        : number || !process->end.known ? &rank_killed
                                        : &rank_exited,
        LIKELY, format("%s %s", rank_text(first), process->end.known ? ending_text(status) : "is gone"));
    finding->is_failure = true;
    arrput(finding->suspects, first);
    EACH (root, verdict->graph.roots)
        finding_explains(finding, root);
}

static const struct rule deaths = {ORDER_FAILURE, apply};
REGISTER(rules, deaths);
