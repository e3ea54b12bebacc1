/* Walks a stack. A frame is reported only if its return address follows a call instruction. */
#include "preload/unwind/unwind.h"

#include "preload/unwind/cfi.h"

#include <errno.h>

enum {
    SCAN_BYTES = 1 << 20, /* the largest variable-sized frame that is searched */
    SCAN_CHECKS = 32,     /* the most candidates that are followed up */
    FRAMES_TO_CONFIRM = 3,
    FRAMES_TO_PROVE = 64,
};

static enum call_kind call_before(struct workspace *workspace, uintptr_t address, uintptr_t *target) {
    return arch_call_before(&workspace->modules, &workspace->memory, address, target);
}

/* Whether the thread was interrupted on its way into something that is not code. */
static bool is_wild(struct workspace *workspace, const struct frame *frame) {
    uintptr_t pc = frame->registers[ARCH_PC];
    char byte;
    return frame->exact && !modules_is_code(&workspace->modules, pc) &&
           (workspace->modules.current || !memory_read(&workspace->memory, pc, &byte, 1));
}

/* Sets `called` to the function that the caller called, or to 0 if its instruction does not say. */
static enum step step(struct workspace *workspace, struct frame *frame, uintptr_t *called) {
    struct frame caller = *frame;
    enum step result = cfi_step(workspace, &caller);
    *called = 0;
    if (result == STEP_NO_RULE && is_wild(workspace, frame) && arch_undo_call(&workspace->memory, &caller))
        result = STEP_DONE;
    if (result != STEP_DONE)
        return result;
    /* A signal may have interrupted any instruction, on any stack. */
    if (!caller.exact && (caller.registers[ARCH_SP] < frame->registers[ARCH_SP] ||
                          call_before(workspace, caller.registers[ARCH_PC], called) == CALL_NONE))
        return STEP_FAILED;
    *frame = caller;
    return STEP_DONE;
}

static bool may_lead_to(struct workspace *workspace, uintptr_t called, struct extent function) {
    struct extent other;
    return called == 0 || called == function.start || !cfi_function(workspace, called, &other) ||
           arch_may_tail_call(&workspace->memory, other);
}

/* Whether the stack makes sense for `frames` frames if the frame pointer of `function` is as in `frame`.
 *
 * Uninitialised locals keep the frames of calls that returned long ago, and their chain joins the live one
 * at this function's true slot. There it gives itself away: the call is to this function, but the chain
 * came out of another. */
static bool holds_up(struct workspace *workspace, struct frame frame, struct extent function, int frames) {
    uintptr_t called;
    if (step(workspace, &frame, &called) != STEP_DONE || !may_lead_to(workspace, called, function))
        return false;
    for (int i = 1; i < frames; i++) {
        uintptr_t address = frame_address(&frame);
        enum step result = step(workspace, &frame, &called);
        if (result != STEP_DONE)
            return result == STEP_OUTERMOST || result == STEP_NO_RULE;
        if (called == function.start && (address < function.start || address >= function.end))
            return false;
    }
    return true;
}

/* The kernel shows only a sleeper's sp and pc. If no inner frame saved the frame pointer, it is worked out
 * from the size of the frame; where that varies, from a return address that follows a call to this very
 * function. */
static bool recover_frame_pointer(struct workspace *workspace, struct frame *frame) {
    uintptr_t sp = frame->registers[ARCH_SP], *fp = &frame->registers[ARCH_FP], depth;
    struct extent function;
    if (!cfi_function(workspace, frame_address(frame), &function))
        return false;
    frame->known |= UINT64_C(1) << ARCH_FP;
    if (arch_frame_depth(&workspace->memory, function, frame->registers[ARCH_PC], &depth)) {
        *fp = sp + depth;
        if (holds_up(workspace, *frame, function, FRAMES_TO_CONFIRM))
            return true;
    }
    int checks = 0;
    for (*fp = sp; *fp - sp < SCAN_BYTES && checks < SCAN_CHECKS; *fp += sizeof *fp) {
        uintptr_t return_address, called;
        if (!memory_read(&workspace->memory, *fp + sizeof *fp, &return_address, sizeof return_address))
            return false;
        if (call_before(workspace, return_address, &called) != CALL_DIRECT || called != function.start)
            continue;
        if (holds_up(workspace, *frame, function, FRAMES_TO_PROVE))
            return true;
        checks++;
    }
    return false;
}

static bool advance(struct workspace *workspace, struct frame *frame) {
    uintptr_t called;
    enum step result = step(workspace, frame, &called);
    if (result == STEP_NEEDS_FP && recover_frame_pointer(workspace, frame))
        result = step(workspace, frame, &called);
    return result == STEP_DONE;
}

static size_t walk(struct frame *frame, uintptr_t *pcs, size_t capacity) {
    int saved_errno = errno;
    size_t count = 0;
    if (capacity == 0)
        return 0;
    pcs[count++] = frame_address(frame);
    struct workspace *workspace = cfi_is_open() ? workspace_claim() : NULL;
    if (workspace) {
        while (count < capacity && advance(workspace, frame))
            pcs[count++] = frame_address(frame);
        workspace_release(workspace);
    }
    errno = saved_errno;
    return count;
}

bool native_open(void *(*find_symbol)(void *handle, const char *name)) {
    int saved_errno = errno;
    bool opened = cfi_open(find_symbol);
    errno = saved_errno;
    return opened;
}

bool native_is_open(void) {
    return cfi_is_open();
}

size_t native_unwind_sleeper(uintptr_t sp, uintptr_t pc, uintptr_t *pcs, size_t capacity) {
    struct frame frame = {.registers = {[ARCH_SP] = sp, [ARCH_PC] = pc},
                          .known = UINT64_C(1) << ARCH_SP | UINT64_C(1) << ARCH_PC,
                          .exact = true};
    return walk(&frame, pcs, capacity);
}

size_t native_unwind_context(const ucontext_t *context, uintptr_t *pcs, size_t capacity) {
    struct frame frame;
    arch_frame_from_context(context, &frame);
    return walk(&frame, pcs, capacity);
}
