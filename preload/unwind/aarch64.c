/* unwind.h for aarch64. */
#ifdef __aarch64__
#include "preload/unwind/unwind.h"

#include "preload/unwind/frame_records.h"

#include <errno.h>

enum { FP = 29, LR = 30 };

static size_t unwind(void (*follow)(struct walk *, const struct registers *),
                     const struct registers *registers, uintptr_t *pcs, size_t capacity) {
    if (capacity == 0)
        return 0;
    int saved_errno = errno;
    struct walk walk = {.workspace = workspace_claim(), .pcs = pcs, .count = 1, .capacity = capacity};
    pcs[0] = registers->pc;
    if (walk.workspace) {
        follow(&walk, registers);
        workspace_release(walk.workspace);
    }
    errno = saved_errno;
    return walk.count;
}

bool native_open(void *(*find_symbol)(void *handle, const char *name)) {
    (void)find_symbol;
    return true;
}

bool native_is_open(void) {
    return true;
}

size_t native_unwind_sleeper(uintptr_t sp, uintptr_t pc, uintptr_t *pcs, size_t capacity) {
    return unwind(frame_records_follow_sleeper, &(struct registers){.sp = sp, .pc = pc}, pcs, capacity);
}

size_t native_unwind_context(const ucontext_t *context, uintptr_t *pcs, size_t capacity) {
    const mcontext_t *saved = &context->uc_mcontext;
    struct registers registers = {
        .pc = saved->pc, .sp = saved->sp, .frame = saved->regs[FP], .link = saved->regs[LR]};
    return unwind(frame_records_follow_interrupted, &registers, pcs, capacity);
}
#endif
