#include "preload/record/polls.h"

#include "common/clock.h"
#include "common/hash.h"
#include "preload/record/state.h"

#define LOAD(field) atomic_load_explicit(&(field), memory_order_relaxed)
#define STORE(field, value) atomic_store_explicit(&(field), value, memory_order_relaxed)

enum { SETS = 2048, WAYS = 8 };

struct slot {
    _Atomic uint64_t key, count;
    _Atomic int64_t answer, since_ns, due_ns, asked_ns;
};

static void *_Atomic table PER_PROCESS;

static struct slot *set_of(struct slot *slots, uint64_t key) {
    return slots + hash_mix(0, key) % SETS * WAYS;
}

/* The key's slot, or the one that was asked longest ago. NULL if memory is short. */
static struct slot *find(uint64_t key) {
    struct slot *slots = state_table(&table, sizeof(struct slot) * SETS * WAYS);
    if (!slots)
        return NULL;
    struct slot *set = set_of(slots, key), *stalest = set;
    for (struct slot *slot = set; slot < set + WAYS; slot++) {
        if (LOAD(slot->key) == key)
            return slot;
        if (LOAD(slot->asked_ns) < LOAD(stalest->asked_ns))
            stalest = slot;
    }
    return stalest;
}

static uint64_t note(uint64_t key, int64_t answer, bool repeats) {
    struct slot *slot = find(key);
    if (!slot)
        return 0;
    int64_t now = clock_ns(CLOCK_MONOTONIC_COARSE);
    STORE(slot->asked_ns, now);
    if (LOAD(slot->key) != key || LOAD(slot->answer) != answer) {
        STORE(slot->key, key);
        STORE(slot->answer, answer);
        STORE(slot->since_ns, now);
        STORE(slot->count, 0);
    } else if (!repeats || now < LOAD(slot->due_ns)) {
        STORE(slot->count, LOAD(slot->count) + 1);
        return 0;
    }
    int64_t since = LOAD(slot->since_ns), due = now + poll_interval_ns(now - since);
    int64_t stalled = since + (int64_t)settings.stall_ms * MILLISECOND;
    STORE(slot->due_ns, now < stalled && stalled < due ? stalled : due);
    STORE(slot->count, LOAD(slot->count) + 1);
    return LOAD(slot->count);
}

bool poll_changed(uint64_t key, int64_t answer) {
    return note(key, answer, false);
}

uint64_t poll_due(uint64_t key, int64_t answer) {
    return note(key, answer, true);
}

void poll_forget(uint64_t key) {
    struct slot *slots = LOAD(table);
    if (!slots)
        return;
    for (struct slot *set = set_of(slots, key), *slot = set; slot < set + WAYS; slot++)
        if (LOAD(slot->key) == key) {
            STORE(slot->key, 0);
            STORE(slot->asked_ns, 0);
        }
}
