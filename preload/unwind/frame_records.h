/* Stacks on aarch64, by the chain of frame records that its compilers keep by default. libunwind 1.6 is of no
 * use here: it cannot read the rules of code that signs its return addresses, and guesses instead.
 *
 * A frame is reported only if its return address follows a call. A function without a record is left out.
 * This compiles on any processor, so that it can be fuzzed. */
#pragma once

#include "preload/unwind/workspace.h"

struct registers {
    uintptr_t pc, sp, frame, link;
};

/* Adds to the first `count` of `pcs`. */
struct walk {
    struct workspace *workspace;
    uintptr_t *pcs;
    size_t count, capacity;
};

/* For a thread in a system call, of which the kernel shows only pc and sp. */
void frame_records_follow_sleeper(struct walk *walk, const struct registers *registers);

void frame_records_follow_interrupted(struct walk *walk, const struct registers *registers);
