#include "preload/observe/host.h"

#include "common/buffer.h"
#include "common/hash.h"
#include "common/host/facts.h"
#include "common/host/tcp.h"
#include "common/procfs.h"
#include "preload/record/overflow.h"
#include "preload/record/polls.h"
#include "preload/record/ring.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

void host_record_fact(const char *name, const char *value, int error) {
    uint64_t name_hash = hash_text(0, name);
    if (poll_changed(hash_mix(KIND_HOST_FACT, name_hash), (int64_t)hash_text(error, value)))
        record_fact(KIND_HOST_FACT, FIELDS(host_fact, .name_hash = (int64_t)name_hash, .error = error),
                    TEXTS(name, value));
}

static void visit_fact(void *unused UNUSED, const char *name, const char *value, int error) {
    host_record_fact(name, value, error);
}

void host_record_facts(void) {
    if (!(settings.disabled & FAMILY_HOST))
        host_facts_read("", visit_fact, NULL);
}

enum { INODE_SLOTS = 1 << 16, MAX_INODES = INODE_SLOTS / 2 };

struct socket_scan {
    char folder[32];
    uint64_t *inodes; /* of this process's sockets, by open addressing */
    size_t inode_count;
    int64_t snapshot, recorded;
    struct buffer quiet; /* connections with nothing queued, which are recorded last, if there is room */
};

static uint64_t *inode_slot(const struct socket_scan *scan, uint64_t inode) {
    size_t index = hash_mix(0, inode) % INODE_SLOTS;
    while (scan->inodes[index] && scan->inodes[index] != inode)
        index = (index + 1) % INODE_SLOTS;
    return &scan->inodes[index];
}

static void note_descriptor(void *context, const char *number) {
    struct socket_scan *scan = context;
    char path[64], target[48] = "";
    snprintf(path, sizeof path, "%s/%s", scan->folder, number);
    uint64_t inode = readlink(path, target, sizeof target - 1) > 0 ? proc_number(target, "socket:[") : 0;
    if (inode && scan->inode_count++ < MAX_INODES)
        *inode_slot(scan, inode) = inode;
}

static void record_connection(struct socket_scan *scan, const struct tcp_connection *connection) {
    if (scan->recorded >= kind_info(KIND_TCP_SOCKET)->max_retained)
        overflow_count(OVERFLOW_TCP_SOCKETS, scan->recorded);
    else
        record_fact(KIND_TCP_SOCKET,
                    FIELDS(tcp_socket, .slot = scan->recorded++, .snapshot = scan->snapshot,
                           .port = connection->port, .peer_port = connection->peer_port,
                           .unacknowledged = (int64_t)connection->unacknowledged,
                           .unread = (int64_t)connection->unread, .retransmits = connection->retransmits,
                           .probes = connection->probes),
                    TEXTS(connection->address, connection->peer_address));
}

static void note_connection(void *context, const struct tcp_connection *connection) {
    struct socket_scan *scan = context;
    if (!*inode_slot(scan, connection->inode))
        return;
    if (connection->unacknowledged || connection->unread) {
        record_connection(scan, connection);
    } else if (buffer_reserve(&scan->quiet, sizeof *connection)) {
        memcpy(scan->quiet.data + scan->quiet.size, connection, sizeof *connection);
        scan->quiet.size += sizeof *connection;
    }
}

/* Through /proc, since this thread does not share the job's descriptors. */
void host_record_connections(int64_t snapshot) {
    struct buffer inodes = {0};
    if (settings.disabled & FAMILY_SOCKETS || !buffer_reserve(&inodes, INODE_SLOTS * sizeof(uint64_t)))
        return;
    struct socket_scan scan = {.inodes = (uint64_t *)inodes.data, .snapshot = snapshot};
    snprintf(scan.folder, sizeof scan.folder, "/proc/%d/fd", proc_own_pid());
    directory_each(scan.folder, note_descriptor, &scan);
    if (scan.inode_count)
        tcp_each_connection("", note_connection, &scan);
    for (size_t at = 0; at < scan.quiet.size; at += sizeof(struct tcp_connection))
        record_connection(&scan, (const struct tcp_connection *)(scan.quiet.data + at));
    buffer_free(&scan.quiet);
    buffer_free(&inodes);
}
