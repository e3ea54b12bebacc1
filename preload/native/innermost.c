/* Stands in for unwind.c on processors that arch.h cannot unwind. */
#include "preload/native/native.h"

#include "preload/native/arch.h"

bool native_open(void *(*find_symbol)(void *handle, const char *name)) {
    (void)find_symbol;
    return false;
}

size_t native_unwind_sleeper(uintptr_t sp, uintptr_t pc, uintptr_t *pcs, size_t capacity) {
    (void)sp;
    if (capacity == 0)
        return 0;
    pcs[0] = pc;
    return 1;
}

size_t native_unwind_context(const ucontext_t *context, uintptr_t *pcs, size_t capacity) {
    return native_unwind_sleeper(0, ARCH_CONTEXT_PC(context), pcs, capacity);
}

size_t native_unwind_last(const ucontext_t *context, uintptr_t *pcs, size_t capacity,
                          void *(*find_symbol)(void *handle, const char *name)) {
    (void)find_symbol;
    return native_unwind_context(context, pcs, capacity);
}
