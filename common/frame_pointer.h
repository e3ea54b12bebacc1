/* Recovers the frame pointer of a sleeping thread on x86-64, without stopping the thread.
 *
 * /proc shows only its sp and pc. So unwinding stops at the first function whose unwind rules need rbp, if no
 * inner function has saved it. With frame pointers, as in the C library of Ubuntu 24.04, that is the first or
 * second frame. Allocates nothing. */
#pragma once

#include "common/code_reader.h"

struct caller {
    uintptr_t address; /* within its call instruction */
    uintptr_t callee;  /* what that instruction calls; 0 if it does not say */
};

struct frame_pointer_search {
    struct code_reader reader;
    struct extent function; /* at which unwinding stopped */
    uintptr_t pc, sp;       /* in that function */
    size_t scan_bytes; /* the largest variable-sized frame to search. A large one may hold stale frames. */

    /* Unwinds on from that function with a candidate, and stores up to `capacity` of its callers, innermost
     * first. Returns how many, or 0 if the stack makes no sense that way. */
    size_t (*unwind)(void *context, uintptr_t frame_pointer, struct caller *callers, size_t capacity);
    void *context;
};

/* Works it out from the size of the frame, which the function's instructions give. Where that size varies, it
 * scans the stack for a return address that follows a call to this very function. 0 if no candidate holds. */
uintptr_t frame_pointer_recover(const struct frame_pointer_search *search);
