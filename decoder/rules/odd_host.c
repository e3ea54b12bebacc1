/* Mentions that a suspect's host differs from most of the others. It is a lead, and changes no verdict. */
#include "common/hash.h"
#include "decoder/analysis/hosts/compare.h"
#include "decoder/analysis/hosts/run_hosts.h"
#include "decoder/rules/verdict.h"

enum { MOST_MENTIONS = 2, LEAST_WEIGHT = 5, AFTER_ALL_OTHERS = ORDER_LEFTOVERS + 1000 };

/* A mistake in the program is the same on any host. */
static bool may_depend_on_host(const struct finding *finding) {
    const char *code = finding->code->name;
    return !finding->withdrawn && finding->suspects && !equal(code, "collective-mismatch") &&
           !equal(code, "deadlock");
}

static bool concerns(const struct finding *finding, const struct contrast *difference) {
    struct table odd = {0};
    bool found = false;
    FOR_EACH (host, difference->odd_hosts)
        table_set(&odd, hash_text(0, host), true);
    FOR_EACH (rank, finding->suspects)
        found |= rank->process && table_number(&odd, hash_text(0, rank->process->identity.host));
    table_free(&odd);
    return found;
}

static bool spans_hosts(const struct run *run) {
    FOR_EACH (process, run->processes)
        if (!same_host(process, run->processes[0]))
            return true;
    return false;
}

static void apply(struct verdict *verdict) {
    struct profile *hosts = NULL;
    struct contrast *differences = NULL;
    const struct code *compared_for = NULL;
    if (!spans_hosts(verdict->run))
        return;
    FOR_EACH (finding, verdict->findings) {
        if (!may_depend_on_host(finding))
            continue;
        hosts = hosts ?: run_hosts(verdict->run);
        int mentions = 0;
        if (finding->code != compared_for)
            differences = odd_hosts(hosts, code_topics(finding->code->name));
        compared_for = finding->code;
        FOR_EACH_PTR (difference, differences)
            if (difference->weight >= LEAST_WEIGHT && mentions < MOST_MENTIONS &&
                concerns(finding, difference)) {
                finding_say(finding, "a suspect's host stands out: %s is %s, against %s", difference->label,
                            difference->bad, difference->good);
                mentions++;
            }
    }
}

static const struct rule odd_host = {(int)AFTER_ALL_OTHERS, apply};
REGISTER(rules, odd_host);
