/* Compares results and transports, and then the hosts in the light of those. */
#include "decoder/analysis/hosts/run_hosts.h"
#include "decoder/cli/diff/diff.h"
#include "decoder/rules/words.h"

void comparison_add(struct comparison *comparison, const char *kind, const char *label, const char *good,
                    const char *bad) {
    arrput(comparison->changes, ((struct change){kind, {kind, label, good, bad, .bears = true}}));
}

struct member **subject_members(const struct subject *subject) {
    struct member **members = NULL;
    FOR_EACH (rank, subject->verdict->run->ranks)
        if (subject_holds(subject, rank))
            FOR_EACH (member, rank->members)
                arrput(members, member);
    return members;
}

static const struct finding *first_error(const struct subject *subject) {
    return verdict_has_error(subject->verdict) ? subject->verdict->findings[0] : NULL;
}

static struct rank **suspects_in(const struct subject *subject) {
    struct rank **suspects = NULL;
    const struct finding *error = first_error(subject);
    if (!error)
        return NULL;
    FOR_EACH (rank, error->suspects)
        if (!subject->host || subject_holds(subject, rank))
            arrput(suspects, rank);
    return suspects;
}

static const char *result_text(const struct subject *subject) {
    const struct finding *error = first_error(subject);
    char *text = format("%s", state_name(subject->verdict->state));
    if (error)
        append(&text, " [%s]", error->code->name);
    if (suspects_in(subject))
        append(&text, ", %s suspected", ranks_text(suspects_in(subject)));
    return text;
}

/* The operation that a hung run has waited in for longest. */
static const struct op *unfinished_op(const struct subject *subject) {
    const struct waiting *longest = NULL;
    FOR_EACH (rank, subject->verdict->state == STATE_HUNG ? subject->verdict->run->ranks : NULL) {
        const struct waiting *waiting = &subject->verdict->graph.waiting[rank->index];
        if (waiting->op && subject_holds(subject, rank) &&
            (!longest || wait_ns(waiting->wait) > wait_ns(longest->wait)))
            longest = waiting;
    }
    return longest ? longest->op : NULL;
}

static bool finished_in(const struct subject *subject, const struct op *op) {
    const struct member *member = member_counterpart(subject->verdict->run, op->member);
    const struct op_sequence *sequence = sequence_counterpart(subject->verdict->run, op);
    if (!sequence || sequence->last_seq < op->seq)
        return false;
    const struct op *theirs = sequence_op(member->process, sequence, op->seq);
    return theirs ? theirs->state == OP_FINISHED || subject->verdict->state == STATE_OK : true;
}

static void compare_results(struct comparison *comparison) {
    const char *good = result_text(&comparison->good), *bad = result_text(&comparison->bad);
    const struct op *op = unfinished_op(&comparison->bad);
    if (op && finished_in(&comparison->good, op))
        comparison_add(comparison, "result", format("%s on %s", op_title(op), op->member->comm->name),
                       "finished", format("never finished: %s", bad));
    else if (!equal(good, bad))
        comparison_add(comparison, "result", "result", good, bad);
}

static struct connection *connections_of(const struct subject *subject) {
    struct connection *connections = NULL;
    struct member **members = subject_members(subject);
    FOR_EACH (member, members)
        member_connections(member, &connections);
    return connections;
}

static unsigned connection_topics(const struct connection *connections) {
    unsigned topics = 0;
    FOR_EACH_PTR (connection, connections)
        topics |= transport_topics(connection->transport);
    return topics;
}

static bool joins_known_ranks(const struct connection *connection) {
    return connection->peer && connection->member->rank->number != UNKNOWN &&
           connection->peer->rank->number != UNKNOWN;
}

static int64_t pair_key(const struct connection *connection) {
    return (int64_t)connection->member->rank->number << 32 | connection->peer->rank->number;
}

/* Both may use the same transports, but not between the same ranks. */
static unsigned compare_pairs(struct comparison *comparison, const struct connection *good,
                              const struct connection *bad) {
    struct {
        int64_t key;
        unsigned value;
    } *transports = NULL;
    FOR_EACH_PTR (connection, good)
        if (joins_known_ranks(connection)) {
            unsigned known = hmget(transports, pair_key(connection));
            hmput(transports, pair_key(connection), known | 1U << connection->transport);
        }
    FOR_EACH_PTR (connection, bad) {
        unsigned known = joins_known_ranks(connection) ? hmget(transports, pair_key(connection)) : 0;
        if (!known || known >> connection->transport & 1)
            continue;
        FOR_EACH_PTR (before, good)
            if (joins_known_ranks(before) && pair_key(before) == pair_key(connection)) {
                comparison_add(comparison, "transport",
                               format("transport from %s to %s", rank_text(connection->member->rank),
                                      rank_text(connection->peer->rank)),
                               before->route, connection->route);
                return transport_topics(before->transport) | transport_topics(connection->transport);
            }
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
    comparison->topics = error ? code_topics(error->code->name) : 0;
    if (comparison->topics == TOPIC_TRANSPORTS && bad) /* those in use, and best of all those that are new */
        comparison->topics = connection_topics(bad) & changed ?: connection_topics(bad);
    comparison->topics = comparison->topics ?: changed;
}

static void compare_behaviour(struct comparison *comparison) {
    const struct verdict *good = comparison->good.verdict, *bad = comparison->bad.verdict;
    bool two_runs = !equal(good->run->id, bad->run->id);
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
    struct contrast *differences = compare_hosts(comparison->good.hosts, comparison->bad.hosts, 0, &ignored);
    FOR_EACH_PTR (difference, differences)
        if (starts_with(difference->name, "test.")) {
            comparison_add(comparison, "result", difference->label, difference->good, difference->bad);
            comparison->topics |= fact_info(difference->name)->topics;
        }
}

void compare_subjects(struct comparison *comparison) {
    struct contrast *differences;
    if (comparison->seeks_odd_host) {
        const struct finding *error = first_error(&comparison->bad);
        differences = odd_hosts(comparison->bad.hosts, error ? code_topics(error->code->name) : 0);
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
            arrput(comparison->changes, ((struct change){"host", *difference}));
}
