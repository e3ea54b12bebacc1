/* Every rank takes its operations from one common order, so a program without a fault always finishes. */
#include "common/clock.h"
#include "common/hash.h"
#include "tests/property/program.h"

int random_below(uint64_t *seed, int limit) {
    *seed += 0x632be59bd9b4e019;
    return (int)(hash_mix(hash_mix(0, *seed), *seed >> 32) >> 8 & INT32_MAX) % limit;
}

static void add(struct program *program, int rank, struct program_call call) {
    program->calls[rank][program->lengths[rank]++] = call;
}

static int random_member(const struct program *program, int group, int other_than, uint64_t *seed) {
    for (;;) {
        int rank = random_below(seed, program->ranks);
        if (program->members[group] >> rank & 1 && rank != other_than)
            return rank;
    }
}

static void add_collective(struct program *program, struct program_call call, uint64_t *seed) {
    call.operation = random_below(seed, 2) ? OP_ALL_REDUCE : random_below(seed, OP_SEND);
    bool has_root =
        call.operation == OP_BROADCAST || call.operation == OP_REDUCE || call.operation >= OP_GATHER;
    bool reduces =
        call.operation == OP_ALL_REDUCE || call.operation == OP_REDUCE || call.operation == OP_REDUCE_SCATTER;
    call.peer = has_root ? random_member(program, call.group, UNKNOWN, seed) : UNKNOWN;
    call.reduction = reduces ? 0 : UNKNOWN;
    for (int rank = 0; rank < program->ranks; rank++) {
        call.stream = random_below(seed, STREAMS);
        if (program->members[call.group] >> rank & 1)
            add(program, rank, call);
    }
}

static void add_transfer(struct program *program, struct program_call call, bool both_ways, uint64_t *seed) {
    int ends[2] = {random_member(program, call.group, UNKNOWN, seed)};
    ends[1] = random_member(program, call.group, ends[0], seed);
    call.reduction = UNKNOWN;
    for (int end = 0; end < 2; end++) {
        call.peer = ends[!end];
        call.stream = random_below(seed, STREAMS);
        if (both_ways)
            add(program, ends[end], (struct program_call){BEGIN_GROUP});
        call.operation = end && !both_ways ? OP_RECV : OP_SEND;
        add(program, ends[end], call);
        call.operation = OP_RECV;
        if (both_ways) {
            add(program, ends[end], call);
            add(program, ends[end], (struct program_call){END_GROUP});
        }
    }
}

static void add_steps(struct program *program, uint64_t *seed) {
    for (int steps = 3 + random_below(seed, 30); steps--;) {
        struct program_call call = {ISSUE, .group = random_below(seed, program->groups),
                                    .count = 1 + random_below(seed, 2), .type = 7};
        if (random_below(seed, 3))
            add_collective(program, call, seed);
        else
            add_transfer(program, call, random_below(seed, 2), seed);
        for (int rank = 0; rank < program->ranks; rank++)
            if (random_below(seed, 2))
                add(program, rank,
                    (struct program_call){RECORD_EVENT + random_below(seed, DEVICE_SYNC - RECORD_EVENT + 1),
                                          .stream = random_below(seed, STREAMS),
                                          .event = random_below(seed, EVENTS)});
    }
}

/* The first operation at or after a random place. Group 0's first collective makes sure that there is one. */
static int random_issue(const struct program *program, int after, uint64_t *seed) {
    int length = program->lengths[program->culprit], at = after >= 0 ? after + 1 : random_below(seed, length);
    while (program->calls[program->culprit][at % length].action != ISSUE)
        at++;
    return at % length;
}

static void plant(struct program *program, uint64_t *seed) {
    struct program_call *calls = program->calls[program->culprit];
    int *length = &program->lengths[program->culprit], at = random_issue(program, -1, seed),
        next = random_issue(program, at, seed);
    struct program_call chosen = calls[at];
    if (program->fault >= ASLEEP && program->fault <= NODE_LOST) {
        program->halt_at = at;
    } else if (program->fault == OTHER_ARGUMENT) {
        int which = random_below(seed, chosen.reduction == UNKNOWN ? 2 : 3);
        *(which == 0 ? &calls[at].count : which == 1 ? &calls[at].type : &calls[at].reduction) += 1;
    } else if (program->fault == SKIPPED_CALL) {
        memmove(&calls[at], &calls[at + 1], (--*length - at) * sizeof *calls);
    } else if (program->fault == EXTRA_CALL) {
        memmove(&calls[at + 1], &calls[at], ((*length)++ - at) * sizeof *calls);
    } else if (program->fault == SWAPPED_CALLS) {
        calls[at] = calls[next];
        calls[next] = chosen;
    }
}

/* A slow program outlasts many heartbeats, but none of its waits lasts the stall time unless it hangs. */
static void place(struct program *program, uint64_t *seed) {
    bool is_slow = program->fault != CUT_SHORT && random_below(seed, 2);
    program->pace_ns = is_slow ? 25 * MILLISECOND : MILLISECOND / 100;
    program->stall_ns = is_slow ? 30 * SECOND : 2 * SECOND;
    program->launch = random_below(seed, LAUNCH_COUNT);
    program->host_count = 1 + random_below(seed, program->ranks < MAX_HOSTS ? program->ranks : MAX_HOSTS);
    for (int rank = 0; rank < program->ranks; rank++)
        program->hosts[rank] = rank * program->host_count / program->ranks;
    if (program->fault == NODE_LOST)
        program->hosts[program->culprit] = LOST_HOST;
    program->seed = hash_mix(0, *seed);
}

void program_generate(struct program *program, uint64_t *seed) {
    memset(program, 0, sizeof *program);
    program->ranks = 2 + random_below(seed, MAX_RANKS - 1);
    program->groups = 1 + random_below(seed, MAX_GROUPS);
    program->members[0] = (1U << program->ranks) - 1;
    for (int group = 1; group < program->groups; group++)
        while (__builtin_popcount(program->members[group]) < 2)
            program->members[group] = random_below(seed, 1 << program->ranks);
    program->finishes_early = random_below(seed, 2);
    program->mismatch_finishes = random_below(seed, 2);
    add_collective(program, (struct program_call){ISSUE, .count = 1, .type = 7}, seed);
    add_steps(program, seed);
    for (int rank = 0; rank < program->ranks; rank++)
        add(program, rank, (struct program_call){DEVICE_SYNC});
    program->fault = random_below(seed, FAULT_COUNT);
    program->culprit = random_below(seed, program->ranks);
    program->halt_at = -1;
    plant(program, seed);
    place(program, seed);
}
