#include "decoder/diagnosis/odd_host.h"

#include "common/hash.h"
#include "decoder/analysis/hosts/compare.h"
#include "decoder/analysis/hosts/run_hosts.h"

enum { MOST_MENTIONS = 2, LEAST_WEIGHT = 5 };

static bool is_of_a_suspect(const struct contrast *difference, const struct finding *finding) {
    struct table odd = {0};
    bool found = false;
    FOR_EACH (host, difference->odd_hosts)
        table_set(&odd, hash_text(0, host), true);
    FOR_EACH (rank, finding->suspects)
        found |= rank->process && table_number(&odd, hash_text(0, rank->process->identity.host));
    table_free(&odd);
    return found;
}

void describe_odd_hosts(const struct run *run, struct finding **findings) {
    struct profile *hosts = NULL;
    struct contrast *differences[CODE_COUNT] = {0};
    bool spans_hosts = false;
    FOR_EACH (process, run->processes)
        spans_hosts |= !same_host(process, run->processes[0]);
    FOR_EACH (finding, findings) {
        enum code code = finding->code;
        if (!spans_hosts || !finding->suspects || codes[code].is_program_error)
            continue;
        hosts = hosts ?: run_hosts(run);
        differences[code] = differences[code] ?: odd_hosts(hosts, codes[code].topics);
        int mentions = 0;
        FOR_EACH_PTR (difference, differences[code])
            if (difference->weight >= LEAST_WEIGHT && mentions < MOST_MENTIONS &&
                is_of_a_suspect(difference, finding)) {
                add_evidence(&finding->text, "a suspect's host stands out: %s is %s, against %s",
                             difference->label, difference->bad, difference->good);
                mentions++;
            }
    }
}
