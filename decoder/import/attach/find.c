#include "decoder/import/attach/find.h"

#include "common/launch.h"
#include "decoder/import/attach/facts.h"

#include <unistd.h>

enum { MAX_GENERATIONS = 64 };

bool has_communication_threads(pid_t pid) {
    static const char *const starts[] = {"pt_nccl_", "pt_gloo_", "gloo_tcp_", "NCCL "};
    pid_t *tids = NULL;
    proc_each_thread(pid, collect_id, &tids);
    struct proc_stat stat;
    FOR_EACH (tid, tids)
        if (proc_stat(pid, tid, &stat))
            for (size_t i = 0; i < COUNT(starts); i++)
                if (starts_with(stat.name, starts[i]))
                    return true;
    return false;
}

static bool maps_job_library(pid_t pid) {
    static const char *const libraries[] = {"/libnccl.so", "/libcuda.so", "/libtorch_cpu.so", "/libgloo"};
    FILE *maps = fopen(format("/proc/%d/maps", pid), "re");
    bool found = false;
    for (char line[1024]; maps && !found && fgets(line, sizeof line, maps);)
        for (size_t i = 0; i < COUNT(libraries); i++)
            found |= strstr(line, libraries[i]) != NULL;
    if (maps)
        fclose(maps);
    return found;
}

static bool is_of_a_job(pid_t pid) {
    return pid != getpid() && (has_communication_threads(pid) || maps_job_library(pid));
}

static void add_if_ours(void *context, const char *name) {
    pid_t **found = context, pid = (pid_t)strtol(name, NULL, 10);
    char status[2048];
    if (pid > 0 && proc_read(status, sizeof status, "/proc/%d/status", pid) > 0 &&
        proc_number(status, "\nUid:") == getuid() && is_of_a_job(pid))
        arrput(*found, pid);
}

static void add_tree(void *context, pid_t pid) {
    pid_t **found = context;
    if (is_of_a_job(pid))
        arrput(*found, pid);
    proc_each_child(pid, add_tree, found);
}

pid_t *find_processes(pid_t *given) {
    pid_t *found = NULL;
    if (!arrlen(given))
        directory_each("/proc", add_if_ours, &found);
    FOR_EACH (pid, given) {
        ptrdiff_t before = arrlen(found);
        add_tree(&found, pid);
        if (arrlen(found) == before)
            arrput(found, pid);
    }
    sort_unique(found);
    return found;
}

static int64_t number_in(const char *text) {
    char *end = NULL;
    long number = text ? strtol(text, &end, 10) : UNKNOWN;
    return text && end != text && !*end && number >= 0 && number < INT32_MAX ? number : UNKNOWN;
}

static void read_rank_variables(struct target *target) {
    for (const struct launcher_variables *names = launcher_variables; names->rank; names++) {
        int64_t rank = number_in(target_variable(target, names->rank));
        if (rank == UNKNOWN)
            continue;
        target->attached.rank = rank;
        target->attached.size = number_in(target_variable(target, names->size));
        return;
    }
}

static bool is_below(const struct target *target, const struct target *ancestor) {
    struct proc_stat stat = target->stat;
    for (int i = 0; i < MAX_GENERATIONS && stat.parent != ancestor->pid; i++)
        if (!proc_stat(stat.parent, 0, &stat))
            return false;
    return stat.parent == ancestor->pid;
}

/* A launcher may have a rank's variables from Slurm, but it gives its ranks their own. */
static bool launches(struct target **targets, const struct target *target) {
    FOR_EACH (other, targets)
        if (is_below(other, target) && (other->communicates || other->attached.rank != target->attached.rank))
            return true;
    return false;
}

static bool works_for_a_rank(struct target **targets, const struct target *target) {
    FOR_EACH (other, targets)
        if (is_below(target, other) && other->attached.rank == target->attached.rank &&
            (other->communicates || !launches(targets, other)))
            return true;
    return false;
}

/* As under multiprocessing.spawn, where a rank that has not yet joined shows nothing of its own. */
static bool has_rank_for_sibling(struct target **targets, const struct target *target) {
    FOR_EACH (other, targets)
        if (other->stat.parent == target->stat.parent && other->communicates &&
            other->attached.rank == UNKNOWN)
            return true;
    return false;
}

void roles_assign(struct target **targets) {
    bool any_sign = false;
    FOR_EACH (target, targets) {
        read_rank_variables(target);
        any_sign |= target->communicates || target->attached.rank != UNKNOWN;
    }
    FOR_EACH (target, targets) {
        bool has_children = false;
        FOR_EACH (other, targets)
            has_children |= is_below(other, target);
        bool may_be = target->attached.rank != UNKNOWN || has_rank_for_sibling(targets, target);
        target->attached.is_rank = any_sign ? target->communicates || (may_be && !launches(targets, target) &&
                                                                       !works_for_a_rank(targets, target))
                                            : !has_children;
    }
}
