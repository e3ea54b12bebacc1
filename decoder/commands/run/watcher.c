#include "decoder/commands/run/watcher.h"

#include "common/hash.h"
#include "common/oom.h"
#include "decoder/commands/run/drain.h"
#include "decoder/commands/run/witness.h"
#include "decoder/report/report.h"
#include "decoder/rules/words.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

/* A process takes its first two snapshots this long after its stall time, or after 10 s. */
#define SNAPSHOT_DELAY (3 * SECOND / 2)
#define FIRST_SNAPSHOT (10 * SECOND)
#define LONGEST_PAUSE (30 * SECOND)
enum { IDLE_TO_BUSY = 10 }; /* the watcher sleeps at least this many times the CPU time of its last look */

static const struct watch *watch;
static struct witness witness;
static char host_prefix[100];

static bool is_from_this_host(const char *file_name) {
    return starts_with(file_name, host_prefix);
}

static bool is_from_this_job(const char *file_name) {
    return is_from_this_host(file_name) &&
           witness_knows_pid(&witness, (pid_t)strtol(file_name + strlen(host_prefix), NULL, 10));
}

static struct model *read_model(bool (*wants)(const char *file_name)) {
    struct catalog *catalog = NEW(struct catalog, .wants = wants);
    catalog_add_path(catalog, watch->directory);
    return model_build(catalog, RECENT_OPERATIONS);
}

static bool is_ours(const struct process *process) {
    return equal(process_variable(process, "RANKTRACE_RUN"), getenv("RANKTRACE_RUN"));
}

static struct verdict *diagnose(void) {
    struct model *model = read_model(NULL);
    stacks_resolve(&model->stacks, NULL, NULL);
    for (ptrdiff_t i = arrlen(model->runs); i--;)
        FOR (process, model->runs[i]->processes)
            if (is_ours(process))
                return verdict_reach(model, model->runs[i]);
    return NULL;
}

/* Several `run`s may share the folder. The first to make this file prints the verdict. */
static bool is_news(const struct verdict *verdict) {
    const struct finding *finding = arrlen(verdict->findings) ? verdict->findings[0] : NULL;
    uint64_t hash = hash_text(0, finding ? finding->code->name : "");
    FOR (rank, finding ? finding->suspects : NULL)
        hash += hash_mix(1, rank->number);
    const struct root *root = verdict->graph.roots;
    if (finding && !finding->is_failure && root &&
        root->meeting) /* the same rank may hang again, elsewhere */
        hash = hash_text(hash, meeting_text(root->meeting));
    static uint64_t printed;
    int fd = open(format("%s/.printed-%s-%016" PRIx64, watch->directory, verdict->run->id, hash),
                  O_WRONLY | O_CREAT | O_EXCL, 0600);
    bool is_first = fd >= 0 || (errno != EEXIST && printed != hash);
    if (fd >= 0)
        close(fd);
    printed = hash;
    return is_first;
}

/* In one write, so that the job's own output does not cut into it. */
static void print(const struct verdict *verdict) {
    char *text = NULL;
    size_t size = 0;
    FILE *out = is_news(verdict) ? open_memstream(&text, &size) : NULL;
    if (!out)
        return;
    fputs("\nranktrace: ", out);
    report_text(out, verdict, NULL);
    fprintf(out, "again:  ranktrace diagnose %s\n\n", printable(shell_word(watch->directory)));
    fclose(out);
    fwrite(text, 1, size, stderr);
    free(text);
}

/* Reading every rank's trace is left to whichever `run` has not been beaten to it lately. */
static bool takes_turn(int64_t period_ns) {
    const char *path = format("%s/.checked", watch->directory);
    struct stat file;
    if (!watch->may_kill && stat(path, &file) == 0 &&
        llabs(clock_ns(CLOCK_REALTIME) - (file.st_mtim.tv_sec * SECOND + file.st_mtim.tv_nsec)) <
            period_ns * 3 / 4)
        return false;
    int fd = open(path, O_WRONLY | O_CREAT | O_NOFOLLOW, 0600);
    if (fd >= 0) {
        futimens(fd, NULL);
        close(fd);
    }
    return true;
}

static int64_t longest_wait(const struct model *model) {
    int64_t longest = 0;
    FOR (process, model->processes)
        EACH (wait, process->role == ROLE_RANK && is_ours(process) && process_is_live(process)
                        ? process->waits
                        : NULL)
            if (!wait->is_background)
                longest = greatest(longest, process->last_seen_ns - wait->since_ns);
    return longest;
}

/* Returns how long to pause. */
static int64_t look(int64_t period_ns, int64_t stall_ns) {
    static bool hangs;
    struct model *local = read_model(is_from_this_job);
    stacks_resolve(&local->stacks, witness_name_frame, &witness);
    witness_flush(&witness, PULSE_BEATING);
    int64_t waited = longest_wait(local);
    bool is_due = waited >= least(stall_ns, FIRST_SNAPSHOT) + SNAPSHOT_DELAY;
    const struct verdict *verdict = is_due && takes_turn(period_ns) ? diagnose() : NULL;
    bool has_error = verdict && verdict_has_error(verdict);
    if (has_error || (verdict && verdict->state == STATE_UNKNOWN && waited >= stall_ns))
        print(verdict);
    if ((verdict || !is_due) && hangs != (has_error && verdict->findings[0]->waited_ns)) {
        hangs = !hangs;
        if (write(watch->channel, &(char){hangs ? JOB_HANGS : JOB_MOVES}, 1) < 0)
            _exit(0);
    }
    return waited > stall_ns ? least(greatest(period_ns, (waited - stall_ns) / 4), LONGEST_PAUSE) : period_ns;
}

static _Noreturn void conclude(int status) {
    witness_flush(&witness, PULSE_BEATING);
    struct model *local = read_model(is_from_this_host);
    bool has_first_rank = false;
    stacks_resolve(&local->stacks, witness_name_frame, &witness);
    witness_flush(&witness, PULSE_BEATING | PULSE_CLOSED);
    FOR (process, local->processes) {
        if (is_ours(process))
            drain_ring(process, watch->directory);
        FOR (rank, is_ours(process) ? process->ranks : NULL)
            has_first_rank |= rank->number <= 0;
    }
    release_all();
    const struct verdict *verdict = status || has_first_rank ? diagnose() : NULL;
    if (verdict && (status || verdict_has_error(verdict)))
        print(verdict);
    _exit(0);
}

static void record_end(struct news news) {
    struct oom_fields oom = {OOM_AT_CHILD_KILLED, news.pid};
    char cgroup[CGROUP_NAME_BYTES];
    if (WIFSIGNALED(news.value) && WTERMSIG(news.value) == SIGKILL && oom_read(&oom, cgroup))
        witness_record(&witness, KIND_OOM_KILLS, news.ns, &oom, sizeof oom, cgroup, NULL);
    struct child_fields fields = {news.pid, news.value, .rank = UNKNOWN};
    witness_record(&witness, KIND_CHILD_STATUS, news.ns, &fields, sizeof fields, NULL, NULL);
}

static void take_news(int64_t timeout_ns) {
    struct news news;
    while (poll(&(struct pollfd){watch->channel, POLLIN}, 1, (int)(timeout_ns / MILLISECOND)) > 0) {
        if (read(watch->channel, &news, sizeof news) != sizeof news) {
            witness_flush(&witness, PULSE_BEATING);
            _exit(0);
        }
        if (news.kind == KIND_CHILD_STATUS) {
            record_end(news);
            conclude(news.value);
        }
        struct kill_fields fields = {news.pid, news.value};
        witness_record(&witness, news.kind, news.ns, &fields, sizeof fields, NULL, NULL);
        timeout_ns = 0;
    }
}

void watcher_main(const struct watch *given) {
    watch = given;
    prctl(PR_SET_NAME, "ranktrace-watch");
    identity_name(&watch->identity, host_prefix, sizeof host_prefix);
    *strrchr(host_prefix, '-') = 0;
    strrchr(host_prefix, '-')[1] = 0;
    witness_start(&witness, watch->directory, &watch->identity, watch->command, watch->started);
    int64_t stall_ns = (int64_t)watch->identity.stall_ms * MILLISECOND;
    int64_t period_ns = least(greatest(stall_ns / 4, SECOND / 4), 5 * SECOND),
            due_ns = clock_ns(CLOCK_MONOTONIC) + period_ns;
    for (;;) {
        witness_survey(&witness);
        witness_flush(&witness, PULSE_BEATING);
        if (clock_ns(CLOCK_MONOTONIC) >= due_ns) {
            int64_t cpu_before = clock_ns(CLOCK_PROCESS_CPUTIME_ID), pause_ns = look(period_ns, stall_ns);
            release_all();
            due_ns = clock_ns(CLOCK_MONOTONIC) +
                     greatest(pause_ns, IDLE_TO_BUSY * (clock_ns(CLOCK_PROCESS_CPUTIME_ID) - cpu_before));
        }
        take_news(least(period_ns, SECOND));
    }
}
