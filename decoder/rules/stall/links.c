/* Finds the link that stopped, from the TCP state in the members' last snapshots. */
#include "common/hash.h"
#include "decoder/rules/stall/stall.h"
#include "decoder/rules/words.h"

#include <inttypes.h>

/* TCP doubles its timeout each time, so this many in a row is silence, not congestion. */
enum { UNANSWERED = 3, MOST_DETAILED = 3 };

static bool is_current(const struct process *process, const struct fact *fact) {
    return process->snapshot.ns && fact->record.time_ns >= process->snapshot.ns;
}

/* The same from either end, if `reversed` is set at one. */
static uint64_t ends_key(const struct fact *fact, bool reversed) {
    const struct tcp_socket_fields *socket = FACT(tcp_socket, fact);
    uint64_t own = hash_text(hash_mix(0, socket->port), record_text(&fact->record, 0));
    uint64_t peer = hash_text(hash_mix(0, socket->peer_port), record_text(&fact->record, 1));
    return reversed ? hash_mix(hash_mix(0, peer), own) : hash_mix(hash_mix(0, own), peer);
}

static int64_t unanswered(const struct fact *fact) {
    const struct tcp_socket_fields *socket = FACT(tcp_socket, fact);
    return socket->unacknowledged > 0 ? max64(socket->retransmits, socket->probes) : 0;
}

struct stuck_link *stuck_links(const struct comm *comm) {
    struct {
        uint64_t key;
        struct stuck_link value;
    } *senders = NULL;
    FOR_EACH (member, comm->members)
        FOR_EACH_FACT (fact, member->process, KIND_TCP_SOCKET)
            if (is_current(member->process, fact) && unanswered(fact) >= UNANSWERED)
                hmput(senders, ends_key(fact, false), ((struct stuck_link){member, NULL, fact}));
    if (!senders)
        return NULL;
    FOR_EACH (member, comm->members)
        FOR_EACH_FACT (fact, member->process, KIND_TCP_SOCKET) {
            ptrdiff_t at = hmgeti(senders, ends_key(fact, true));
            if (at >= 0 && senders[at].value.from->process != member->process)
                senders[at].value.to = member;
        }
    struct stuck_link *links = NULL;
    FOR_EACH_ENTRY (sender, senders) {
        bool is_repeat =
            links && arrlast(links).from == sender->value.from && arrlast(links).to == sender->value.to;
        if (sender->value.to && !is_repeat)
            arrput(links, sender->value);
    }
    hmfree(senders);
    return links;
}

static const char *host_of(const struct member *member) {
    return member->process->identity.host;
}

void links_say(struct finding *finding, const struct stuck_link *links) {
    for (ptrdiff_t i = 0; i < min64(arrlen(links), MOST_DETAILED); i++) {
        const struct record *socket = &links[i].socket->record;
        finding_say(finding,
                    "TCP from %s (%s, %s) to %s (%s, %s): %s unacknowledged after %" PRId64
                    " retransmissions",
                    rank_text(links[i].from->rank), host_of(links[i].from), record_text(socket, 0),
                    rank_text(links[i].to->rank), host_of(links[i].to), record_text(socket, 1),
                    bytes_text((double)FACT(tcp_socket, links[i].socket)->unacknowledged),
                    unanswered(links[i].socket));
    }
}

static bool is_on_every_link(const struct stuck_link *links, const struct member *end) {
    FOR_EACH_PTR (link, links)
        if (!same_host(link->from->process, end->process) && !same_host(link->to->process, end->process))
            return false;
    return true;
}

static int by_index(const void *a, const void *b) {
    return COMPARE((*(struct rank *const *)a)->index, (*(struct rank *const *)b)->index);
}

static struct rank **ends_on(const struct stuck_link *links, const struct process *host) {
    struct rank **ends = NULL, **distinct = NULL;
    FOR_EACH_PTR (link, links)
        for (int side = 0; side < 2; side++) {
            const struct member *end = side ? link->to : link->from;
            if (!host || same_host(end->process, host))
                arrput(ends, end->rank);
        }
    SORT(ends, by_index);
    FOR_EACH (rank, ends)
        if (!distinct || arrlast(distinct) != rank)
            arrput(distinct, rank);
    arrfree(ends);
    return distinct;
}

void links_blame(struct finding *finding, const struct stuck_link *links, const char *sync_point) {
    const struct member *from = links->from, *to = links->to;
    bool from_shared = is_on_every_link(links, from), to_shared = is_on_every_link(links, to);
    bool has_hub = from_shared != to_shared;
    const struct member *hub = from_shared ? from : to;
    finding->suspects = ends_on(links, has_hub ? hub->process : NULL);
    finding->summary =
        format("%s does not finish: %s", sync_point,
               has_hub       ? format("no data gets through between %s and its peers", host_of(hub))
               : from_shared ? format("no data gets through between %s and %s", host_of(from), host_of(to))
                             : "no data gets through on several links");
    finding->cause =
        "The network drops their packets: a link or a switch has failed, a firewall is in the way, "
        "or the MTUs disagree.";
    const char *address = shell_word(record_text(&links->socket->record, 1));
    finding_advise(finding, "on %s: ping -c3 %s; tracepath -n %s", shell_word(host_of(from)), address,
                   address);
}
