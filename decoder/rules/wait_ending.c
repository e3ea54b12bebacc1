#include "decoder/rules/wait_ending.h"

#include "decoder/analysis/exit_info.h"

const char still_waiting[] = "waiting in";

static enum exit_kind ending_of(const struct wait *wait) {
    return wait->process->end.known ? exit_info_of(wait->process).kind : EXIT_NONE;
}

const char *wait_verb(const struct wait_graph *graph, const struct wait *wait) {
    const struct process *process = wait->process;
    enum exit_kind ending = ending_of(wait);
    if (ending == EXIT_NONE)
        return still_waiting;
    if (ending != EXIT_KILLED)
        return wait->gave_up ? "ended after giving up in" : "ended during";
    bool was_outlived = graph->last_seen_ns - shared_time(process, process->last_seen_ns) > SAME_KILL;
    return was_outlived ? "killed in" : still_waiting;
}

bool wait_was_left(const struct wait *wait) {
    enum exit_kind ending = ending_of(wait);
    return ending == EXIT_CLEAN || (ending == EXIT_ERROR && !wait_is_overdue(wait));
}
