#include "decoder/base/proc_status.h"

#include "common/procfs.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>

/* The fields that matter come after the list of groups, which may hold thousands. */
enum { STATUS_BYTES = 64 << 10, ENVIRONMENT_BYTES = 1 << 20 };

pid_t proc_inner_id(pid_t pid, pid_t tid) {
    char status[STATUS_BYTES];
    proc_read(status, sizeof status, "/proc/%d/task/%d/status", pid, tid);
    char *at = strstr(status, "\nNSpid:");
    for (at = at ? at + strlen("\nNSpid:") : NULL; at && *at == '\t';)
        tid = (pid_t)strtol(at + 1, &at, 10);
    return tid;
}

uint64_t proc_switches(pid_t pid, pid_t tid) {
    char status[STATUS_BYTES];
    proc_read(status, sizeof status, "/proc/%d/task/%d/status", pid, tid);
    return proc_number(status, "\nvoluntary_ctxt_switches:") +
           proc_number(status, "\nnonvoluntary_ctxt_switches:");
}

bool proc_is_pending(pid_t pid, unsigned number) {
    char status[STATUS_BYTES];
    proc_read(status, sizeof status, "/proc/%d/status", pid);
    const char *mask = strstr(status, "\nShdPnd:");
    return mask && strtoull(mask + strlen("\nShdPnd:"), NULL, 16) >> (number - 1) & 1;
}

bool proc_signal(pid_t pid, uint64_t start_ticks, int number) {
    struct proc_stat stat;
    return proc_stat(pid, 0, &stat) && stat.start_ticks == start_ticks && !proc_is_zombie(&stat) &&
           kill(pid, number) == 0;
}

void proc_each_variable(pid_t pid, void (*visit)(void *context, const char *entry), void *context) {
    char *entries = malloc(ENVIRONMENT_BYTES);
    ssize_t size = entries ? proc_read(entries, ENVIRONMENT_BYTES, "/proc/%d/environ", pid) : 0;
    for (ssize_t at = 0; at < size; at += (ssize_t)strlen(entries + at) + 1)
        visit(context, entries + at);
    free(entries);
}
