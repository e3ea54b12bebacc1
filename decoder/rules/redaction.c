/* What `pack --redact` does to a verdict. */
#include "decoder/rules/verdict.h"

/* Names that were equal, and the keys of communicators, then differ. So the job may have fallen into runs. */
static bool has_mixed_keys(const struct verdict *verdict, uint32_t key) {
    FOR_EACH (process, verdict->model->processes)
        if (process->reading.heartbeat.redaction != key &&
            shared_time(process, process->started_ns) <= verdict->run->ended_ns &&
            shared_time(process, process->last_seen_ns) >= verdict->run->started_ns)
            return true;
    return false;
}

static void apply(struct verdict *verdict) {
    uint32_t key =
        arrlen(verdict->run->processes) ? verdict->run->processes[0]->reading.heartbeat.redaction : 0;
    if (has_mixed_keys(verdict, key)) {
        arrins(verdict->coverage.blind_spots, 0,
               "these traces were not all redacted with one key, so ranks cannot be matched: pack them again "
               "with one RANKTRACE_REDACT_KEY");
        verdict->is_undecided = true;
        FOR_EACH (finding, verdict->findings)
            finding->certainty = POSSIBLE;
    } else if (key) {
        arrput(verdict->coverage.blind_spots, "names, addresses and paths are redacted");
    }
}

static const struct rule redaction = {ORDER_LEFTOVERS + 95, apply};
REGISTER(rules, redaction);
