/* Walks a stack. A frame is reported only if its return address follows a call instruction. */
#include "preload/unwind/unwind.h"

#include "common/frame_pointer.h"
#include "common/x86_64.h"
#include "preload/unwind/cfi.h"

#include <errno.h>

enum { SCAN_BYTES = 1 << 20 };

static bool read_bytes(void *workspace, uintptr_t address, void *to, size_t bytes) {
    return memory_read(&((struct workspace *)workspace)->memory, address, to, bytes);
}

static bool is_code(void *workspace, uintptr_t address) {
    return modules_is_code(&((struct workspace *)workspace)->modules, address);
}

static bool find_function(void *workspace, uintptr_t address, struct extent *function) {
    return cfi_function(workspace, address, function);
}

static struct code_reader reader_of(struct workspace *workspace) {
    return (struct code_reader){
        .context = workspace, .read = read_bytes, .is_code = is_code, .find_function = find_function};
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
    struct code_reader reader = reader_of(workspace);
    /* A signal may have interrupted any instruction, on any stack. */
    if (!caller.exact && (caller.registers[ARCH_SP] < frame->registers[ARCH_SP] ||
                          x86_call_before(&reader, caller.registers[ARCH_PC], called) == CALL_NONE))
        return STEP_FAILED;
    *frame = caller;
    return STEP_DONE;
}

struct stuck_frame {
    struct workspace *workspace;
    const struct frame *frame;
};

static void set_frame_pointer(struct frame *frame, uintptr_t value) {
    frame->registers[ARCH_FP] = value;
    frame->known |= UINT64_C(1) << ARCH_FP;
}

static size_t unwind_with(void *context, uintptr_t frame_pointer, struct caller *callers, size_t capacity) {
    const struct stuck_frame *stuck = context;
    struct frame frame = *stuck->frame;
    set_frame_pointer(&frame, frame_pointer);
    for (size_t count = 0; count < capacity; count++) {
        enum step result = step(stuck->workspace, &frame, &callers[count].callee);
        if (result != STEP_DONE)
            return result == STEP_OUTERMOST || result == STEP_NO_RULE ? count : 0;
        callers[count].address = frame_address(&frame);
    }
    return capacity;
}

static bool recover_frame_pointer(struct workspace *workspace, struct frame *frame) {
    struct frame_pointer_search search = {.reader = reader_of(workspace),
                                          .pc = frame->registers[ARCH_PC],
                                          .sp = frame->registers[ARCH_SP],
                                          .scan_bytes = SCAN_BYTES,
                                          .unwind = unwind_with,
                                          .context =
                                              &(struct stuck_frame){.workspace = workspace, .frame = frame}};
    if (!cfi_function(workspace, frame_address(frame), &search.function))
        return false;
    uintptr_t found = frame_pointer_recover(&search);
    if (found)
        set_frame_pointer(frame, found);
    return found != 0;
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
