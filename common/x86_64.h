/* Reads x86-64 code: enough to measure instructions, follow the stack pointer and recognise calls. */
#pragma once

#include "common/code_reader.h"

/* This compiles on any processor, but makes sense only of this one's code. */
#ifdef __x86_64__
enum { IS_X86_64 = true };
#else
enum { IS_X86_64 = false };
#endif

enum call_kind {
    CALL_NONE,     /* not a return address */
    CALL_DIRECT,   /* follows a call whose target is known */
    CALL_INDIRECT, /* follows a call through a register or a table */
    CALL_SIGNAL,   /* where signal handlers return to */
};

/* Tells what precedes an address. A direct call's `target` is followed through PLT stubs. Nothing is read
 * unless the address is in code: a word on a stack may point at memory that a read would pull off a GPU. */
enum call_kind x86_call_before(const struct code_reader *reader, uintptr_t address, uintptr_t *target);

/* The distance from the stack pointer up to the frame pointer at `pc`, from the function's instructions.
 * False if it varies, as with alloca or realignment, or if they cannot be read. */
bool x86_frame_depth(const struct code_reader *reader, struct extent function, uintptr_t pc,
                     uintptr_t *depth);

/* Whether the function could end by jumping to another. */
bool x86_may_tail_call(const struct code_reader *reader, struct extent function);
