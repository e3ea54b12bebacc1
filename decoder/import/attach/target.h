/* A process that `attach` looks at from outside. Private to attach/. */
#pragma once

#include "common/procfs.h"
#include "common/python/python.h"
#include "decoder/trace/write/synthetic_trace.h"

struct variable {
    const char *name, *value;
};

struct target {
    pid_t pid;
    struct proc_stat stat;
    const char *program, *file_name;
    struct synthetic_trace trace;
    struct attached_fields attached;
    struct variable *variables; /* array; only those on the allow-list */
    struct Dwfl *modules;       /* NULL if its map cannot be read */
    struct python python;
    bool communicates; /* it has NCCL's or Gloo's threads, or RAS lists it */
    struct wakeups_fields *wakeups;
};

/* find.c */
pid_t *find_jobs(void);
pid_t *find_under(pid_t *given); /* the job's processes among and below `given` */
bool has_communication_threads(pid_t pid);
void roles_assign(struct target **targets);

/* modules.c */
void modules_open(struct target *target);
void modules_close(struct target *target);
bool target_read(const struct target *target, uintptr_t address, void *to, size_t bytes);
uintptr_t target_symbol(void *target, const char *name); /* in the program, Python or the C library; or 0 */
void modules_record(struct target *target);              /* opens Python too */

/* facts.c */
void variables_read(struct target *target);
const char *target_variable(const struct target *target, const char *name); /* or NULL */
void facts_record(struct target *target);
void connections_record(struct target *target, int64_t snapshot);
bool target_holds_socket(const struct target *target, uint64_t inode);

/* threads.c */
void threads_record(struct target *target, int64_t snapshot);
void wakeups_start(struct target *target);
void wakeups_record(struct target *target);
