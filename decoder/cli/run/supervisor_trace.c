#include "decoder/cli/run/supervisor_trace.h"

#include "common/clock.h"
#include "common/hash.h"
#include "common/launch.h"
#include "common/procfs.h"
#include "common/settings.h"
#include "decoder/base/proc_status.h"
#include "decoder/cli/messages.h"
#include "decoder/trace/read/scrub.h"

#include <signal.h>
#include <stdio.h>
#include <unistd.h>

enum { LOOKS_FOR_RANK = 3 }; /* between a fork and its exec, a process still has its parent's variables */

struct instant witness_now(void) {
    int64_t monotonic = clock_ns(CLOCK_MONOTONIC);
    return (struct instant){monotonic, monotonic, clock_ns(CLOCK_REALTIME)};
}

static void check(struct witness *witness, int error) {
    if (error && !witness->error)
        complain("cannot write to %s: %s", witness->writer.directory, strerror(-error));
    witness->error = witness->error ?: error;
}

void witness_record(struct witness *witness, unsigned kind, int64_t ns, const void *fields, size_t bytes,
                    const char *text, const char *more_text) {
    char texts[MAX_RECORD_TEXT];
    int length = text ? snprintf(texts, sizeof texts, "%.1000s%c%.1000s", text, 0, more_text ?: "") +
                            (more_text != NULL)
                      : 0;
    struct record record = {kind,   0,    bytes / sizeof(int64_t), length, 0, ns ?: clock_ns(CLOCK_MONOTONIC),
                            fields, texts};
    struct scrubbed space;
    check(witness, writer_add(&witness->writer, scrub_record(&space, &record)));
    if (writer_is_full(&witness->writer))
        check(witness, writer_flush(&witness->writer));
}

static void record_variable(struct witness *witness, const char *name) {
    struct variable_fields fields = {(int64_t)hash_text(0, name), true};
    if (getenv(name))
        witness_record(witness, KIND_VARIABLE, 0, &fields, sizeof fields, name, getenv(name));
}

void witness_start(struct witness *witness, const char *directory, const struct identity *identity,
                   pid_t command, struct instant started) {
    writer_init(&witness->writer, directory, identity, started, DEFAULT_MAX_BYTES);
    witness->command = command;
    witness_record(witness, KIND_PROCESS, 0, &(struct process_fields){command}, sizeof(struct process_fields),
                   "ranktrace run", RANKTRACE_VERSION);
    static const char *const launch[] = {"RANKTRACE_RUN", "SLURM_JOB_ID", "SLURM_STEP_ID", "PMIX_NAMESPACE"};
    for (size_t i = 0; i < COUNT(launch); i++)
        record_variable(witness, launch[i]);
    for (const struct launcher_variables *names = launcher_variables; names->rank; names++) {
        record_variable(witness, names->rank);
        record_variable(witness, names->size);
    }
    witness_flush(witness, HEARTBEAT_BEATING);
}

struct rank_search {
    const struct launcher_variables *best; /* the earlier in the list, the better */
    int rank;
};

static void note_rank(void *context, const char *entry) {
    struct rank_search *search = context;
    for (const struct launcher_variables *names = launcher_variables; names->rank && names != search->best;
         names++)
        if (starts_with(entry, names->rank) && entry[strlen(names->rank)] == '=') {
            *search = (struct rank_search){names, (int)strtol(entry + strlen(names->rank) + 1, NULL, 10)};
            return;
        }
}

static int rank_of(pid_t pid) {
    struct rank_search search = {.rank = UNKNOWN};
    proc_each_variable(pid, note_rank, &search);
    return search.rank;
}

/* When the table is full, a process that has gone gives up its place. */
static struct descendant *place_for(struct witness *witness, pid_t pid, uint64_t start_ticks) {
    struct descendant *all = witness->descendants, *spare = NULL;
    for (struct descendant *known = all; known < all + witness->count; known++)
        if (known->pid == pid && known->start_ticks == start_ticks)
            return known;
    if (witness->count < MAX_DESCENDANTS)
        spare = &all[witness->count++];
    for (struct descendant *known = all; !spare && known < all + witness->count; known++)
        if (kill(known->pid, 0))
            spare = known;
    if (spare)
        *spare = (struct descendant){pid, start_ticks, 'S', UNKNOWN};
    return spare;
}

static void survey_process(void *context, pid_t pid) {
    struct witness *witness = context;
    struct proc_stat stat;
    struct descendant *known = proc_stat(pid, 0, &stat) ? place_for(witness, pid, stat.start_ticks) : NULL;
    if (!known)
        return;
    char state = stat.state == 'T' || stat.state == 't'  ? 'T'
                 : stat.state == 'Z' && stat.wait_status ? 'Z'
                                                         : 'S';
    int rank = known->looks++ < LOOKS_FOR_RANK && stat.state != 'Z' ? rank_of(pid) : known->rank;
    struct child_fields fields = {pid, stat.wait_status, stat.parent, state, rank};
    if (state != known->state || rank != known->rank)
        witness_record(witness, KIND_DESCENDANT, 0, &fields, sizeof fields, stat.name, NULL);
    known->state = state;
    known->rank = rank;
    proc_each_child(pid, survey_process, witness);
}

void witness_survey(struct witness *witness) {
    survey_process(witness, witness->command);
}

bool witness_knows_pid(const struct witness *witness, pid_t pid) {
    for (size_t i = 0; i < witness->count; i++)
        if (witness->descendants[i].pid == pid)
            return true;
    return pid == witness->command || pid == witness->writer.header.identity.pid;
}

int witness_signal(const struct witness *witness, pid_t pid, int number) {
    int count = 0;
    for (const struct descendant *known = witness->descendants; known < witness->descendants + witness->count;
         known++) {
        struct proc_stat stat;
        if ((!pid || known->pid == pid) && proc_stat(known->pid, 0, &stat) &&
            stat.start_ticks == known->start_ticks && !proc_is_zombie(&stat))
            count += kill(known->pid, number) == 0;
    }
    return count;
}

void witness_note_work(struct witness *witness) {
    struct busy_fields fields = {witness->command, workload_renew(&witness->workload, witness->command)};
    if (fields.activity)
        witness_record(witness, KIND_BUSY, 0, &fields, sizeof fields, NULL, NULL);
}

void witness_name_frame(void *witness, const struct frame *frame) {
    struct source_fields fields = {(int64_t)frame->place_hash, frame->line};
    witness_record(witness, KIND_SOURCE, 0, &fields, sizeof fields, frame->file, frame->function);
}

void witness_flush(struct witness *witness, uint32_t heartbeat_flags) {
    check(witness, writer_flush(&witness->writer));
    check(witness,
          writer_set_heartbeat(&witness->writer, (struct heartbeat){witness_now(), 0, heartbeat_flags}));
}
