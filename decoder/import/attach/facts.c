#include "decoder/import/attach/facts.h"

#include "common/hash.h"
#include "common/host/facts.h"
#include "common/host/variables.h"
#include "decoder/base/proc_status.h"
#include "decoder/import/attach/modules.h"

#include <dirent.h>
#include <unistd.h>

enum { MOST_VARIABLES = 8192, LONGEST_ENTRY = 1024, PAGE_BYTES = 4096 };

static void add_variable(void *context, const char *entry) {
    struct target *target = context;
    size_t length = strcspn(entry, "=");
    char *name = format("%.*s", (int)length, entry);
    if (entry[length] && variable_use(name, entry + length + 1) != VARIABLE_IGNORED)
        APPEND(target->variables, .name = name, .value = format("%s", entry + length + 1));
}

/* The page after a text may not be mapped. */
static void read_text(const struct target *target, uintptr_t address, char text[LONGEST_ENTRY + 1]) {
    size_t first = min64(LONGEST_ENTRY, (int64_t)(PAGE_BYTES - address % PAGE_BYTES));
    memset(text, 0, LONGEST_ENTRY + 1);
    if (target_read(target, address, text, first) && strlen(text) == first)
        target_read(target, address + first, text + first, LONGEST_ENTRY - first);
}

/* Programs and launchers that fork set RANK late, and /proc shows only what a process started with. */
void variables_read(struct target *target) {
    uintptr_t list = 0, entry = 0, symbol = target_symbol(target, "__environ");
    if (!symbol || !target_read(target, symbol, &list, sizeof list) || !list) {
        proc_each_variable(target->pid, add_variable, target);
        return;
    }
    for (size_t i = 0;
         i < MOST_VARIABLES && target_read(target, list + i * sizeof entry, &entry, sizeof entry) && entry;
         i++) {
        char text[LONGEST_ENTRY + 1];
        read_text(target, entry, text);
        add_variable(target, text);
    }
}

const char *target_variable(const struct target *target, const char *name) {
    FOR_EACH_PTR (variable, target->variables)
        if (equal(variable->name, name))
            return variable->value;
    return NULL;
}

static void record_host_fact(void *context, const char *name, const char *value, int error) {
    struct target *target = context;
    synthetic_add(&target->trace, KIND_HOST_FACT, FIELDS(host_fact, (int64_t)hash_text(0, name), error),
                  TEXTS(name, value));
}

void facts_record(struct target *target) {
    FOR_EACH_PTR (variable, target->variables)
        synthetic_add(&target->trace, KIND_VARIABLE,
                      FIELDS(variable, (int64_t)hash_text(0, variable->name), true),
                      TEXTS(variable->name, variable->value));
    host_facts_read_for(target->pid, record_host_fact, target);
}

static void collect_socket(void *array, const struct tcp_connection *socket) {
    arrput(*(struct tcp_connection **)array, *socket);
}

struct tcp_connection *list_tcp_sockets(bool established) {
    struct tcp_connection *sockets = NULL;
    (established ? tcp_each_connection : tcp_each_listener)("", collect_socket, &sockets);
    return sockets;
}

static struct table socket_inodes(pid_t pid) {
    struct table inodes = {0};
    DIR *folder = opendir(format("/proc/%d/fd", pid));
    if (!folder)
        return inodes;
    for (struct dirent *entry = readdir(folder); entry; entry = readdir(folder)) {
        char link[48] = "";
        if (readlinkat(dirfd(folder), entry->d_name, link, sizeof link - 1) > 0 &&
            starts_with(link, "socket:["))
            table_set(&inodes, proc_number(link, "socket:["), true);
    }
    closedir(folder);
    return inodes;
}

bool target_holds_socket(const struct target *target, uint64_t inode) {
    struct table inodes = socket_inodes(target->pid);
    bool holds = table_number(&inodes, inode);
    table_free(&inodes);
    return holds;
}

/* Those with something queued come first, since there may be more than are kept. */
void connections_record(struct target *target, int64_t snapshot) {
    struct table inodes = socket_inodes(target->pid);
    struct tcp_connection *all = list_tcp_sockets(true), *own = NULL;
    FOR_EACH_PTR (socket, all) {
        ptrdiff_t at = socket->unacknowledged || socket->unread ? 0 : arrlen(own);
        if (table_number(&inodes, socket->inode))
            arrins(own, at, *socket);
    }
    synthetic_add_overflow(&target->trace, OVERFLOW_TCP_SOCKETS, kind_info(KIND_TCP_SOCKET)->max_retained,
                           arrlen(own));
    for (int64_t slot = 0; slot < min64(arrlen(own), kind_info(KIND_TCP_SOCKET)->max_retained); slot++) {
        const struct tcp_connection *connection = &own[slot];
        synthetic_add(&target->trace, KIND_TCP_SOCKET,
                      FIELDS(tcp_socket, .slot = slot, .snapshot = snapshot, .port = connection->port,
                             .peer_port = connection->peer_port,
                             .unacknowledged = (int64_t)connection->unacknowledged,
                             .unread = (int64_t)connection->unread, .retransmits = connection->retransmits,
                             .probes = connection->probes),
                      TEXTS(connection->address, connection->peer_address));
    }
    table_free(&inodes);
    arrfree(all);
    arrfree(own);
}
