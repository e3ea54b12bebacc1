#include "decoder/rules/failure/trouble.h"

#include <errno.h>
#include <stdarg.h>

struct trouble *trouble_new(const struct code *code, int64_t ns, const struct stack *stack,
                            const char *pattern, ...) {
    va_list values;
    va_start(values, pattern);
    struct trouble *trouble = NEW(struct trouble, code, format_list(pattern, values), ns, stack);
    va_end(values);
    return trouble;
}

void trouble_say(struct trouble *trouble, const char *pattern, ...) {
    va_list values;
    va_start(values, pattern);
    arrput(trouble->evidence, format_list(pattern, values));
    va_end(values);
}

void trouble_advise(struct trouble *trouble, const char *pattern, ...) {
    va_list values;
    va_start(values, pattern);
    arrput(trouble->advice, format_list(pattern, values));
    va_end(values);
}

void scene_add(struct scene *scene, struct process *process, struct trouble *trouble) {
    trouble->process = process;
    arrput(scene->troubles, trouble);
    hmput(scene->by_process, process, trouble);
}

struct trouble *scene_trouble(struct scene *scene, const struct process *process) {
    return hmget(scene->by_process, process);
}

bool scene_is_stuck_since(const struct scene *scene, const struct ending *ending, int64_t ns) {
    const struct process *process = ending->process;
    if (!scene->is_stuck || ns > ending->ns || recovered_after(process, ns) || process->role != ROLE_RANK)
        return false;
    if (ending->kind == ENDING_NONE || ending->kind == ENDING_KILLED)
        return ending->ns - ns >= process->stall_ns / 2;
    return false;
}

struct rank *rank_behind(const struct process *process) {
    for (; process; process = process->parent)
        if (arrlen(process->ranks))
            return process->ranks[0];
    return NULL;
}

char *process_title(const struct process *process) {
    if (arrlen(process->ranks))
        return ranks_text(process->ranks);
    if (process_is_run(process))
        return format("ranktrace run");
    const struct fact *fact = process_fact(process, KIND_PROCESS);
    const char *program = fact ? base_name(record_text(&fact->record, 0)) : "?";
    return process->role == ROLE_LAUNCHER
               ? format("the launcher (%s, pid %d)", program, process->identity.pid)
               : format("process %d (%s)", process->identity.pid, program);
}

char *at_place(const struct stack *stack) {
    return format("%s%s", stack ? " at " : "", stack_place(stack));
}

char *errno_text(int64_t error) {
#define NAMED(name) \
    { name, #name }
    static const struct {
        int number;
        const char *name;
    } names[] = {NAMED(EPERM),        NAMED(ENOENT),        NAMED(EAGAIN),      NAMED(ENOMEM),
                 NAMED(EACCES),       NAMED(ENFILE),        NAMED(EMFILE),      NAMED(EFBIG),
                 NAMED(ENOSPC),       NAMED(EROFS),         NAMED(EPIPE),       NAMED(EDQUOT),
                 NAMED(EADDRINUSE),   NAMED(EADDRNOTAVAIL), NAMED(ENETUNREACH), NAMED(ECONNREFUSED),
                 NAMED(EHOSTUNREACH), NAMED(ETIMEDOUT),     NAMED(ECONNRESET)};
    for (size_t i = 0; i < COUNT(names); i++)
        if (names[i].number == error)
            return format("%s (%s)", strerror((int)error), names[i].name);
    return format("%s", strerror((int)error));
}

char *export_advice(const char *name, const char *value) {
    return format("in the shell or job script, before the command that starts the job: export %s=%s", name,
                  shell_word(value));
}
