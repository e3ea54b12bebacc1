/* The registers of x86-64, as unwind.c uses them. */
#pragma once

#include "preload/unwind/memory.h"

#include <ucontext.h>

#define ARCH_LIBUNWIND "libunwind-x86_64.so.8"
/* libunwind's numbers, which are DWARF's. */
enum { ARCH_FP = 6, ARCH_SP = 7, ARCH_PC = 16, ARCH_REGISTERS = 17 };

struct frame {
    uintptr_t registers[ARCH_REGISTERS];
    uint64_t known; /* a bit per register */
    bool exact;     /* the pc is where the thread was interrupted, not a return address */
};

void arch_frame_from_context(const ucontext_t *context, struct frame *frame);

/* Steps out of a frame that was called but ran no instruction. False if the stack does not look so. */
bool arch_undo_call(struct memory *memory, struct frame *frame);
