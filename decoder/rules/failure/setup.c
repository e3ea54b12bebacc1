/* Rendezvous faults that one process's records show: a port, an interface or a name. */
#include "decoder/rules/failure/trouble.h"

#include <errno.h>
#include <inttypes.h>
#include <net/if.h>
#include <netdb.h>

enum { RAS_PORT = 28028 }; /* NCCL does without it */

/* The first process of the run on another host, or NULL. */
static const struct process *remote_peer(const struct scene *scene, const struct process *process) {
    FOR_EACH (other, scene->verdict->run->processes)
        if (other->role == ROLE_RANK && !same_network(other, process))
            return other;
    return NULL;
}

void advise_interface(struct trouble *trouble, const struct process *process, const struct process *peer,
                      const char *variable) {
    const struct fact *interface = interface_towards(process, peer);
    trouble_say(trouble, "the interfaces on %s are %s", process->identity.host, interfaces_text(process));
    if (!interface)
        return;
    trouble_advise(trouble, "on %s, %s", shell_word(process->identity.host),
                   export_advice(variable, interface_name(interface)));
    if (address_is_loopback(interface_address(interface)))
        trouble_advise(
            trouble,
            "that serves while all ranks are on one host; this one has no other interface that is up");
}

/* Whether a call that failed at `ns` was the last thing that the process tried. */
static bool stopped_it(const struct scene *scene, const struct ending *ending, int64_t ns, int64_t site) {
    const struct fact *error = lasting_nccl_error(scene, ending);
    if (error)
        return error->first_ns >= ns && error->first_ns - ns < SECOND;
    return ending_follows_closely(ending, ns, site);
}

/* ---- Ports ---- */

static bool got_round(const struct process *process, const struct fact *failure) {
    const struct socket_fields *failed = FACT(socket, failure);
    FOR_EACH_FACT (fact, process, KIND_LISTEN)
        if (!FACT(socket, fact)->error && fact->record.time_ns > failure->record.time_ns)
            return true;
    FOR_EACH_FACT (fact, process, KIND_CONNECTED)
        if (!FACT(socket, fact)->error && fact->record.time_ns > failure->record.time_ns &&
            FACT(socket, fact)->port == failed->port)
            return true;
    return false;
}

static struct trouble *describe_taken_port(struct scene *scene, const struct process *process,
                                           const struct fact *fact) {
    const struct socket_fields *socket = FACT(socket, fact);
    struct trouble *trouble =
        trouble_new(&code_port_in_use, fact->record.time_ns, process_stack(process, socket->site),
                    "could not listen on port %" PRId64 ", which is in use", socket->port);
    const struct listener *all = network_listeners(&scene->network, socket->port), *holder = NULL;
    FOR_EACH_PTR (listener, all)
        if (same_network(listener->process, process) && listener->since_ns < fact->record.time_ns)
            holder = listener;
    if (holder)
        trouble_say(trouble, "%s was listening there already",
                    holder->process == process ? "the same process" : process_title(holder->process));
    trouble->cause =
        holder ? "The job opens that port twice, as when two processes both take themselves for rank 0."
               : "Another job on that host uses the port, or a process of an earlier run is still alive.";
    trouble_advise(trouble, "on %s, see what holds it: ss -ltnp 'sport = :%" PRId64 "'",
                   shell_word(process->identity.host), socket->port);
    int other = (int)(socket->port % 65535 + 1);
    if (process->role == ROLE_LAUNCHER)
        trouble_advise(
            trouble, "or give the launcher another port on every host: torchrun --master-port %d ...", other);
    else
        trouble_advise(trouble, "or use another port for every rank; %s",
                       export_advice("MASTER_PORT", format("%d", other)));
    return trouble;
}

const char *name_that_gave(const struct process *process, const char *address) {
    FOR_EACH_FACT (fact, process, KIND_LOOKED_UP)
        if (equal(record_text(&fact->record, 1), address) && !equal(record_text(&fact->record, 0), address))
            return record_text(&fact->record, 0);
    return NULL;
}

static struct trouble *describe_foreign_address(struct scene *scene, const struct process *process,
                                                const struct fact *fact) {
    const char *address = record_text(&fact->record, 0), *name = name_that_gave(process, address);
    struct trouble *trouble =
        trouble_new(name ? &code_name_resolution : &code_bad_interface, fact->record.time_ns,
                    process_stack(process, FACT(socket, fact)->site),
                    "could not listen on %s, which is not an address of that host", address);
    if (name) {
        trouble_say(trouble, "the address is what the name '%s' resolves to", name);
        trouble->cause = "/etc/hosts or DNS holds an old address for that name.";
    }
    advise_interface(trouble, process, remote_peer(scene, process), "GLOO_SOCKET_IFNAME");
    return trouble;
}

struct trouble *examine_bind(struct scene *scene, const struct ending *ending) {
    const struct process *process = ending->process;
    const struct fact *last = NULL;
    static const unsigned kinds[] = {KIND_BIND, KIND_LISTEN};
    for (size_t i = 0; i < COUNT(kinds); i++)
        FOR_EACH_FACT (fact, process, kinds[i]) {
            const struct socket_fields *socket = FACT(socket, fact);
            if ((socket->error == EADDRINUSE || socket->error == EADDRNOTAVAIL) && socket->port != RAS_PORT &&
                stopped_it(scene, ending, fact->record.time_ns, socket->site) && !got_round(process, fact) &&
                (!last || socket->error == EADDRINUSE))
                last = fact;
        }
    if (!last)
        return NULL;
    const struct socket_fields *socket = FACT(socket, last);
    struct trouble *trouble =
        (socket->error == EADDRINUSE ? describe_taken_port : describe_foreign_address)(scene, process, last);
    arrins(trouble->evidence, 0,
           format("%s to %s failed: %s", kind_info(last->record.kind)->name,
                  endpoint_text(record_text(&last->record, 0), socket->port), errno_text(socket->error)));
    trouble->is_local = true;
    return trouble;
}

/* ---- Interfaces ---- */

static bool has_interface(const struct process *process, const char *name, size_t length, bool exactly,
                          bool with_address) {
    FOR_EACH_FACT (fact, process, KIND_INTERFACE)
        if (!strncmp(interface_name(fact), name, length) && (!exactly || !interface_name(fact)[length]) &&
            (!with_address || *interface_address(fact)))
            return true;
    return false;
}

/* Gloo needs each of the names in its list. Returns the first that is of no use, or NULL. */
static const char *missing_for_gloo(const struct process *process, const char *list) {
    for (size_t length; *list; list += length + (list[length] == ',')) {
        length = strcspn(list, ",");
        if (!has_interface(process, list, length, true, true))
            return format("%.*s", (int)length, list);
    }
    return NULL;
}

static const struct fact *listing_by(const struct process *process, enum asker asker) {
    FOR_EACH_FACT (fact, process, KIND_NETWORK)
        if (FACT(network, fact)->asker == asker)
            return fact;
    return NULL;
}

static struct trouble *examine_gloo_interface(struct scene *scene, const struct ending *ending) {
    const struct process *process = ending->process;
    const struct fact *listing = listing_by(process, ASKER_TORCH);
    const char *wanted = process_variable(process, "GLOO_SOCKET_IFNAME");
    const char *missing = listing && wanted ? missing_for_gloo(process, wanted) : NULL;
    if (!missing || !ending_follows(ending, listing->record.time_ns, FACT(network, listing)->site) ||
        process->last_progress_ns > listing->record.time_ns)
        return NULL;
    bool exists = has_interface(process, missing, strlen(missing), true, false);
    struct trouble *trouble = trouble_new(&code_bad_interface, listing->record.time_ns,
                                          process_stack(process, FACT(network, listing)->site),
                                          "told Gloo to use the interface '%s', which %s", missing,
                                          exists ? "has no address" : "does not exist");
    trouble_say(trouble, "GLOO_SOCKET_IFNAME is '%s'", wanted);
    advise_interface(trouble, process, remote_peer(scene, process), "GLOO_SOCKET_IFNAME");
    return trouble;
}

/* NCCL's list holds prefixes, or after "=" whole names. After "^" it says what to leave out. */
static bool nccl_finds_interface(const struct process *process, const char *filter) {
    bool excludes = *filter == '^', exactly = filter[excludes] == '=';
    FOR_EACH_FACT (fact, process, KIND_INTERFACE) {
        bool matches = false;
        const char *list = filter + excludes + exactly, *name = interface_name(fact);
        for (size_t length; *list; list += length + (list[length] == ',')) {
            length = strcspn(list, ",:");
            matches |= !strncmp(name, list, length) && (!exactly || !name[length]);
            length = strcspn(list, ",");
        }
        if (matches != excludes && *interface_address(fact) && FACT(interface, fact)->flags & IFF_UP)
            return true;
    }
    return false;
}

static struct trouble *examine_nccl_interface(struct scene *scene, const struct ending *ending) {
    const struct process *process = ending->process;
    const struct fact *listing = listing_by(process, ASKER_NCCL), *error = lasting_nccl_error(scene, ending);
    const char *filter = process_variable(process, "NCCL_SOCKET_IFNAME");
    if (!listing || !filter || !*filter || nccl_finds_interface(process, filter) ||
        !(error || ending_follows(ending, listing->record.time_ns, FACT(network, listing)->site)))
        return NULL;
    struct trouble *trouble =
        trouble_new(&code_bad_interface, listing->record.time_ns,
                    process_stack(process, error ? FACT(error, error)->site : FACT(network, listing)->site),
                    "gave NCCL no usable interface: NCCL_SOCKET_IFNAME is '%s'", filter);
    trouble_quote_nccl(trouble, process, error);
    advise_interface(trouble, process, remote_peer(scene, process), "NCCL_SOCKET_IFNAME");
    return trouble;
}

struct trouble *examine_interface(struct scene *scene, const struct ending *ending) {
    struct trouble *trouble = examine_gloo_interface(scene, ending) ?: examine_nccl_interface(scene, ending);
    if (trouble)
        trouble->is_local = true;
    return trouble;
}

/* ---- Names ---- */

static bool resolved_later(const struct process *process, const struct fact *failure) {
    FOR_EACH_FACT (fact, process, KIND_LOOKED_UP)
        if (!FACT(socket, fact)->error &&
            FACT(socket, fact)->address_hash == FACT(socket, failure)->address_hash &&
            fact->record.time_ns > failure->record.time_ns - SECOND)
            return true;
    return false;
}

static bool is_master_name(const struct process *process, const char *name) {
    const struct fact *store = process_fact(process, KIND_STORE_OPEN);
    return equal(name, process_variable(process, "MASTER_ADDR")) ||
           (store && equal(name, record_text(&store->record, 0)));
}

static bool is_own_name(const struct process *process, const char *name) {
    const struct fact *network = process_fact(process, KIND_NETWORK);
    return equal(name, process->identity.host) || (network && equal(name, record_text(&network->record, 0)));
}

const struct fact *own_name_lookup(const struct process *process) {
    const struct fact *last = NULL;
    FOR_EACH_FACT (fact, process, KIND_LOOKED_UP)
        if (is_own_name(process, record_text(&fact->record, 0)) &&
            (!last || fact->record.time_ns > last->record.time_ns))
            last = fact;
    return last;
}

bool keeps_failing(const struct ending *ending, const struct fact *fact, int64_t since_ns) {
    const struct process *process = ending->process;
    if (process->last_progress_ns > fact->record.time_ns || recovered_after(process, fact->record.time_ns))
        return false;
    return ending_gave_up(ending) || ending->ns - since_ns >= process->stall_ns;
}

static void advise_on_master_name(struct trouble *trouble, const struct process *process, const char *name) {
    const struct process *master =
        process->world && process->world->size > 0 ? process->world->ranks[0]->process : NULL;
    const struct fact *interface = master ? interface_towards(master, process) : NULL;
    trouble_advise(trouble, "on %s, check the name: getent hosts %s", shell_word(process->identity.host),
                   shell_word(name));
    if (interface)
        trouble_advise(trouble, "or use rank 0's address; %s",
                       export_advice("MASTER_ADDR", interface_address(interface)));
}

struct trouble *examine_lookup(struct scene *scene, const struct ending *ending) {
    const struct process *process = ending->process;
    FOR_EACH_FACT (fact, process, KIND_LOOKED_UP) {
        const struct socket_fields *lookup = FACT(socket, fact);
        const char *name = record_text(&fact->record, 0);
        bool is_master = is_master_name(process, name) && process->store_opened_ns == NEVER;
        if (!lookup->error || fact->first_ns > ending->ns || resolved_later(process, fact) ||
            !(is_master ? keeps_failing(ending, fact, fact->first_ns)
                        : stopped_it(scene, ending, fact->record.time_ns, lookup->site) &&
                              !got_round(process, fact)))
            continue;
        bool is_own = is_own_name(process, name);
        struct trouble *trouble =
            trouble_new(&code_name_resolution, fact->first_ns, process_stack(process, lookup->site),
                        "could not resolve %s'%s'",
                        is_own      ? "the host's own name, "
                        : is_master ? "the master's name, "
                                    : "",
                        name);
        trouble->is_local = true;
        trouble_say(trouble, "getaddrinfo failed: %s", gai_strerror((int)lookup->error));
        if (is_master)
            advise_on_master_name(trouble, process, name);
        else if (is_own)
            advise_interface(trouble, process, remote_peer(scene, process), "GLOO_SOCKET_IFNAME");
        else
            trouble_advise(trouble, "on %s, check the name: getent hosts %s",
                           shell_word(process->identity.host), shell_word(name));
        if (is_own)
            trouble->cause = "The host's name is malformed, or is in neither /etc/hosts nor DNS.";
        return trouble;
    }
    return NULL;
}
