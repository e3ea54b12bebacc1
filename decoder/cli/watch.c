/* `watch` keeps each process's replay, and reads only what is new. Linking a model uses the replays up, so
 * each refresh runs in a forked child, which gets a copy-on-write snapshot of them. */
#include "common/hash.h"
#include "decoder/cli/command.h"
#include "decoder/cli/inputs.h"
#include "decoder/cli/output.h"
#include "decoder/report/live.h"
#include "decoder/report/text.h"
#include "decoder/trace/read/search.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define USUAL_INTERVAL (SECOND / 2)
#define CONFIRM_AFTER (SECOND / 5)
enum { GO_ON = 100, SPARE_BYTES = 64 << 20 };

static struct { const char *json, *exit_on_error, *interval; } given;

/* What one refresh leaves to the next, in shared memory. Ranks are not read at one instant, so an event is
 * reported only if a second refresh, which reads the rings too, confirms it. */
static struct {
    uint64_t shown_state, reported_event, pending_event;
    int table_lines;
} * shared;

static bool has_ended(const struct run *run) {
    FOR_EACH (process, run->processes)
        if (process->is_live)
            return false;
    return true;
}

/* 0 unless there is an error or a warning, or the job has ended. */
static uint64_t event_of(const struct verdict *verdict, bool ended) {
    const struct finding *first = arrlen(verdict->findings) ? verdict->findings[0] : NULL;
    if (!ended && (!first || first->severity == SEVERITY_NOTE))
        return 0;
    uint64_t hash = hash_text(hash_text(ended, verdict->run->id), first ? codes[first->code].name : "");
    if (first)
        FOR_EACH (rank, first->suspects)
            hash += hash_mix(1, rank->index);
    return hash | 1;
}

static void show(const struct verdict *verdict, bool reports, bool is_last) {
    struct live_group *groups = live_groups(verdict);
    uint64_t state = live_state_hash(verdict, groups);
    bool has_table = !given.json && terminal_is_smart(stdout), changed = state != shared->shown_state;
    shared->shown_state = state;
    int64_t now_ns = clock_ns(CLOCK_REALTIME);
    if (given.json && changed)
        json_print(stdout, live_json(verdict, groups, now_ns), JSON_COMPACT | JSON_REAL_PRECISION(13));
    if (given.json)
        return;
    if (shared->table_lines)
        printf("\033[%dA\r\033[J", shared->table_lines); /* erases the table */
    shared->table_lines = 0;
    if (!has_table && changed)
        live_line(stdout, verdict, groups, now_ns);
    if (reports)
        report_text(stdout, verdict, NULL);
    if (reports && !is_last)
        putchar('\n');
    if (has_table && !is_last)
        shared->table_lines = live_table(stdout, verdict, groups);
}

/* Returns GO_ON, or the status to exit with. */
static int refresh(struct follower *follower, const struct catalog *catalog) {
    struct diagnosis *diagnosis = diagnose_here(
        (struct inputs){.catalog = catalog, .follower = follower, .with_rings = shared->pending_event});
    const struct verdict *verdict = choose_verdict(diagnosis, NULL);
    bool ended = has_ended(verdict->run);
    uint64_t event = event_of(verdict, ended);
    bool reports = event && event != shared->reported_event;
    if (reports && event != shared->pending_event) {
        shared->pending_event = event;
        return GO_ON;
    }
    bool is_last = ended || (given.exit_on_error && verdict_has_error(verdict));
    shared->pending_event = 0;
    shared->reported_event = event;
    show(verdict, reports, is_last);
    output_close(stdout, true);
    return is_last ? verdict_exit_status(verdict) : GO_ON;
}

static int refresh_in_child(struct follower *follower, const struct catalog *catalog) {
    static char buffer[1 << 16]; /* a table is drawn in one write, or it flickers */
    int status;
    pid_t child = fork();
    if (!child) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        setvbuf(stdout, buffer, _IOFBF, sizeof buffer);
        _exit(refresh(follower, catalog));
    }
    if (child < 0 || waitpid(child, &status, 0) < 0)
        die("cannot look at the traces: %s", strerror(errno));
    if (WIFSIGNALED(status) && WTERMSIG(status) != SIGPIPE)
        complain("the process that looks at the traces was killed by %s", signal_text(WTERMSIG(status)));
    return WIFEXITED(status) ? WEXITSTATUS(status) : STATUS_USAGE;
}

/* By the hash of their names, so that only new files are opened for the catalog. */
static struct table known_files;

static bool is_new_file(const char *name) {
    return !table_number(&known_files, hash_text(0, name));
}

static void note_files(const struct trace_file *files) {
    FOR_EACH_PTR (file, files)
        table_set(&known_files, hash_text(0, base_name(file->path)), true);
}

static void find_traces(struct catalog *catalog, const char *folder) {
    arrsetlen(catalog->problems, 0);
    catalog->spent = (__typeof__(catalog->spent)){0};
    if (!catalog_add_path(catalog, folder))
        die("%s", arrlast(catalog->problems));
    FOR_EACH_PTR (source, catalog->processes) {
        note_files(source->files);
        note_files(source->rings);
    }
}

/* Returns GO_ON once it holds so much history that it had better start anew. */
static int follow(const char *folder, int64_t interval_ns) {
    static bool told_empty;
    struct follower follower = {0};
    struct catalog *catalog = new_catalog();
    catalog->wants = is_new_file;
    known_files = (struct table){0};
    for (size_t most_bytes = 0; !follower.lost_track && (!most_bytes || memory_in_use() < most_bytes);) {
        int64_t began_ns = clock_ns(CLOCK_MONOTONIC);
        find_traces(catalog, folder);
        follower_read(&follower, catalog);
        most_bytes = most_bytes ?: 2 * memory_in_use() + SPARE_BYTES;
        if (!follower.processes && !told_empty)
            complain("waiting for traces in %s", folder);
        told_empty = true;
        int status =
            follower.processes && !follower.lost_track ? refresh_in_child(&follower, catalog) : GO_ON;
        if (status != GO_ON)
            return status;
        progress_enable(!follower.processes);
        int64_t took_ns = clock_ns(CLOCK_MONOTONIC) - began_ns;
        int64_t pause_ns = max64(interval_ns - took_ns, took_ns); /* so it takes half a core at most */
        if (shared->pending_event)
            pause_ns = min64(CONFIRM_AFTER, interval_ns);
        nanosleep(&(struct timespec){.tv_sec = pause_ns / SECOND, .tv_nsec = pause_ns % SECOND}, NULL);
    }
    return GO_ON;
}

static int watch_folder(int count, char **paths) {
    if (count > 1)
        usage_error("give one folder");
    int64_t interval_ns = seconds_option("interval", given.interval, USUAL_INTERVAL);
    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED)
        die("out of memory");
    signal(SIGCHLD, SIG_DFL);
    progress_enable(true);
    int status = GO_ON;
    while (status == GO_ON) {
        struct arena *arena = arena_open();
        status = follow(count ? paths[0] : default_folder(), interval_ns);
        arena_close(arena);
    }
    return status;
}

static const struct command_option options[] = {
    {"--json", "A line of JSON for each change", &given.json},
    {"--exit-on-error", "Exit with 1 at the first error finding, and leave the job as it is",
     &given.exit_on_error},
    {"--interval SECONDS", "The time from one look to the next (0.5)", &given.interval},
    {0}};

const struct command watch_command = {
    .name = "watch",
    .operands = "[DIR]",
    .summary = "Follow a running job, and give the verdict as soon as there is one",
    .details =
        "Shows a live table of what each group of ranks is doing; without a terminal, a line for each\n"
        "change. It only reads the traces, and never signals the job. When the job has ended it exits as\n"
        "`diagnose` does.\n\n"
        "  ranktrace watch ranktrace-out\n"
        "  ranktrace watch --exit-on-error ranktrace-out > watch.log; test $? = 1 && scancel $JOB",
    .options = options,
    .run = watch_folder};
