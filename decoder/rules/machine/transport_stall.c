#include "decoder/rules/machine/transport_stall.h"

#include "decoder/analysis/links.h"
#include "decoder/analysis/markers.h"
#include "decoder/rules/machine/transport_advice.h"
#include "decoder/rules/words.h"

#include <inttypes.h>

enum { MOST_LINKS_SHOWN = 3 };

struct stall {
    const struct stuck_link *links;
    bool blames_links;
    bool has_worked; /* the communicator has finished an operation */
};

static const char *host_of(const struct member *member) {
    return member->process->identity.host;
}

static bool is_on_every_link(const struct stuck_link *links, const struct member *end) {
    FOR_EACH_PTR (link, links)
        if (!same_host(link->from->process, end->process) && !same_host(link->to->process, end->process))
            return false;
    return true;
}

/* A member on the one host at which all the links meet, or NULL. */
static const struct member *hub_of(const struct stuck_link *links) {
    bool is_from = is_on_every_link(links, links->from), is_to = is_on_every_link(links, links->to);
    if (is_from == is_to)
        return NULL;
    return is_from ? links->from : links->to;
}

static struct rank **link_ends(const struct stuck_link *links) {
    const struct member *hub = hub_of(links);
    struct rank **ends = NULL;
    FOR_EACH_PTR (link, links) {
        if (!hub || same_host(link->from->process, hub->process))
            arrput(ends, link->from->rank);
        if (!hub || same_host(link->to->process, hub->process))
            arrput(ends, link->to->rank);
    }
    return ranks_without_repeats(ends);
}

static void describe_dead_links(struct description *out, const struct stuck_link *links, const char *what) {
    const char *where = "on several links", *address = shell_word(record_text(&links->socket->record, 1));
    if (hub_of(links))
        where = format("between %s and its peers", host_of(hub_of(links)));
    else if (is_on_every_link(links, links->from))
        where = format("between %s and %s", host_of(links->from), host_of(links->to));
    out->summary = format("%s does not finish: no data gets through %s", what, where);
    out->cause = "The network drops their packets: a link or a switch has failed, a firewall is in the way, "
                 "or the MTUs disagree.";
    add_advice(out, "on %s: ping -c3 %s; tracepath -n %s", host_word(links->from->process), address, address);
}

/* Only markers can show that no GPU is held up by other work. */
static void describe_gpus(struct description *out, const struct comm *comm, bool has_worked) {
    bool are_cleared = true;
    FOR_EACH (member, comm->members) {
        struct gpu_progress gpu = gpu_progress_of(member);
        are_cleared &= gpu.place != GPU_UNKNOWN && gpu.place != GPU_BEFORE && !gpu.is_vague;
    }
    if (are_cleared) {
        add_evidence(out, "markers: no GPU is stuck in earlier work");
        return;
    }
    out->cause = format("%s A GPU that is stuck in earlier work would look the same.", out->cause);
    if (has_worked && !(comm->members[0]->process->shows & SHOWS_GPU_PROGRESS))
        add_advice(out,
                   "to tell a stuck GPU from a link next time (experimental): export RANKTRACE_MARKERS=1");
}

static void describe(const struct finding *finding, struct description *out) {
    const struct stall *stall = finding->lead->details;
    struct sync_point point = *finding->lead->blocker->sync_point;
    const struct comm *comm = point.comm;
    const struct connection *connections = comm_connections(comm);
    if (point.kind == WAIT_WORK) {
        point.op = earliest_op_on_gpu(comm) ?: point.op;
        add_evidence(out, "%s %s", comm->name,
                     stall->has_worked ? "has finished operations before"
                                       : "was never seen to finish an operation");
    }
    add_details(out, stall->blames_links ? "dead-links" : "no-progress", "{so sb}", "sync_point",
                json_sync_point(&point), "has_worked", stall->has_worked);
    if (connections)
        add_evidence(out, "NCCL chose %s", connections_text(connections));
    else if (comm->backend->uses_gpu)
        add_evidence(out, "its members are on %s; no transport was seen to connect",
                     comm_spans_hosts(comm) ? "several hosts" : "one host");
    for (ptrdiff_t i = 0; i < min64(arrlen(stall->links), MOST_LINKS_SHOWN); i++) {
        const struct stuck_link *link = &stall->links[i];
        add_evidence(
            out, "TCP from %s (%s, %s) to %s (%s, %s): %s unacknowledged after %" PRId64 " retransmissions",
            rank_text(link->from->rank), host_of(link->from), record_text(&link->socket->record, 0),
            rank_text(link->to->rank), host_of(link->to), record_text(&link->socket->record, 1),
            bytes_text((double)FACT(tcp_socket, link->socket)->unacknowledged), link->retransmissions);
    }
    if (stall->blames_links) {
        describe_dead_links(out, stall->links, sync_point_text(&point));
        return;
    }
    out->summary = format("every member has reached %s, and it does not finish", sync_point_text(&point));
    advise_on_transports(out, &point, connections);
    if (comm->backend->uses_gpu && point.kind == WAIT_WORK)
        describe_gpus(out, comm, stall->has_worked);
    if (out->analysis->dump_flags & FLIGHT_BATCHES_GUESSED) {
        out->cause =
            "The data does not move. Or these sends and receives are not one batch, and wait for each other.";
        arrins(out->advice, 0,
               "see whether two ranks both receive first, or both send first, outside one batch");
    }
}

void detect_transport_stall(const struct analysis *analysis, struct candidate **found) {
    const struct blocker *blocker = graph_first_stall(&analysis->graph);
    if (!blocker)
        return;
    const struct comm *comm = blocker->sync_point->comm;
    struct stall *stall =
        NEW(struct stall, .links = stuck_links(comm), .has_worked = comm_has_finished_any(comm));
    stall->blames_links = stall->links && uses_sockets(blocker->sync_point);
    PROPOSE(found, .code = CODE_TRANSPORT_STALL,
            .doubts = analysis->dump_flags & FLIGHT_BATCHES_GUESSED ? DOUBT_RIVAL_CAUSES : DOUBT_INFERRED,
            .details = stall, .describe = describe, .blocker = blocker);
    if (stall->blames_links)
        (*found)->suspects = link_ends(stall->links);
    else if (!stall->has_worked) /* so the fault is in the set-up, which they all share */
        FOR_EACH (member, comm->members)
            arrput((*found)->suspects, member->rank);
}
