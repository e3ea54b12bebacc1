#include "decoder/cli/diff/compare.h"

#include "decoder/analysis/hosts/run_hosts.h"
#include "decoder/cli/diff/calls.h"

static void find_members(struct subject *subject) {
    FOR_EACH (rank, subject->verdict->run->ranks)
        if (subject_holds(subject, rank))
            FOR_EACH (member, rank->members)
                arrput(subject->members, member);
}

static const struct finding *first_error(const struct subject *subject) {
    return verdict_has_error(subject->verdict) ? subject->verdict->findings[0] : NULL;
}

static const char *result_text(const struct subject *subject) {
    const struct finding *error = first_error(subject);
    if (!error)
        return state_name(subject->verdict->state);
    struct rank **suspects = NULL;
    FOR_EACH (rank, error->suspects)
        if (!subject->host || subject_holds(subject, rank))
            arrput(suspects, rank);
    char *text = format("%s [%s]", state_name(subject->verdict->state), codes[error->code].name);
    if (suspects)
        append(&text, ", %s suspected", ranks_text(suspects));
    return text;
}

/* The operation that the run has waited in for longest. */
static const struct op *unfinished_op(const struct subject *subject) {
    const struct waiting *longest = NULL;
    FOR_EACH (rank, subject->verdict->run->ranks) {
        const struct waiting *waiting = &subject->verdict->rows[rank->index].waiting;
        if (waiting->op && subject_holds(subject, rank) &&
            (!longest || wait_ns(waiting->wait) > wait_ns(longest->wait)))
            longest = waiting;
    }
    return longest ? longest->op : NULL;
}

static void compare_results(struct comparison *comparison) {
    const char *good = result_text(&comparison->good), *bad = result_text(&comparison->bad);
    const struct op *op = unfinished_op(&comparison->bad);
    if (comparison->bad.verdict->state == STATE_HUNG && op && finished_in(&comparison->good, op))
        comparison_add(comparison, "result", format("%s on %s", op_title(op), op->member->comm->name),
                       "finished", format("never finished: %s", bad));
    else if (!equal(good, bad))
        comparison_add(comparison, "result", "result", good, bad);
}

static struct connection *connections_of(const struct subject *subject) {
    struct connection *connections = NULL;
    FOR_EACH (member, subject->members)
        member_connections(member, &connections);
    return connections;
}

static unsigned connection_topics(const struct connection *connections) {
    unsigned topics = 0;
    FOR_EACH_PTR (connection, connections)
        topics |= transport_topics(connection->transport);
    return topics;
}

/* 0 unless the numbers of both ranks are known. */
static uint64_t pair_key(const struct connection *connection) {
    int from = connection->member->rank->number,
        to = connection->peer ? connection->peer->rank->number : UNKNOWN;
    return from == UNKNOWN || to == UNKNOWN ? 0 : ((uint64_t)from << 32 | to) + 1;
}

/* Both may use the same transports, but not between the same ranks. */
static unsigned compare_pairs(struct comparison *comparison, const struct connection *good,
                              const struct connection *bad) {
    struct table transports = {0}; /* by pair_key: a bit for each */
    FOR_EACH_PTR (connection, good) {
        uint64_t key = pair_key(connection);
        table_set(&transports, key, table_number(&transports, key) | 1U << connection->transport);
    }
    FOR_EACH_PTR (connection, bad) {
        uint64_t key = pair_key(connection), known = table_number(&transports, key);
        if (!key || !known || known >> connection->transport & 1)
            continue;
        const struct connection *before = good;
        while (pair_key(before) != key)
            before++;
        const char *label = format("transport from %s to %s", rank_text(connection->member->rank),
                                   rank_text(connection->peer->rank));
        comparison_add(comparison, "transport", label, before->route, connection->route);
        return transport_topics(before->transport) | transport_topics(connection->transport);
    }
    return 0;
}

static void compare_transports(struct comparison *comparison) {
    const struct connection *good = connections_of(&comparison->good),
                            *bad = connections_of(&comparison->bad);
    const struct finding *error = first_error(&comparison->bad);
    unsigned changed = 0;
    if (!good != !bad) {
        arrput(comparison->uncompared, "the transport");
    } else if (!equal(connections_text(good), connections_text(bad))) {
        comparison_add(comparison, "transport", "transport", connections_text(good), connections_text(bad));
        unsigned before = connection_topics(good), after = connection_topics(bad);
        changed = before ^ after ?: after;
    } else {
        changed = compare_pairs(comparison, good, bad);
    }
    comparison->topics = error ? codes[error->code].topics : 0;
    if (comparison->topics == TOPIC_TRANSPORTS && bad) /* those in use, and best of all those that are new */
        comparison->topics = connection_topics(bad) & changed ?: connection_topics(bad);
    comparison->topics = comparison->topics ?: changed;
}

static void compare_behaviour(struct comparison *comparison) {
    const struct verdict *good = comparison->good.verdict, *bad = comparison->bad.verdict;
    bool two_runs = !equal(good->run->id, bad->run->id);
    find_members(&comparison->good);
    find_members(&comparison->bad);
    if (two_runs)
        compare_calls(comparison);
    compare_results(comparison);
    compare_transports(comparison);
    if (two_runs)
        compare_timing(comparison);
    if (arrlen(good->run->ranks) != arrlen(bad->run->ranks))
        comparison_add(comparison, "ranks", "ranks", format("%td", arrlen(good->run->ranks)),
                       format("%td", arrlen(bad->run->ranks)));
}

/* The results of doctor's all-reduces are behaviour too. */
static void compare_tests(struct comparison *comparison) {
    const char **ignored = NULL;
    FOR_EACH_PTR (difference, compare_hosts(comparison->good.hosts, comparison->bad.hosts, 0, &ignored))
        if (starts_with(difference->name, "test.")) {
            comparison_add(comparison, "result", difference->label, difference->good, difference->bad);
            comparison->topics |= fact_info(difference->name)->topics;
        }
}

void compare_subjects(struct comparison *comparison) {
    struct contrast *differences;
    if (comparison->seeks_odd_host) {
        const struct finding *error = first_error(&comparison->bad);
        differences = odd_hosts(comparison->bad.hosts, error ? codes[error->code].topics : 0);
    } else {
        if (comparison->good.verdict && comparison->bad.verdict)
            compare_behaviour(comparison);
        else
            compare_tests(comparison);
        differences = compare_hosts(comparison->good.hosts, comparison->bad.hosts, comparison->topics,
                                    &comparison->uncompared);
    }
    FOR_EACH_PTR (difference, differences)
        if (!starts_with(difference->name, "test."))
            APPEND(comparison->changes, .kind = "host", .difference = *difference);
}
