#include "decoder/rules/failure/network.h"

#include <arpa/inet.h>
#include <inttypes.h>
#include <net/if.h>

enum { INTERFACES_SHOWN = 5 };

static void index_run(struct network *network) {
    network->is_indexed = true;
    FOR_EACH (process, network->run->processes) {
        uint32_t mark = facts_mark(process->facts);
        FOR_EACH_FACT (fact, process, KIND_LISTEN) {
            const struct socket_fields *socket = FACT(socket, fact);
            if (socket->error)
                continue;
            struct listener *all = hmget(network->listeners, socket->port);
            arrput(all, ((struct listener){process, record_text(&fact->record, 0), (int)socket->port,
                                           fact->first_ns}));
            hmput(network->listeners, socket->port, all);
        }
        FOR_EACH_FACT (fact, process, KIND_LINK)
            hmput(network->diallers, FACT(link, fact)->ends_hash, process);
        facts_drop_cache(process->facts, mark);
    }
}

void network_free(struct network *network) {
    FOR_EACH_ENTRY (entry, network->listeners)
        arrfree(entry->value);
    hmfree(network->listeners);
    hmfree(network->diallers);
}

const struct listener *network_listeners(struct network *network, int64_t port) {
    if (!network->is_indexed)
        index_run(network);
    return hmget(network->listeners, port);
}

bool address_is_loopback(const char *address) {
    return starts_with(address, "127.") || equal(address, "::1");
}

bool address_is_wildcard(const char *address) {
    return equal(address, "0.0.0.0") || equal(address, "::");
}

bool same_network(const struct process *a, const struct process *b) {
    const struct fact *of_a = process_fact(a, KIND_NETWORK), *of_b = process_fact(b, KIND_NETWORK);
    if (!of_a || !of_b)
        return same_host(a, b);
    return equal(a->identity.boot_id, b->identity.boot_id) &&
           FACT(network, of_a)->net_namespace == FACT(network, of_b)->net_namespace;
}

const struct fact *interface_with(const struct process *owner, const char *address) {
    FOR_EACH_FACT (fact, owner, KIND_INTERFACE)
        if (equal(interface_address(fact), address))
            return fact;
    return NULL;
}

bool address_leads_to(const struct process *from, const char *address, const struct process *owner) {
    if (address_is_loopback(address) || address_is_wildcard(address) || interface_with(from, address))
        return same_network(from, owner);
    return interface_with(owner, address);
}

bool network_reached_by(const struct listener *listener, const struct process *from, const char *address) {
    return (address_is_wildcard(listener->address) || equal(listener->address, address)) &&
           address_leads_to(from, address, listener->process);
}

const struct listener *network_reached(struct network *network, const struct process *from,
                                       const char *address, int64_t port) {
    const struct listener *all = network_listeners(network, port), *found = NULL;
    FOR_EACH_PTR (listener, all)
        if (network_reached_by(listener, from, address))
            found = listener;
    return found;
}

struct process *network_peer(struct network *network, const struct process *process,
                             const struct fact *disconnect) {
    const struct disconnect_fields *fields = FACT(disconnect, disconnect);
    const struct listener *listener =
        network_reached(network, process, record_text(&disconnect->record, 0), fields->port);
    if (listener)
        return listener->process;
    struct process *dialler = hmget(network->diallers, fields->ends_hash);
    return dialler == process ? NULL : dialler;
}

static bool covers(const struct fact *interface, const char *address) {
    unsigned char own[16], other[16];
    int family = strchr(address, ':') ? AF_INET6 : AF_INET;
    int64_t bits = FACT(interface, interface)->prefix;
    if (bits < 1 || bits > (family == AF_INET ? 32 : 128) ||
        inet_pton(family, interface_address(interface), own) != 1 || inet_pton(family, address, other) != 1)
        return false;
    return !memcmp(own, other, bits / 8) &&
           (bits % 8 == 0 || (own[bits / 8] ^ other[bits / 8]) >> (8 - bits % 8) == 0);
}

bool is_on_subnet(const struct process *process, const char *address) {
    FOR_EACH_FACT (fact, process, KIND_INTERFACE)
        if (covers(fact, address))
            return true;
    return false;
}

static int merit(const struct fact *interface, const struct process *peer) {
    static const char *const private_names[] = {"docker", "virbr", "veth", "br-", "cni", "flannel", "cali"};
    const char *address = interface_address(interface);
    if (!*address || !(FACT(interface, interface)->flags & IFF_UP) || starts_with(address, "fe80:"))
        return 0;
    if (address_is_loopback(address))
        return 1;
    for (size_t i = 0; i < COUNT(private_names); i++)
        if (starts_with(interface_name(interface), private_names[i]))
            return 2;
    if (peer && interface_with(peer, address))
        return 2;
    return 3 + !strchr(address, ':') + 2 * (peer && is_on_subnet(peer, address));
}

const struct fact *interface_towards(const struct process *owner, const struct process *peer) {
    const struct fact *best = NULL;
    if (peer && same_network(owner, peer))
        peer = NULL;
    FOR_EACH_FACT (fact, owner, KIND_INTERFACE)
        if (merit(fact, peer) > (best ? merit(best, peer) : 0))
            best = fact;
    return best;
}

static bool is_first_of_name(const struct process *process, const struct fact *interface) {
    FOR_EACH_FACT (fact, process, KIND_INTERFACE)
        if (equal(interface_name(fact), interface_name(interface)))
            return fact == interface;
    return false;
}

char *interfaces_text(const struct process *process) {
    char *text = NULL;
    int count = 0;
    FOR_EACH_FACT (fact, process, KIND_INTERFACE)
        if (is_first_of_name(process, fact) && count++ < INTERFACES_SHOWN)
            append(&text, "%s%s (%s%s)", text ? ", " : "", interface_name(fact),
                   *interface_address(fact) ? interface_address(fact) : "no address",
                   FACT(interface, fact)->flags & IFF_UP ? "" : ", down");
    if (count > INTERFACES_SHOWN)
        append(&text, " and %d more", count - INTERFACES_SHOWN);
    return text ?: format("none that was recorded");
}

char *endpoint_text(const char *address, int64_t port) {
    return format(strchr(address, ':') ? "[%s]:%" PRId64 : "%s:%" PRId64, address, port);
}
