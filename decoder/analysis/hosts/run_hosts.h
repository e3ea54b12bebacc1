/* The hosts of a run, and how NCCL joined its ranks. */
#pragma once

#include "decoder/analysis/hosts/profile.h"
#include "decoder/job/model.h"

/* An array of comparable profiles, by name. Only ranks count, unless the run has none. */
struct profile *run_hosts(const struct run *run);

/* One direction between two members. */
struct connection {
    const struct member *member, *peer; /* `peer` is NULL if it left no trace */
    enum transport transport;
    const char *route; /* in NCCL's words, less device numbers: P2P/CUMEM, NET/IB/GDRDMA */
    bool crosses_hosts;
};

/* Adds to an array those over which the member sends. NCCL makes each at its first use. */
void member_connections(const struct member *member, struct connection **connections);
struct connection *comm_connections(const struct comm *comm);

/* "P2P/CUMEM within a host and NET/Socket between hosts", or NULL if there are none. */
const char *connections_text(const struct connection *connections);

/* The `gpu` fact of its device, or NULL. */
const struct fact *member_gpu(const struct member *member);
