#include "decoder/rules/activity.h"

#include "decoder/rules/words.h"

#include <inttypes.h>
#include <signal.h>
#include <sys/wait.h>

/* Above what a log line now and then comes to. */
enum { BUSY_BYTES_PER_SECOND = 16 << 10, BUSY_CPU_PERCENT = 20, MOST_CHILDREN = 3 };

struct rates {
    bool known;
    double seconds, cpu_percent, read, written;
};

static struct rates rates_of(const struct process *process, const struct sample *acting) {
    struct rates rates = {.seconds = (double)(process->snapshot.ns - process->earlier_snapshot.ns) / SECOND};
    FOR_EACH_PTR (now, process->snapshot.threads) {
        const struct sample *before = snapshot_thread(&process->earlier_snapshot, now->thread.tid);
        /* NCCL's and the driver's own threads spin and poll whatever the program does. */
        if (!before || rates.seconds <= 0 || (now != acting && !now->thread.python_site))
            continue;
        rates.known = true;
        rates.cpu_percent +=
            ((double)now->thread.cpu_ms - (double)before->thread.cpu_ms) / 10 / rates.seconds;
        rates.read += ((double)now->thread.read_bytes - (double)before->thread.read_bytes) / rates.seconds;
        rates.written +=
            ((double)now->thread.written_bytes - (double)before->thread.written_bytes) / rates.seconds;
    }
    return rates;
}

static bool find_foreign(const struct process *process, int32_t thread, const struct sample *sample,
                         struct activity_report *report) {
    const char *function = NULL;
    const struct stack *stacks[] = {sample ? process_stack(process, sample->thread.native_site) : NULL,
                                    sample ? process_stack(process, sample->thread.python_site) : NULL};
    for (size_t i = 0; i < COUNT(stacks); i++)
        for (size_t depth = 0; stacks[i] && depth < stacks[i]->count; depth++)
            if (foreign_library(stacks[i]->frames[depth]->function))
                function = stacks[i]->frames[depth]->function;
    FOR_EACH_PTR (wait, process->waits)
        if (wait->kind == WAIT_FOREIGN && wait->thread == thread) {
            function = wait->text;
            report->stack = process_stack(process, wait->site);
        }
    if (!function)
        return false;
    report->doing = DOING_FOREIGN;
    report->library = foreign_library(function) ?: function;
    report->text = format("waiting in %s", function + starts_with(function, "PMPI_"));
    return true;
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

static void describe_block(const struct process *process, const struct sample *sample,
                           struct activity_report *report) {
    static const struct {
        enum doing doing;
        const char *text;
    } by_activity[] = {[ACTIVITY_SLEEP] = {DOING_SLEEP, "asleep"},
                       [ACTIVITY_LOCK] = {DOING_LOCK, "blocked on a lock, a queue or another thread"},
                       [ACTIVITY_POLL] = {DOING_INPUT, "blocked, waiting for input"},
                       [ACTIVITY_READ] = {DOING_INPUT, "blocked in a read"},
                       [ACTIVITY_WRITE] = {DOING_WRITE, "blocked in a write"},
                       [ACTIVITY_ACCEPT] = {DOING_INPUT, "blocked, waiting for a connection"},
                       [ACTIVITY_CHILD] = {DOING_CHILD, "blocked, waiting for a child process"},
                       [ACTIVITY_DRIVER] = {DOING_SYSTEM_CALL, "blocked in a driver"}};
    uint64_t activity = sample->thread.activity;
    bool known = activity < COUNT(by_activity) && by_activity[activity].text;
    report->doing = known ? by_activity[activity].doing : DOING_SYSTEM_CALL;
    char *text = format("%s", known ? by_activity[activity].text : "blocked in the kernel");
    if (*sample->file == '/')
        append(&text, " of %s", sample->file);
    if (sample->thread.state == 'D') {
        append(&text, " (uninterruptible)");
        report->doing = DOING_SYSTEM_CALL;
    }
    if (report->doing == DOING_LOCK && another_thread_takes_input(process))
        report->doing = DOING_INPUT;
    if (stack_find(report->stack, FRAME_DATA_LOADER) && report->stack->frames[0] != report->stack->user) {
        report->doing = DOING_DATA_LOADER;
        text = format("blocked, waiting for its data loader");
    }
    report->text = text;
}

static void describe_sample(const struct process *process, const struct sample *sample,
                            struct activity_report *report) {
    struct rates rates = rates_of(process, sample);
    char *span = duration_text((int64_t)(rates.seconds * SECOND));
    if (rates.written >= BUSY_BYTES_PER_SECOND && rates.written >= rates.read) {
        report->doing = DOING_WRITE, report->text = "busy writing";
        report->detail = format("wrote %s/s over %s", bytes_text(rates.written), span);
    } else if (rates.read >= BUSY_BYTES_PER_SECOND) {
        report->doing = DOING_READ, report->text = "busy reading";
        report->detail = format("read %s/s over %s", bytes_text(rates.read), span);
    } else if (sample->thread.activity == ACTIVITY_RUNNING || rates.cpu_percent >= BUSY_CPU_PERCENT) {
        report->doing = DOING_COMPUTE;
        report->text = sample->thread.activity == ACTIVITY_LOCK
                           ? "blocked on a lock, while another thread is computing"
                           : "computing";
        report->detail = rates.known ? format("used %.0f%% of a CPU over %s", rates.cpu_percent, span) : NULL;
    } else {
        describe_block(process, sample, report);
        report->detail =
            rates.known ? format("was alive, and used next to no CPU or I/O over %s", span) : NULL;
    }
}

struct activity_report activity_of(const struct process *process, int32_t thread) {
    const struct sample *sample = snapshot_thread(&process->snapshot, thread);
    const struct sample *main = snapshot_thread(&process->snapshot, process->identity.pid);
    if (main && (!sample || (!sample->thread.python_site && main->thread.python_site)))
        sample = main;
    struct activity_report report = {DOING_UNSEEN, "alive"};
    if (sample)
        report.stack = process_stack(process, sample->thread.python_site ?: sample->thread.native_site);
    if (find_foreign(process, sample ? (int32_t)sample->thread.tid : thread, sample, &report))
        return report;
    if (sample)
        describe_sample(process, sample, &report);
    else if (arrlen(process->ops) &&
             process->last_seen_ns - process->last_progress_ns < process->stall_ns / 2)
        report = (struct activity_report){
            DOING_OTHER_OPERATIONS,
            format("issuing operations on %s", arrlast(process->ops).member->comm->name),
            .stack = op_stack(&arrlast(process->ops))};
    return report;
}

const char **children_trouble(const struct process *process) {
    const char **lines = NULL;
    FOR_EACH_FACT (fact, process, KIND_CHILD_STATUS) {
        int status = (int)FACT(child, fact)->status;
        if (WIFSIGNALED(status) && WTERMSIG(status) != SIGTERM && WTERMSIG(status) != SIGPIPE &&
            fact->record.time_ns > process->last_progress_ns - process->stall_ns)
            arrput(lines, format("its child %" PRId64 " %s", FACT(child, fact)->pid, ending_text(status)));
    }
    FOR_EACH_PTR (sample, process->snapshot.children)
        if (sample->child.state == 'Z' && sample->child.status)
            arrput(lines, format("its child %" PRId64 " %s", sample->child.pid,
                                 ending_text((int)sample->child.status)));
        else if (sample->child.state == 'T')
            arrput(lines, format("its child %" PRId64 " is stopped", sample->child.pid));
    arrsetlen(lines, (size_t)min64(arrlen(lines), MOST_CHILDREN));
    return lines;
}

static const char *waiting_text(const struct waiting *waiting) {
    const struct op *op = waiting->op;
    if (!waiting->sync_point)
        return format("waiting in %s", wait_name(waiting->wait));
    if (waiting->sync_point->kind == WAIT_KEY)
        return format("waiting for store key '%s'", waiting->wait->text);
    bool is_nccl = kind_info(waiting->wait->call)->library == LIBRARY_NCCL;
    if (!op && is_nccl && waiting->wait->kind != WAIT_CALL && waiting->wait->kind != WAIT_CAPTURE)
        return format("waiting in %s (nccl%s)", sync_point_text(waiting->sync_point),
                      wait_name(waiting->wait));
    if (!op)
        return format("waiting in %s", sync_point_text(waiting->sync_point));
    char *text = format("waiting in %s", op_title(op)), *arguments = op_arguments(op);
    if (waiting->last_op)
        append(&text, " (or a later one, up to %s)", op_title(waiting->last_op));
    append(&text, " on %s%s%s", op->member->comm->name, *arguments ? ", " : "", arguments);
    return text;
}

struct row rank_row(const struct graph *graph, const struct rank *rank) {
    const struct process *process = rank->process;
    const struct waiting *waiting = &graph->waiting[rank->index];
    if (!process)
        return (struct row){"no trace"};
    enum outage outage = graph_outage(graph, process);
    if (outage == OUTAGE_STOPPED)
        return (struct row){"stopped, by a signal such as SIGSTOP or by a debugger",
                            process->snapshot.ns ? activity_of(process, process->identity.pid).stack : NULL};
    if (outage == OUTAGE_SILENT)
        return (struct row){"silent: the records just end"};
    if (waiting->wait)
        return (struct row){waiting_text(waiting), waiting_stack(waiting)};
    if (outage == OUTAGE_ENDED)
        return (struct row){process->end.ended_while_idle ? "ended by Ray while idle"
                            : process->end.known          ? ending_text(process->end.status)
                                                          : "gone"};
    struct activity_report activity =
        activity_of(process, arrlen(rank->members) ? arrlast(rank->members)->issuer : process->identity.pid);
    bool is_past = activity.doing <= DOING_OTHER_OPERATIONS && !process_is_live(process);
    return (struct row){is_past ? "not waiting when its records end" : activity.text, activity.stack};
}
