#include "preload/observe/stopped_peers.h"

#include "common/files.h"
#include "common/procfs.h"
#include "common/trace_name.h"
#include "preload/record/ring.h"
#include "preload/record/ring_file.h"

#include <unistd.h>

#define FIRST_SEARCH (2 * SECOND)
enum { MOST_STOPPED = 32 };

static struct {
    int64_t searched_ns;
    size_t count;
    struct peer {
        pid_t pid;
        uint64_t start_ticks;
        int64_t since_ns;
    } stopped[MOST_STOPPED];
} peers PER_PROCESS;

static void record(const struct peer *peer, bool has_ended) {
    record_fact(KIND_SEEN_STOPPED,
                FIELDS(stopped, .pid = peer->pid, .start_ticks = (int64_t)peer->start_ticks,
                       .stopped_ms = (clock_ns(CLOCK_MONOTONIC) - peer->since_ns) / MILLISECOND,
                       .has_ended = has_ended),
                NULL);
}

static bool is_stopped(pid_t pid, struct proc_stat *stat) {
    return proc_stat(pid, 0, stat) && (stat->state == 'T' || stat->state == 't');
}

static void visit_ring(void *unused UNUSED, const char *name) {
    pid_t pid = name_has_suffix(name, RING_SUFFIX) ? trace_name_pid(name) : 0;
    struct proc_stat stat;
    for (size_t i = 0; i < peers.count; i++)
        if (peers.stopped[i].pid == pid)
            return;
    if (!pid || peers.count == MOST_STOPPED || !is_stopped(pid, &stat))
        return;
    peers.stopped[peers.count] = (struct peer){pid, stat.start_ticks, clock_ns(CLOCK_MONOTONIC)};
    record(&peers.stopped[peers.count++], false);
}

void stopped_peers_check(int64_t last_progress_ns) {
    for (size_t i = peers.count; i--;) {
        struct proc_stat stat;
        if (is_stopped(peers.stopped[i].pid, &stat) && stat.start_ticks == peers.stopped[i].start_ticks)
            continue;
        record(&peers.stopped[i], true);
        peers.stopped[i] = peers.stopped[--peers.count];
    }
    int64_t now = clock_ns(CLOCK_MONOTONIC), idle_ns = now - last_progress_ns,
            half_stall_ns = (int64_t)settings.stall_ms * MILLISECOND / 2;
    bool is_due = (idle_ns >= FIRST_SEARCH && now - peers.searched_ns >= idle_ns / 2) ||
                  (idle_ns >= half_stall_ns && now - peers.searched_ns >= half_stall_ns);
    const char *folder = ring_file_temporary_folder() ?: ring_file_usual_folder();
    if (!is_due || !folder || settings.disabled & FAMILY_SNAPSHOTS)
        return;
    peers.searched_ns = now;
    if (proc_own_pid() == getpid()) /* else /proc has other processes under the rings' pids */
        directory_each(folder, visit_ring, NULL);
}
