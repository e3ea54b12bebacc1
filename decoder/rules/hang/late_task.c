#include "decoder/rules/hang/late_task.h"

#include "decoder/job/programs.h"
#include "decoder/rules/rank_words.h"

enum { MOST_HELPERS = 2 };

static const char *helper_text(struct process *process) {
    struct exit_info exit = exit_info_of(process);
    if (exit.kind != EXIT_NONE)
        return exit_text(&exit);
    if (!process->snapshot.ns)
        return "had not ended";
    struct thread_activity activity = activity_of(process, process->identity.pid);
    return format("is %s%s", activity_text(&activity), at_place(activity.stack));
}

void describe_task(struct description *out, const struct rank *rank) {
    int shown = 0;
    for (ptrdiff_t i = rank->task ? arrlen(rank->task->processes) : 0; i-- && shown < MOST_HELPERS;) {
        struct process *process = rank->task->processes[i];
        if (process->role != ROLE_CHILD || process->successor)
            continue;
        add_evidence(out, "its task ran %s (pid %d), which %s", process_program_name(process),
                     process->identity.pid, helper_text(process));
        shown++;
    }
}
