/* All that unwind.c knows about the processor, which is x86-64: its registers, and how to read its code. */
#pragma once

#include "preload/unwind/eh_frame_hdr.h"

#include <ucontext.h>

#define ARCH_LIBUNWIND "libunwind-x86_64.so.8"
/* libunwind's numbers, which are DWARF's. */
enum { ARCH_FP = 6, ARCH_SP = 7, ARCH_PC = 16, ARCH_REGISTERS = 17 };

struct frame {
    uintptr_t registers[ARCH_REGISTERS];
    uint64_t known; /* a bit per register */
    bool exact;     /* the pc is where the thread was interrupted, not a return address */
};

enum call_kind {
    CALL_NONE,     /* not a return address */
    CALL_DIRECT,   /* follows a call whose target is known */
    CALL_INDIRECT, /* follows a call through a register or a table */
    CALL_SIGNAL,   /* where signal handlers return to */
};

void arch_frame_from_context(const ucontext_t *context, struct frame *frame);

/* Steps out of a frame that was called but ran no instruction. False if the stack does not look so. */
bool arch_undo_call(struct memory *memory, struct frame *frame);

/* Tells what precedes an address. A direct call's `target` is followed through PLT stubs. Nothing is read
 * unless the address is in code: a word on a stack may point at memory that a read would pull off a GPU. */
enum call_kind arch_call_before(struct modules *modules, struct memory *memory, uintptr_t address,
                                uintptr_t *target);

/* The distance from the stack pointer up to the frame pointer at `pc`, from the function's instructions.
 * False if it varies, as with alloca or realignment, or if they cannot be read. */
bool arch_frame_depth(struct memory *memory, struct extent function, uintptr_t pc, uintptr_t *depth);

/* Whether the function could end by jumping to another. */
bool arch_may_tail_call(struct memory *memory, struct extent function);
