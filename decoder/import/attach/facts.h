/* A process's variables, limits and sockets, and its host. */
#pragma once

#include "common/host/tcp.h"
#include "decoder/import/attach/target.h"

void variables_read(struct target *target);
const char *target_variable(const struct target *target, const char *name); /* or NULL */
void facts_record(struct target *target);
void connections_record(struct target *target, int64_t snapshot);
bool target_holds_socket(const struct target *target, uint64_t inode);

/* An array of this network namespace's established connections, or else of its listeners. */
struct tcp_connection *list_tcp_sockets(bool established);
