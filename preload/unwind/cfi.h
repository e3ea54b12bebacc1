/* One step up the stack by the call-frame information in .eh_frame, which libunwind interprets. */
#pragma once

#include "common/code_reader.h"
#include "preload/unwind/arch.h"
#include "preload/unwind/workspace.h"

enum step {
    STEP_DONE,      /* the frame is now its caller's */
    STEP_OUTERMOST, /* the frame has no caller */
    STEP_NO_RULE,   /* nothing describes this code */
    STEP_NEEDS_FP,  /* the rule uses the frame pointer, which is not known */
    STEP_FAILED,
};

/* The address that stands for the frame in look-ups. A return address may lie in the next function. */
static inline uintptr_t frame_address(const struct frame *frame) {
    return frame->registers[ARCH_PC] - !frame->exact;
}

bool cfi_open(void *(*find_symbol)(void *handle, const char *name));
bool cfi_is_open(void);

/* Changes the frame only on STEP_DONE. */
enum step cfi_step(struct workspace *workspace, struct frame *frame);

/* The extent of the function around an address. */
bool cfi_function(struct workspace *workspace, uintptr_t address, struct extent *function);
