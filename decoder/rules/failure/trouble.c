#include "decoder/rules/failure/trouble.h"

#include "common/hash.h"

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

/* A rank that waits for another has gone on with its work. */
static bool waits_for_others(const struct scene *scene, const struct process *process) {
    bool others_are_awaited = false;
    FOR_EACH (member, process->members)
        if (member->teardown_ns != NEVER && member->state != COMM_ENDED)
            return false;
    FOR_EACH_PTR (root, scene->verdict->graph.roots) {
        if (root->kind == ROOT_RANK && root->rank->process == process)
            return false;
        others_are_awaited |= root->kind == ROOT_RANK;
    }
    return others_are_awaited;
}

bool scene_is_stuck_since(const struct scene *scene, const struct ending *ending, int64_t ns) {
    const struct process *process = ending->process;
    return scene->is_stuck && process->role == ROLE_RANK &&
           (ending->kind == ENDING_NONE || ending->kind == ENDING_KILLED) &&
           ending->ns - ns >= process->stall_ns / 2 && !recovered_after(process, ns) &&
           (process->last_progress_ns <= ns || !waits_for_others(scene, process));
}

uint64_t signal_key(const struct process *neighbour, int64_t pid) {
    return hash_mix(hash_text(neighbour->identity.pid_namespace, neighbour->identity.boot_id), pid);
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
    const char *program = process_program(process);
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
