/* A made-up job: processes on hosts, with the records that the library would write of them.
 *
 * Times are true ones until the traces are written, with each host's own clocks. */
#ifndef TESTS_PROPERTY_JOB_H
#define TESTS_PROPERTY_JOB_H

#include "common/clock.h"
#include "decoder/base/text.h"
#include "decoder/trace/read/catalog.h"
#include "tests/property/program.h"

#define ENDLESS (INT64_C(1) << 60)
#define PROGRAM_BEGINS (1000 * SECOND)
#define WORLD_MADE_BEFORE (6 * SECOND) /* its first communicator, before a program's other calls */

enum { OLD_COMM = 1, BRIDGE_COMM, FIRST_COMM, FIRST_STREAM = 100, FLOAT32 = 7 };

enum part { PART_RANK, PART_VICTIM, PART_HELPER, PART_SHELL, PART_RUN };

struct actor {
    enum part part;
    const char *program;
    int host, pid;
    int world, number, size; /* of a rank or a victim, as its launcher numbers it */
    int device;
    struct actor *parent; /* or NULL, if that is outside the job */
    bool is_orphan;       /* its parent never collects it */
    bool is_untraced;
    const char **variables;       /* names and values by turns */
    struct record *records;       /* in order of time */
    int64_t started_ns, ended_ns; /* or ENDLESS */
    int64_t cut_ns;               /* its trace ends here; or ENDLESS */
    int status;                   /* as from wait() */
};

struct job {
    const struct program *program;
    struct actor **actors;
    struct actor *ranks[MAX_RANKS]; /* those that run the program */
    int64_t quiet_ns, end_ns;       /* the program's last call; and when the traces are taken */
    unsigned stuck;                 /* a bit for each rank that waits for ever */
    unsigned held_by_culprit;       /* those of them that need the very call before which it stops */
    bool has_bridge;                /* and the traces show both its ends */
    struct {
        int host; /* or UNKNOWN */
        int64_t ns;
        bool is_packed; /* by `ranktrace pack`, which notes who still ran */
        bool is_spare;  /* the later traces of that host are there too */
    } copy;
};

/* ---- job.c ---- */

struct actor *job_add_actor(struct job *job, struct actor actor);
int64_t random_span(uint64_t *seed, int64_t from_ns, int64_t until_ns);
int64_t heartbeat_period(const struct job *job);
bool has_heartbeat(const struct actor *actor);
int64_t trace_began_ns(const struct actor *actor);

/* Returns the record, until the next is added. It is the main thread's, and in no call. */
struct record *actor_record(struct actor *actor, int64_t ns, unsigned kind, const void *fields, size_t bytes,
                            const char *const *texts);
#define FIELDS_OF(shape, ...) &(struct shape##_fields){__VA_ARGS__}, sizeof(struct shape##_fields)
#define TEXTS_OF(...) ((const char *const[]){__VA_ARGS__, NULL})
#define RECORD(actor, ns, kind, shape, ...) actor_record(actor, ns, kind, FIELDS_OF(shape, __VA_ARGS__), NULL)

void actor_call(struct actor *actor, int64_t ns, unsigned kind, const void *fields, size_t bytes); /* quick */
void actor_begin_joining(struct actor *actor, int64_t ns, struct comm_fields comm);
void actor_end_joining(struct actor *actor, int64_t ns, struct comm_fields comm);
void actor_exit(struct actor *actor, int64_t ns, int code);
void actor_die(struct actor *actor, int64_t ns, int signal);

struct catalog *job_traces(const struct job *job);
void job_save(const struct job *job, const char *directory);
int64_t job_wall_time(const struct job *job); /* at its end */

/* ---- machine.c ---- */

struct job *job_of_program(const struct program *program);

/* Runs another, healthy program from `ns` on, and returns its ranks. They exit, unless it `rests`. */
struct actor **job_run_beside(struct job *job, const struct program *program, int64_t ns, bool rests);

/* ---- launch.c ---- */

void launch_ranks(struct job *job);        /* gives them their parents, variables and GPUs */
void launch_wait_for_all(struct job *job); /* parents collect their children, and end */

/* ---- additions.c ---- */

enum addition { HELPERS, RECOVERY, SUSPENSION, SECOND_WORLD, EARLIER_COPY, ADDITION_COUNT };

/* `additions` has a bit for each. Each draws its own random numbers, so leaving one out changes no other. */
struct job *job_with(const struct program *program, unsigned additions);

#endif
