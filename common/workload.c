#include "common/workload.h"

#include "common/clock.h"
#include "common/procfs.h"
#include "common/settings.h"

#include <string.h>

/* Reading a flag or printing "still waiting" moves less. */
enum { BULK_BYTES_PER_CALL = 512, MOST_PROCESSES = 256 };

/* A second's worth. Loggers and monitors run beside a stuck main thread, so the others must do more. */
struct thresholds {
    int64_t bytes, faults;
};
static const struct thresholds for_main_thread = {.bytes = 16 << 10, .faults = 64},
                               for_tree = {.bytes = 256 << 10, .faults = 2560};

struct tree_scan {
    struct counters *sum;
    pid_t pid;
    int processes;
};

/* Of a whole process, with the children that it has reaped, if `tid` is 0. */
static void add_counters(struct counters *sum, int64_t sign, pid_t pid, pid_t tid) {
    char text[512];
    struct proc_stat stat;
    if (!proc_stat(pid, tid, &stat))
        return;
    if (tid)
        proc_read(text, sizeof text, "/proc/%d/task/%d/io", pid, tid);
    else
        proc_read(text, sizeof text, "/proc/%d/io", pid);
    sum->read_bytes += sign * (int64_t)proc_number(text, "rchar:");
    sum->reads += sign * (int64_t)proc_number(text, "syscr:");
    sum->written_bytes += sign * (int64_t)proc_number(text, "wchar:");
    sum->writes += sign * (int64_t)proc_number(text, "syscw:");
    sum->faults += sign * (int64_t)(stat.faults + (tid ? 0 : stat.faults_of_reaped));
}

static void leave_out_our_thread(void *context, pid_t tid) {
    const struct tree_scan *scan = context;
    char name[32];
    proc_read(name, sizeof name, "/proc/%d/task/%d/comm", scan->pid, tid);
    if (!strcmp(name, THREAD_NAME "\n"))
        add_counters(scan->sum, -1, scan->pid, tid);
}

static void add_tree(void *context, pid_t pid) {
    struct tree_scan *scan = context;
    if (scan->processes++ >= MOST_PROCESSES)
        return;
    scan->pid = pid;
    add_counters(scan->sum, 1, pid, 0);
    proc_each_thread(pid, leave_out_our_thread, scan);
    proc_each_child(pid, add_tree, scan);
}

static bool is_bulk(int64_t bytes, int64_t calls, double least_bytes) {
    return (double)bytes >= least_bytes && bytes >= calls * BULK_BYTES_PER_CALL;
}

static enum busy judge(const struct counters *before, const struct counters *now, struct thresholds rates,
                       double seconds) {
    if (is_bulk(now->written_bytes - before->written_bytes, now->writes - before->writes,
                (double)rates.bytes * seconds))
        return BUSY_WRITING;
    if (is_bulk(now->read_bytes - before->read_bytes, now->reads - before->reads,
                (double)rates.bytes * seconds))
        return BUSY_READING;
    return (double)(now->faults - before->faults) >= (double)rates.faults * seconds ? BUSY_WITH_MEMORY
                                                                                    : BUSY_NOT;
}

enum busy workload_renew(struct workload *workload, pid_t pid) {
    struct workload before = *workload;
    *workload = (struct workload){.ns = clock_ns(CLOCK_MONOTONIC)};
    add_counters(&workload->main_thread, 1, pid, pid);
    add_tree(&(struct tree_scan){.sum = &workload->tree}, pid);
    double seconds = (double)(workload->ns - before.ns) / SECOND;
    if (!before.ns)
        return BUSY_NOT;
    return judge(&before.main_thread, &workload->main_thread, for_main_thread, seconds)
               ?: judge(&before.tree, &workload->tree, for_tree, seconds);
}

int64_t workload_period_ns(int64_t stall_ns) {
    return stall_ns / 4 < 5 * SECOND ? stall_ns / 4 : 5 * SECOND;
}
