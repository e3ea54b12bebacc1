/* Call sites. A stack is recorded once, with its names, and known by a small number from then on.
 * 0 means no site: there were no frames, or the table is full. All functions preserve errno. */
#ifndef PRELOAD_OBSERVE_SITES_H
#define PRELOAD_OBSERVE_SITES_H

#include "common/hash.h"
#include "common/python/python.h"
#include "preload/record/ring.h"

/* Looks for a Python interpreter. Until then, sites are native. */
void sites_open(void);

/* NULL without an interpreter that we can read. */
const struct python *sites_python(void);

int64_t site_of_python(const struct python_frame *frames, size_t count);
int64_t site_of_native(const uintptr_t *pcs, size_t count);

enum { SITE_SLOTS = 32768, SITE_ID_BITS = 16, SITE_ID_MASK = (1 << SITE_ID_BITS) - 1 };

/* A slot holds the top bits of a hash and, below them, its id. */
struct site_table {
    void *_Atomic slots;
    _Atomic uint32_t count;
};

/* Private, but for the functions below. */
extern struct site_table known_sites NEARBY;
extern atomic_bool sites_have_python NEARBY;

struct timed_site {
    int64_t site;
    uint64_t tick; /* later than any record that defines the site */
};

struct timed_site site_search(const void *caller);

/* The calling thread's Python stack if it has one, else the native caller. */
static inline __attribute__((always_inline)) struct timed_site site_now(const void *caller) {
    _Atomic uint64_t *slots = atomic_load_explicit(&known_sites.slots, memory_order_acquire);
    if (!atomic_load_explicit(&sites_have_python, memory_order_relaxed) && slots) {
        uint64_t hash = hash_mix(LANGUAGE_NATIVE, (uintptr_t)caller - 1);
        uint64_t held = atomic_load_explicit(&slots[hash % SITE_SLOTS], memory_order_relaxed);
        if (likely(held >> SITE_ID_BITS == hash >> SITE_ID_BITS))
            return (struct timed_site){(int64_t)(held & SITE_ID_MASK), ring_tick()};
    }
    return site_search(caller);
}

static inline int64_t site_here(const void *caller) {
    return site_search(caller).site;
}

#endif
