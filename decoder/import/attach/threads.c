/* One snapshot of a process's threads and children, in the records that the library writes at a stall. */
#include "common/clock.h"
#include "common/system_call.h"
#include "decoder/base/proc_status.h"
#include "decoder/import/attach/unwind.h"

#include <sys/syscall.h>

enum { MOST_THREADS = 512, MOST_CHILDREN = 128 };

struct survey {
    struct target *target;
    size_t threads, children;
    struct {
        pid_t key; /* as the process itself knows it */
        int64_t value;
    } * python_sites;
};

static void note_python_stack(void *context, pid_t tid, const struct python_frame *frames, size_t count) {
    struct survey *survey = context;
    struct draft *draft = &survey->target->draft;
    int64_t *ids = NULL;
    struct python_place place;
    for (size_t i = 0; i < count; i++)
        if (python_describe(&survey->target->python, frames[i], &place))
            arrput(ids, draft_frame(draft, LANGUAGE_PYTHON, place.file, place.function, place.line, ""));
    int64_t site = draft_site(draft, ids);
    hmput(survey->python_sites, tid, site);
    arrfree(ids);
}

/* The kernel function that it sleeps in can be read without the right to attach. */
static enum activity activity_by_channel(pid_t pid, pid_t tid) {
    static const struct {
        const char *part;
        enum activity activity;
    } channels[] = {{"nanosleep", ACTIVITY_SLEEP}, {"futex", ACTIVITY_LOCK},
                    {"poll", ACTIVITY_POLL},       {"select", ACTIVITY_POLL},
                    {"pipe_read", ACTIVITY_READ},  {"pipe_write", ACTIVITY_WRITE},
                    {"accept", ACTIVITY_ACCEPT},   {"do_wait", ACTIVITY_CHILD}};
    char channel[128];
    proc_read(channel, sizeof channel, "/proc/%d/task/%d/wchan", pid, tid);
    for (size_t i = 0; i < COUNT(channels); i++)
        if (strstr(channel, channels[i].part))
            return channels[i].activity;
    return ACTIVITY_UNKNOWN;
}

static void record_thread(void *context, pid_t tid) {
    struct survey *survey = context;
    struct target *target = survey->target;
    struct proc_stat stat;
    if (survey->threads++ >= MOST_THREADS || !proc_stat(target->pid, tid, &stat))
        return;
    char io[512], file[256] = "";
    proc_read(io, sizeof io, "/proc/%d/task/%d/io", target->pid, tid);
    struct thread_fields fields = {tid,
                                   stat.state,
                                   stat.state == 'R' ? ACTIVITY_RUNNING
                                                     : activity_by_channel(target->pid, tid),
                                   (int64_t)stat.cpu_ms,
                                   (int64_t)proc_number(io, "rchar:"),
                                   (int64_t)proc_number(io, "wchar:"),
                                   hmget(survey->python_sites, proc_inner_id(target->pid, tid))};
    struct system_call call;
    if (system_call_read(target->pid, tid, &call) && call.number != SYS_restart_syscall)
        fields.activity = system_call_activity(target->pid, &call, file, sizeof file);
    fields.native_site = unwind_thread(target, tid);
    draft_add(&target->draft, KIND_THREAD, &fields, sizeof fields, DRAFT_TEXTS(stat.name, file));
}

static void record_child(void *context, pid_t pid) {
    struct survey *survey = context;
    struct proc_stat stat;
    if (survey->children++ < MOST_CHILDREN && proc_stat(pid, 0, &stat))
        draft_add(&survey->target->draft, KIND_CHILD,
                  DRAFT_FIELDS(child, pid, stat.wait_status, survey->target->pid, stat.state, UNKNOWN),
                  DRAFT_TEXTS(stat.name));
}

void threads_record(struct target *target, int64_t snapshot) {
    struct survey survey = {target};
    target->draft.now_ns = clock_ns(CLOCK_MONOTONIC);
    draft_add(&target->draft, KIND_SNAPSHOT, DRAFT_FIELDS(snapshot, snapshot), NULL);
    python_each_thread(&target->python, note_python_stack, &survey);
    proc_each_thread(target->pid, record_thread, &survey);
    proc_each_child(target->pid, record_child, &survey);
    connections_record(target, snapshot);
    draft_add(&target->draft, KIND_SNAPSHOT_END, DRAFT_FIELDS(snapshot, snapshot), NULL);
    hmfree(survey.python_sites);
}

static int64_t switches_of(pid_t pid, pid_t tid) {
    return (int64_t)proc_switches(pid, tid) ?: UNKNOWN;
}

static void start_counting(void *context, pid_t tid) {
    struct target *target = context;
    if (arrlen(target->wakeups) < MOST_THREADS)
        arrput(target->wakeups, ((struct wakeups_fields){tid, switches_of(target->pid, tid)}));
}

void wakeups_start(struct target *target) {
    proc_each_thread(target->pid, start_counting, target);
}

void wakeups_record(struct target *target) {
    FOR_EACH_PTR (before, target->wakeups) {
        int64_t now = switches_of(target->pid, (pid_t)before->tid);
        if (now != UNKNOWN && before->wakeups != UNKNOWN)
            draft_add(&target->draft, KIND_WAKEUPS, DRAFT_FIELDS(wakeups, before->tid, now - before->wakeups),
                      NULL);
    }
}
