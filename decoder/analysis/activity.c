#include "decoder/analysis/activity.h"

/* Above what a log line now and then comes to. */
enum { BUSY_BYTES_PER_SECOND = 16 << 10, BUSY_CPU_PERCENT = 20 };

static struct rates rates_of(const struct process *process, const struct sample *acting) {
    struct rates rates = {
        .seconds = (double)running_ns(process, process->earlier_snapshot.ns, process->snapshot.ns) / SECOND};
    FOR_EACH_PTR (sample, process->snapshot.threads) {
        const struct sample *earlier = snapshot_thread(&process->earlier_snapshot, sample->thread.tid);
        /* NCCL's and the driver's own threads spin and poll whatever the program does. */
        if (!earlier || rates.seconds <= 0 || (sample != acting && !sample->thread.python_site))
            continue;
        const struct thread_fields *now = &sample->thread, *before = &earlier->thread;
        rates.known = true;
        rates.cpu_percent += ((double)now->cpu_ms - (double)before->cpu_ms) / 10 / rates.seconds;
        rates.read += ((double)now->read_bytes - (double)before->read_bytes) / rates.seconds;
        rates.written += ((double)now->written_bytes - (double)before->written_bytes) / rates.seconds;
    }
    return rates;
}

/* The outermost function of a library such as MPI, or NULL. */
static const char *foreign_function(const struct stack *stack) {
    for (size_t i = stack ? stack->count : 0; i-- > 0;)
        if (foreign_library(stack->frames[i]->function))
            return stack->frames[i]->function;
    return NULL;
}

static bool is_input(const struct sample *sample) {
    int64_t activity = sample->thread.activity;
    bool reads_stream = *sample->file != '/' || starts_with(sample->file, "/dev/");
    return activity == ACTIVITY_POLL || activity == ACTIVITY_ACCEPT ||
           (activity == ACTIVITY_READ && (reads_stream || sample->thread.state != 'D'));
}

/* A server's worker sleeps on a queue that another thread feeds. */
static bool another_thread_takes_input(const struct process *process) {
    FOR_EACH_PTR (sample, process->snapshot.threads)
        if ((sample->thread.python_site || sample->thread.tid == process->identity.pid) && is_input(sample))
            return true;
    return false;
}

static enum doing blocked_doing(const struct process *process, const struct sample *sample,
                                const struct stack *stack) {
    static const enum doing by_activity[] = {
        [ACTIVITY_SLEEP] = DOING_SLEEP, [ACTIVITY_LOCK] = DOING_LOCK,   [ACTIVITY_POLL] = DOING_INPUT,
        [ACTIVITY_READ] = DOING_INPUT,  [ACTIVITY_WRITE] = DOING_WRITE, [ACTIVITY_ACCEPT] = DOING_INPUT,
        [ACTIVITY_CHILD] = DOING_CHILD};
    uint64_t activity = sample->thread.activity;
    if (stack_find(stack, FRAME_DATA_LOADER) && stack->frames[0] != stack->user)
        return DOING_DATA_LOADER;
    if (sample->thread.state == 'D' || activity >= COUNT(by_activity) || !by_activity[activity])
        return DOING_SYSTEM_CALL;
    return activity == ACTIVITY_LOCK && another_thread_takes_input(process) ? DOING_INPUT
                                                                            : by_activity[activity];
}

/* DOING_UNSEEN if it is not busy. */
static enum doing busy_doing(const struct sample *sample, struct rates rates) {
    if (rates.written >= BUSY_BYTES_PER_SECOND && rates.written >= rates.read)
        return DOING_WRITE;
    if (rates.read >= BUSY_BYTES_PER_SECOND)
        return DOING_READ;
    bool computes = sample->thread.activity == ACTIVITY_RUNNING || rates.cpu_percent >= BUSY_CPU_PERCENT;
    return computes ? DOING_COMPUTE : DOING_UNSEEN;
}

/* It is there, and yet its records have ended. */
static bool is_frozen(const struct process *process) {
    return process->is_behind && process->liveness == LIVENESS_ALIVE;
}

/* A blocked thread is runnable for a moment after a signal such as SIGCONT, and has then not run. */
static const struct sample *telling_sample(const struct process *process, const struct sample *sample) {
    const struct sample *earlier = snapshot_thread(&process->earlier_snapshot, (int32_t)sample->thread.tid);
    bool has_not_run = earlier && earlier->thread.cpu_ms == sample->thread.cpu_ms;
    return sample->thread.activity == ACTIVITY_RUNNING && has_not_run ? earlier : sample;
}

struct thread_activity activity_of(const struct process *process, int32_t thread) {
    const struct sample *sample = snapshot_thread(&process->snapshot, thread);
    const struct sample *main = snapshot_thread(&process->snapshot, process->identity.pid);
    if (main && (!sample || (!sample->thread.python_site && main->thread.python_site)))
        sample = main;
    sample = sample ? telling_sample(process, sample) : NULL;
    struct thread_activity activity = {.sample = sample};
    if (sample) {
        thread = (int32_t)sample->thread.tid;
        activity.stack = process_stack(process, sample_site(sample));
        activity.function = foreign_function(process_stack(process, sample->thread.python_site))
                                ?: foreign_function(process_stack(process, sample->thread.native_site));
    }
    FOR_EACH_PTR (wait, process->waits)
        if (wait->kind == WAIT_FOREIGN && wait->thread == thread) {
            activity.function = wait->text;
            activity.stack = process_stack(process, wait->site);
        }
    if (activity.function) {
        activity.doing = DOING_FOREIGN;
        activity.library = foreign_library(activity.function) ?: activity.function;
    } else if (sample) {
        activity.rates = rates_of(process, sample);
        activity.is_busy = busy_doing(sample, activity.rates) != DOING_UNSEEN;
        activity.doing = busy_doing(sample, activity.rates) ?: blocked_doing(process, sample, activity.stack);
    } else if (process->is_behind && process->seen_stopped) {
        activity.doing = DOING_STOPPED;
    } else if (arrlen(process->ops) && !is_frozen(process) &&
               running_ns(process, process->last_progress_ns, process->last_seen_ns) <
                   idle_after(process->stall_ns)) {
        activity.doing = DOING_OTHER_OPERATIONS;
        activity.last_op = &arrlast(process->ops);
        activity.stack = process_stack(process, activity.last_op->site);
    }
    return activity;
}
