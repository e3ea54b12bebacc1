#include "decoder/analysis/usage.h"

struct site_key {
    const struct frame *user, *caller;
    uint32_t operation, is_barrier;
};

struct site_entry {
    struct site_key key;
    struct site_usage value;
    const struct member *latest;
};

static void count(struct usage *usage, const struct op *op) {
    usage->calls++;
    usage->bytes += op->flags & OP_IS_BARRIER ? 0 : (double)max64(op_bytes(op), 0);
    usage->waited_ns = min64(usage->waited_ns + op->timing.waited_us * INT64_C(1000), NEVER);
}

static void count_sequence(struct usage *total, struct site_entry **sites, const struct member *member,
                           const struct op_sequence *sequence) {
    FOR_EACH (index, sequence->ops) {
        const struct op *op = &member->process->ops[index];
        if (!op->timing.is_timed)
            continue;
        const struct stack *stack = process_stack(member->process, op->site);
        struct site_key key = {stack ? stack->user : NULL, stack ? stack->caller : NULL, op->operation,
                               op->flags & OP_IS_BARRIER};
        struct site_entry *site = hmgetp_null(*sites, key);
        if (!site) {
            hmputs(*sites, ((struct site_entry){.key = key, .value.op = op}));
            site = hmgetp(*sites, key);
        }
        site->value.usage.ranks += site->latest != member;
        site->latest = member;
        count(&site->value.usage, op);
        count(total, op);
    }
}

int usage_compare(const struct usage *a, const struct usage *b) {
    return COMPARE(b->waited_ns / b->ranks, a->waited_ns / a->ranks) ?: COMPARE(b->calls, a->calls);
}

static int compare_sites(const void *a, const void *b) {
    return usage_compare(&((const struct site_usage *)a)->usage, &((const struct site_usage *)b)->usage);
}

struct comm_usage usage_find(const struct comm *comm) {
    struct comm_usage found = {.usage.ranks = arrlen(comm->members)};
    struct site_entry *sites = NULL;
    FOR_EACH (member, comm->members) {
        count_sequence(&found.usage, &sites, member, &member->collectives);
        FOR_EACH_ENTRY (pair, member->pairs)
            count_sequence(&found.usage, &sites, member, pair->value);
    }
    FOR_EACH_ENTRY (site, sites)
        arrput(found.sites, site->value);
    hmfree(sites);
    SORT(found.sites, compare_sites);
    return found;
}
