/* This process only reads on in the traces. Each look at them is taken by a child, which may change and
 * allocate what it likes. */
#include "common/hash.h"
#include "decoder/cli/command.h"
#include "decoder/cli/environment.h"
#include "decoder/job/follower.h"
#include "decoder/report/live.h"
#include "decoder/report/text.h"
#include "decoder/trace/read/search.h"

#include <errno.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define USUAL_INTERVAL (SECOND / 2)
#define SECOND_LOOK (SECOND / 5)
enum { GO_ON = 100, SPARE_BYTES = 64 << 20 };

static struct { const char *json, *exit_on_error, *interval; } given;

/* What one look leaves to the next, in shared memory. */
static struct memory {
    uint64_t shown_gist, told_news;
    uint64_t pending_news; /* seen once. Ranks are not read at one instant, so news needs a second look,
                            * which reads the rings too. */
    int table_lines;
} * memory;

static bool has_ended(const struct run *run) {
    FOR_EACH (process, run->processes)
        if (process_is_live(process))
            return false;
    return true;
}

/* 0 unless there is an error or a warning, or the job has ended. */
static uint64_t news_of(const struct verdict *verdict, bool ended) {
    const struct finding *first = arrlen(verdict->findings) ? verdict->findings[0] : NULL;
    if (!ended && (!first || first->severity == SEVERITY_NOTE))
        return 0;
    uint64_t hash = hash_text(hash_text(ended, verdict->run->id), first ? codes[first->code].name : "");
    FOR_EACH (rank, first ? first->suspects : NULL)
        hash += hash_mix(1, rank->index);
    return hash | 1;
}

static void erase_table(void) {
    if (memory->table_lines)
        printf("\033[%dA\r\033[J", memory->table_lines);
    memory->table_lines = 0;
}

static void show(const struct verdict *verdict, bool tells, bool is_last) {
    struct live_group *groups = live_groups(verdict);
    uint64_t gist = live_state_hash(verdict, groups);
    bool has_table = !given.json && terminal_is_smart(stdout), changed = gist != memory->shown_gist;
    memory->shown_gist = gist;
    if (given.json) {
        if (changed && !json_dumpf(live_json(verdict, groups, clock_ns(CLOCK_REALTIME)), stdout,
                                   JSON_COMPACT | JSON_REAL_PRECISION(13)))
            putchar('\n');
        return;
    }
    erase_table();
    if (!has_table && changed)
        live_line(stdout, verdict, groups, clock_ns(CLOCK_REALTIME));
    if (tells)
        report_text(stdout, verdict, NULL);
    if (tells && !is_last)
        putchar('\n');
    if (has_table && !is_last)
        memory->table_lines = live_table(stdout, verdict, groups);
}

/* Returns GO_ON, or the status to exit with. */
static int look(struct follower *follower, const struct catalog *catalog) {
    struct diagnosis *diagnosis = diagnose_here(
        (struct inputs){.catalog = catalog, .follower = follower, .with_rings = memory->pending_news});
    const struct verdict *verdict = diagnosis_verdict(diagnosis, arrlast(diagnosis->model->runs));
    bool ended = has_ended(verdict->run), has_error = verdict_has_error(verdict);
    uint64_t news = news_of(verdict, ended);
    bool tells = news && news != memory->told_news;
    if (tells && news != memory->pending_news) {
        memory->pending_news = news;
        return GO_ON;
    }
    bool is_last = ended || (has_error && given.exit_on_error);
    memory->pending_news = 0;
    memory->told_news = news;
    show(verdict, tells, is_last);
    if (fflush(stdout))
        return complain("cannot write the output: %s", strerror(errno)), STATUS_USAGE;
    return !is_last                          ? GO_ON
           : has_error                       ? STATUS_FAULT
           : verdict->state == STATE_UNKNOWN ? STATUS_UNKNOWN
                                             : STATUS_FINE;
}

static int look_in_child(struct follower *follower, const struct catalog *catalog) {
    static char buffer[1 << 16]; /* a table is drawn in one write, or it flickers */
    int status;
    pid_t child = fork();
    if (!child) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        setvbuf(stdout, buffer, _IOFBF, sizeof buffer);
        _exit(look(follower, catalog));
    }
    if (child < 0 || waitpid(child, &status, 0) < 0)
        return complain("cannot look at the traces: %s", strerror(errno)), STATUS_USAGE;
    if (WIFSIGNALED(status) && WTERMSIG(status) != SIGPIPE)
        complain("the process that looks at the traces was killed by %s", signal_text(WTERMSIG(status)));
    return WIFEXITED(status) ? WEXITSTATUS(status) : STATUS_USAGE;
}

/* By the hash of their names, so that only new files are opened for the catalog. */
static struct table known_files;

static bool is_new_file(const char *name) {
    return !table_number(&known_files, hash_text(0, name));
}

static void note_files(const struct trace_file *parts) {
    FOR_EACH_PTR (part, parts)
        table_set(&known_files, hash_text(0, base_name(part->path)), true);
}

static bool find_traces(struct catalog *catalog, const char *folder) {
    arrsetlen(catalog->problems, 0);
    catalog->spent = (__typeof__(catalog->spent)){0};
    if (!catalog_add_path(catalog, folder))
        return complain("%s", arrlast(catalog->problems)), false;
    FOR_EACH_PTR (source, catalog->processes) {
        note_files(source->files);
        note_files(source->rings);
    }
    return true;
}

/* Returns GO_ON once it holds so much history that it had better start anew. */
static int follow(const char *folder, int64_t interval_ns) {
    static bool told_empty;
    struct follower follower = {0};
    struct catalog *catalog = NEW(struct catalog, .wants = is_new_file);
    configure_catalog(catalog);
    known_files = (struct table){0};
    for (size_t most_bytes = 0; !follower.lost_track && (!most_bytes || memory_in_use() < most_bytes);) {
        int64_t began_ns = clock_ns(CLOCK_MONOTONIC);
        if (!find_traces(catalog, folder))
            return STATUS_USAGE;
        follower_read(&follower, catalog);
        most_bytes = most_bytes ?: 2 * memory_in_use() + SPARE_BYTES;
        if (!follower.processes && !told_empty)
            complain("waiting for traces in %s", folder);
        told_empty = true;
        int status = follower.processes && !follower.lost_track ? look_in_child(&follower, catalog) : GO_ON;
        if (status != GO_ON)
            return status;
        progress_enable(!follower.processes);
        int64_t took_ns =
            clock_ns(CLOCK_MONOTONIC) - began_ns; /* rest as long, so as to take half a core at most */
        int64_t pause_ns =
            memory->pending_news ? min64(SECOND_LOOK, interval_ns) : max64(interval_ns - took_ns, took_ns);
        nanosleep(&(struct timespec){pause_ns / SECOND, pause_ns % SECOND}, NULL);
    }
    return GO_ON;
}

static int watch_folder(int count, char **paths) {
    int64_t interval_ns = USUAL_INTERVAL;
    if (count > 1)
        return usage_error("give one folder");
    if (given.interval && !seconds_option("interval", given.interval, &interval_ns))
        return STATUS_USAGE;
    const char *usual = getenv("RANKTRACE_DIR"), *folder = count             ? paths[0]
                                                           : usual && *usual ? usual
                                                                             : "ranktrace-out";
    memory = mmap(NULL, sizeof *memory, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        return complain("out of memory"), STATUS_USAGE;
    signal(SIGCHLD, SIG_DFL);
    progress_enable(true);
    int status = GO_ON;
    while (status == GO_ON) {
        struct arena *arena = arena_open();
        status = follow(folder, interval_ns);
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
