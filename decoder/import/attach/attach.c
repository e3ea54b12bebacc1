#include "decoder/import/attach/attach.h"

#include "common/clock.h"
#include "common/hash.h"
#include "common/writer.h"
#include "decoder/base/callbacks.h"
#include "decoder/import/attach/ras.h"

#include <errno.h>
#include <ifaddrs.h>
#include <netdb.h>
#include <stdio.h>
#include <unistd.h>

enum { MOST_STRANGERS = 64 };

static struct instant instant_ago(int64_t ns) {
    int64_t monotonic = clock_ns(CLOCK_MONOTONIC);
    ns = min64(ns, monotonic);
    return (struct instant){monotonic - ns, monotonic - ns, clock_ns(CLOCK_REALTIME) - ns};
}

static int64_t yama_scope(void) {
    char text[16];
    return proc_read(text, sizeof text, "/proc/sys/kernel/yama/ptrace_scope") > 0 ? strtol(text, NULL, 10)
                                                                                  : 0;
}

/* The id is not random, so that a second look at a process replaces the first and is not taken for a twin. */
static struct target *open_target(pid_t pid) {
    struct target *target = allocate(1, sizeof *target);
    if (!proc_stat(pid, 0, &target->stat))
        return NULL;
    struct identity identity;
    proc_identify(&identity, 0);
    identity.pid = target->pid = pid;
    identity.parent_pid = target->stat.parent;
    identity.start_ticks = target->stat.start_ticks;
    identity.id =
        hash_mix(hash_mix(hash_text(identity.pid_namespace, identity.boot_id), pid), identity.start_ticks);
    int64_t age_ns =
        clock_ns(CLOCK_BOOTTIME) - (int64_t)identity.start_ticks * (SECOND / sysconf(_SC_CLK_TCK));
    trace_builder_start(&target->trace.builder, &identity, instant_ago(max64(age_ns, 0)));
    char name[100], program[PATH_MAX] = "";
    identity_name(&identity, name, sizeof name);
    target->file_name = format("%s" TRACE_SUFFIX, name);
    target->trace.now_ns = clock_ns(CLOCK_MONOTONIC);
    target->attached =
        (struct attached_fields){.rank = UNKNOWN, .size = UNKNOWN, .ptrace_scope = yama_scope()};
    target->communicates = has_communication_threads(pid);
    bool has_program = readlink(format("/proc/%d/exe", pid), program, sizeof program - 1) > 0;
    target->program = format("%s", has_program ? program : target->stat.name);
    synthetic_add(&target->trace, KIND_PROCESS, FIELDS(process, 0),
                  TEXTS(target->program, RANKTRACE_VERSION));
    modules_open(target);
    variables_read(target);
    modules_record(target);
    facts_record(target);
    return target;
}

static bool is_this_host(const char *host) {
    struct ifaddrs *interfaces = NULL;
    bool found = false;
    getifaddrs(&interfaces);
    for (const struct ifaddrs *at = interfaces; at && !found; at = at->ifa_next) {
        char text[NI_MAXHOST];
        found = at->ifa_addr &&
                !getnameinfo(at->ifa_addr, sizeof(struct sockaddr_in6), text, sizeof text, NULL, 0,
                             NI_NUMERICHOST) &&
                equal(text, host);
    }
    freeifaddrs(interfaces);
    return found;
}

static struct target *owner_of(struct target **targets, const struct ras_member *member) {
    FOR_EACH (target, targets)
        if (target->pid == member->fields.pid && is_this_host(member->host))
            return target;
    return NULL;
}

static uint64_t member_key(const struct ras_member *member) {
    return hash_text(hash_mix(member->fields.comm_hash, member->fields.rank),
                     member->is_whole ? "" : member->operation);
}

/* Returns whether any member has launched something between the answers. Ranks of a healthy job are behind
 * each other all the time, so only a lag that both answers show is kept. */
static bool compare_answers(const struct ras_answer *first, struct ras_answer *second) {
    struct {
        uint64_t key, value;
    } *before = NULL;
    bool moved = false;
    FOR_EACH_PTR (member, first->members)
        if (member->fields.state == RAS_ANSWERS)
            hmput(before, member_key(member), member->progress);
    FOR_EACH_PTR (member, second->members) {
        bool is_in_both = member->fields.state == RAS_ANSWERS && hmgeti(before, member_key(member)) >= 0;
        bool is_steady = is_in_both && hmget(before, member_key(member)) == member->progress;
        moved |= is_in_both && !is_steady;
        member->fields.behind = is_steady ? member->fields.behind : 0;
    }
    hmfree(before);
    return moved;
}

/* Each target gets its own memberships. The one that answered also gets those elsewhere that stand out. */
static void record_ras(struct target **targets, const struct ras_answer *first, struct ras_answer *second) {
    int strangers = 0;
    bool moved = compare_answers(first, second);
    FOR_EACH (target, targets)
        if (second->error || target == second->author)
            synthetic_add(&target->trace, KIND_RAS_ANSWER,
                          FIELDS(ras_answer, second->error, second->port, moved), NULL);
    FOR_EACH_PTR (member, second->members) {
        struct target *owner = owner_of(targets, member);
        member->fields.is_own = owner != NULL;
        if (!owner && (member->fields.behind || member->fields.state) && strangers++ < MOST_STRANGERS)
            owner = second->author;
        if (owner)
            synthetic_add(&owner->trace, KIND_RAS_MEMBER, &member->fields, sizeof member->fields,
                          TEXTS(member->host, member->operation));
    }
}

/* Without variables, a rank's number is its place in a communicator that holds every process that RAS lists.
 */
static void number_by_ras(struct target **targets, const struct ras_answer *answer) {
    struct {
        uint64_t key;
        bool value;
    } *processes = NULL;
    FOR_EACH_PTR (member, answer->members)
        hmput(processes, hash_text(member->fields.pid, member->host), true);
    FOR_EACH_PTR (member, answer->members) {
        struct target *owner = owner_of(targets, member);
        if (owner && owner->attached.rank == UNKNOWN && member->is_whole &&
            member->fields.size == hmlen(processes)) {
            owner->attached.rank = member->fields.rank;
            owner->attached.size = member->fields.size;
        }
    }
    hmfree(processes);
}

static void snapshot_all(struct target **targets, int64_t number) {
    for (ptrdiff_t i = 0; i < arrlen(targets); i++) {
        progress(number == 1 ? "first look" : "second look", i + 1, arrlen(targets));
        threads_record(targets[i], number);
    }
}

/* Wake-ups are counted between the looks, since a look may wake a thread. */
static void watch(struct target **targets, int64_t interval_ns, bool asks_ras) {
    struct ras_answer unasked = {ECANCELED};
    snapshot_all(targets, 1);
    struct ras_answer first = asks_ras ? ras_ask(targets) : unasked;
    FOR_EACH (target, targets)
        wakeups_start(target);
    nanosleep(&(struct timespec){interval_ns / SECOND, interval_ns % SECOND}, NULL);
    FOR_EACH (target, targets)
        wakeups_record(target);
    struct ras_answer second = first.error ? first : ras_ask(targets);
    snapshot_all(targets, 2);
    FOR_EACH_PTR (member, second.members)
        if (owner_of(targets, member))
            owner_of(targets, member)->communicates = true;
    if (second.author)
        second.author->communicates = true;
    roles_assign(targets);
    number_by_ras(targets, &second);
    record_ras(targets, &first, &second);
}

struct trace_file *attach_snapshot(pid_t *given, int64_t interval_ns, bool asks_ras) {
    pid_t *pids = arrlen(given) ? find_under(given) : find_jobs();
    struct target **targets = NULL;
    FOR_EACH_PTR (pid, pids) {
        progress("opening processes", pid - pids + 1, arrlen(pids));
        struct target *target = open_target(*pid);
        if (target)
            arrput(targets, target);
    }
    if (targets)
        watch(targets, interval_ns, asks_ras);
    struct trace_file *traces = NULL;
    FOR_EACH (target, targets) {
        synthetic_add(&target->trace, KIND_ATTACHED, &target->attached, sizeof target->attached, NULL);
        arrput(traces, synthetic_finish(&target->trace, instant_ago(0), target->file_name));
        modules_close(target);
    }
    return traces;
}
