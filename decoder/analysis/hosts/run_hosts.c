#include "decoder/analysis/hosts/run_hosts.h"

#include "common/hash.h"
#include "decoder/base/parallel.h"
#include "decoder/job/comms.h"

static int by_host(const void *a, const void *b) {
    return strverscmp((*(struct process *const *)a)->identity.host,
                      (*(struct process *const *)b)->identity.host);
}

/* A host's processes mostly repeat each other's facts. */
static void add_new_facts(struct profile *profile, struct table *seen, const struct fact *facts) {
    FOR_EACH_PTR (fact, facts) {
        uint64_t key = hash_bytes(hash_mix(0, fact->record.kind), fact->record.text, fact->record.text_bytes);
        if (!table_number(seen, key))
            profile_add_record(profile, &fact->record);
        table_set(seen, key, true);
    }
}

static void free_entries(struct profile_entry *entries) {
    FOR_EACH_ENTRY (entry, entries) {
        FOR_EACH (value, entry->values)
            release((void *)value);
        arrfree(entry->values);
        release((void *)entry->unread);
    }
    shfree(entries);
}

static struct profile profile_of(struct process *const *processes, size_t count) {
    struct profile profile = {.name = processes[0]->identity.host};
    struct table seen = {0};
    for (size_t i = 0; i < count; i++) {
        uint32_t mark = facts_mark(processes[i]->facts);
        add_new_facts(&profile, &seen, facts_of_kind(processes[i]->facts, KIND_VARIABLE));
        add_new_facts(&profile, &seen, facts_of_kind(processes[i]->facts, KIND_LIBRARY));
        add_new_facts(&profile, &seen, facts_of_kind(processes[i]->facts, KIND_HOST_FACT));
        facts_drop_cache(processes[i]->facts, mark);
    }
    table_free(&seen);
    struct profile result = comparable(&profile);
    free_entries(profile.entries);
    return result;
}

/* Equal profiles share their entries: a large job has thousands of hosts, and few kinds of host. */
static struct profile share_entries(struct table *known, struct profile profile) {
    uint64_t key = 0;
    FOR_EACH_ENTRY (entry, profile.entries) {
        key = hash_text(hash_text(hash_mix(key, arrlenu(entry->values)), entry->key), entry->unread ?: "");
        FOR_EACH (value, entry->values)
            key = hash_text(key, value);
    }
    struct profile_entry *same = table_pointer(known, key);
    if (same)
        free_entries(profile.entries);
    profile.entries = same ?: profile.entries;
    table_point(known, key, profile.entries);
    return profile;
}

struct host_work {
    struct process **processes; /* by host */
    size_t *starts;             /* where each host's begin, and then their end */
    struct profile *hosts;
    struct table known[MAX_WORKERS];
};

static void profile_host(void *context, int worker, size_t host) {
    struct host_work *work = context;
    size_t first = work->starts[host], end = work->starts[host + 1];
    work->hosts[host] = share_entries(&work->known[worker], profile_of(work->processes + first, end - first));
}

struct profile *run_hosts(const struct run *run) {
    struct process **processes = NULL;
    FOR_EACH (rank, run->ranks)
        if (rank->process)
            arrput(processes, rank->process);
    if (!processes)
        FOR_EACH (process, run->processes)
            arrput(processes, process);
    SORT(processes, by_host);
    struct host_work work = {.processes = processes};
    for (size_t i = 0; i < arrlenu(processes); i++)
        if (!i || by_host(&processes[i - 1], &processes[i]))
            arrput(work.starts, i);
    arrsetlen(work.hosts, arrlenu(work.starts));
    arrput(work.starts, arrlenu(processes));
    parallel_each("comparing hosts", arrlenu(work.hosts), profile_host, &work);
    for (int worker = 0; worker < MAX_WORKERS; worker++)
        table_free(&work.known[worker]);
    arrfree(work.starts);
    arrfree(processes);
    return work.hosts;
}

/* Whether buffers are shared depends on the kind of operation, not on the machine. */
static const char *plain_route(const char *route) {
    char *text = format("%s", ""), *copy = format("%s", route);
    for (char *rest = copy, *part; (part = strsep(&rest, "/"));)
        if (!strchr("0123456789", *part) && !equal(part, "Shared") && !ends_with(text, part))
            append(&text, "%s%s", *text ? "/" : "", part);
    release(copy);
    return text;
}

void member_connections(const struct member *member, struct connection **connections) {
    FOR_EACH_FACT (fact, member->process, KIND_TRANSPORT) {
        const struct transport_fields *fields = FACT(transport, fact);
        if (fields->comm != member->id || fields->receives || fields->transport < TRANSPORT_P2P ||
            fields->transport > TRANSPORT_PLUGIN)
            continue;
        const struct member *peer = comm_member(member->comm, (int)fields->peer);
        bool crosses = peer ? !same_host(member->process, peer->process) : fields->transport > TRANSPORT_SHM;
        APPEND(*connections, .member = member, .peer = peer, .transport = fields->transport,
               .route = plain_route(fact_text(fact, 0)), .crosses_hosts = crosses);
    }
}

struct connection *comm_connections(const struct comm *comm) {
    struct connection *connections = NULL;
    FOR_EACH (member, comm->members)
        member_connections(member, &connections);
    return connections;
}

const char *connections_text(const struct connection *connections) {
    struct profile places = {0};
    FOR_EACH_PTR (connection, connections)
        profile_add(&places, connection->crosses_hosts ? "between" : "within", connection->route);
    const char *within = profile_value(&places, "within"), *between = profile_value(&places, "between");
    char *text = within ? format("%s within a host", within) : NULL;
    if (between)
        append(&text, "%s%s between hosts", within ? " and " : "", between);
    return text;
}

const struct fact *member_gpu(const struct member *member) {
    FOR_EACH_FACT (fact, member->process, KIND_GPU)
        if (FACT(gpu, fact)->device == member->device)
            return fact;
    return NULL;
}
