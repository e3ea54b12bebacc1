#include "decoder/rules/helper_words.h"

enum { MOST_HELPERS = 3 };

char *helper_end_text(const struct helper_end *end) {
    const char *whose = end->parent->ranks ? "child" : "descendant";
    struct exit_info exit = end->process ? exit_info_of(end->process) : (struct exit_info){0};
    char *text =
        format("its %s %d %s", whose, end->pid, exit.exception ? exit_text(&exit) : status_text(end->status));
    return end->process && process_fact(end->process, KIND_PROCESS)
               ? format("%s; it ran %s", text, process_program(end->process))
               : text;
}

void describe_helpers(struct description *out, struct process *process) {
    size_t most = arrlenu(out->evidence) + MOST_HELPERS;
    FOR_EACH_PTR (end, helpers_awaited(process))
        if (arrlenu(out->evidence) < most)
            add_evidence(out, "%s", helper_end_text(end));
    FOR_EACH_PTR (sample, process->snapshot.children)
        if (sample->child.state == 'T' && arrlenu(out->evidence) < most)
            add_evidence(out, "its child %" PRId64 " is stopped", sample->child.pid);
}
