#include "decoder/import/attach/attach.h"

#include "common/clock.h"
#include "common/hash.h"
#include "common/writer.h"
#include "decoder/base/callbacks.h"
#include "decoder/import/attach/facts.h"
#include "decoder/import/attach/find.h"
#include "decoder/import/attach/modules.h"
#include "decoder/import/attach/ras.h"
#include "decoder/import/attach/threads.h"

#include <elfutils/libdwfl.h>
#include <unistd.h>

static struct instant instant_ago(int64_t ns) {
    int64_t monotonic = clock_ns(CLOCK_MONOTONIC);
    ns = min64(ns, monotonic);
    return (struct instant){
        .tick = monotonic - ns, .monotonic_ns = monotonic - ns, .realtime_ns = clock_ns(CLOCK_REALTIME) - ns};
}

/* The id is not random, so that a second `attach` replaces the traces of the first and adds no ranks. */
static struct target *open_target(pid_t pid, struct table *indexes) {
    struct target *target = NEW(struct target, .indexes = indexes);
    if (!proc_stat(pid, 0, &target->stat))
        return NULL;
    struct identity identity;
    proc_identify(&identity, 0);
    identity.pid = target->pid = pid;
    identity.parent_pid = target->stat.parent;
    identity.start_ticks = target->stat.start_ticks;
    identity.id =
        hash_mix(hash_mix(hash_text(identity.pid_namespace, identity.boot_id), pid), identity.start_ticks);
    int64_t age_ns =
        clock_ns(CLOCK_BOOTTIME) - (int64_t)identity.start_ticks * (SECOND / sysconf(_SC_CLK_TCK));
    trace_builder_start(&target->trace.builder, &identity, instant_ago(max64(age_ns, 0)));
    char name[100], scope[16], program[PATH_MAX] = "";
    identity_name(&identity, name, sizeof name);
    target->file_name = format("%s" TRACE_SUFFIX, name);
    target->trace.now_ns = clock_ns(CLOCK_MONOTONIC);
    target->attached = (struct attached_fields){.rank = UNKNOWN, .size = UNKNOWN};
    if (proc_read(scope, sizeof scope, "/proc/sys/kernel/yama/ptrace_scope") > 0)
        target->attached.ptrace_scope = strtol(scope, NULL, 10);
    target->communicates = has_communication_threads(pid);
    bool has_program = readlink(format("/proc/%d/exe", pid), program, sizeof program - 1) > 0;
    target->program = format("%s", has_program ? program : target->stat.name);
    synthetic_add(&target->trace, KIND_PROCESS, FIELDS(process, 0),
                  TEXTS(target->program, RANKTRACE_VERSION));
    modules_open(target);
    variables_read(target);
    modules_record(target);
    facts_record(target);
    return target;
}

static void snapshot_all(struct target **targets, int64_t number) {
    for (ptrdiff_t i = 0; i < arrlen(targets); i++) {
        progress(number == 1 ? "first look" : "second look", i + 1, arrlen(targets));
        threads_record(targets[i], number);
    }
}

/* Wake-ups are counted between the snapshots, since a snapshot may wake a thread. */
static void watch(struct target **targets, int64_t interval_ns, bool asks_ras) {
    snapshot_all(targets, 1);
    struct ras_answer first = asks_ras ? ras_ask(targets) : (struct ras_answer){.error = ECANCELED};
    FOR_EACH (target, targets)
        wakeups_start(target);
    nanosleep(&(struct timespec){.tv_sec = interval_ns / SECOND, .tv_nsec = interval_ns % SECOND}, NULL);
    FOR_EACH (target, targets)
        wakeups_record(target);
    struct ras_answer second = first.error ? first : ras_ask(targets);
    snapshot_all(targets, 2);
    ras_find_owners(targets, &second);
    roles_assign(targets);
    ras_record(targets, &first, &second);
}

struct trace_file *attach_snapshot(pid_t *given, int64_t interval_ns, bool asks_ras) {
    pid_t *pids = find_processes(given);
    struct target **targets = NULL;
    struct table indexes = {0};
    FOR_EACH_PTR (pid, pids) {
        progress("opening processes", pid - pids + 1, arrlen(pids));
        struct target *target = open_target(*pid, &indexes);
        if (target)
            arrput(targets, target);
    }
    if (targets)
        watch(targets, interval_ns, asks_ras);
    struct trace_file *traces = NULL;
    FOR_EACH (target, targets) {
        synthetic_add(&target->trace, KIND_ATTACHED, &target->attached, sizeof target->attached, NULL);
        arrput(traces, synthetic_finish(&target->trace, instant_ago(0), target->file_name));
        dwfl_end(target->modules);
    }
    return traces;
}
