/* The input of fuzz_ring: a ring without its padding. The chunks' bytes follow, each as many as it uses. */
#ifndef TESTS_FUZZ_SMALL_RING_H
#define TESTS_FUZZ_SMALL_RING_H

#include "common/format.h"

enum { SMALL_RING_CHUNKS = 4 };

struct small_ring {
    struct ring_header header;
    struct chunk_descriptor chunks[SMALL_RING_CHUNKS];
};

#endif
