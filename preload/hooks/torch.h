/* Hooks on PyTorch's C++ functions, known by their mangled names.
 *
 * A name fixes the parameters, so a release that changes them is simply not hooked. Nothing here reads
 * a PyTorch class. It relies only on the C++ ABI (`this` and a returned object's address come first), on
 * libstdc++ (a string and a vector begin with the address of their contents), and on a smart pointer
 * starting with the address it holds, which is only ever compared. */
#ifndef PRELOAD_HOOKS_TORCH_H
#define PRELOAD_HOOKS_TORCH_H

#include "preload/lifecycle.h"
#include "preload/loader/hook.h"

/* The six argument registers and one word of the stack. No hooked function takes more, or any
 * floating-point value. Count a returned object and `this`. */
struct arguments {
    void *at[7];
};

typedef void *torch_function(void *, void *, void *, void *, void *, void *);
typedef void *torch_body(torch_function *real, struct arguments *arguments, const void *caller);

/* `body` runs only while the thread may record. */
#define TORCH_HOOK(id, symbol, body) TORCH_HOOK_IF(enter_job(FAMILY_TORCH), id, symbol, body)
#define TORCH_HOOK_IF(condition, id, symbol, body)                                                      \
    SINGLE_HOOK(HOOK_TORCH, symbol, void *, id, (void *a, void *b, void *c, void *d, void *e, void *f), \
                (a, b, c, d, e, f)) {                                                                   \
        if (!(condition))                                                                               \
            return real(a, b, c, d, e, f);                                                              \
        return body(real, &(struct arguments){{a, b, c, d, e, f}}, caller);                             \
    }

/* Only for a function with seven arguments: otherwise that stack word belongs to its caller. */
#define WIDE_TORCH_HOOK(id, symbol, body)                                                                 \
    SINGLE_HOOK(HOOK_TORCH, symbol, void *, id,                                                           \
                (void *a, void *b, void *c, void *d, void *e, void *f, void *g), (a, b, c, d, e, f, g)) { \
        if (!enter_job(FAMILY_TORCH))                                                                     \
            return real(a, b, c, d, e, f, g);                                                             \
        return body((void *)real, &(struct arguments){{a, b, c, d, e, f, g}}, caller);                    \
    }

/* std::string has one mangling in wheels up to 2.6 and another since. */
#define NEW_STRING "NSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE"
#define STRING_HOOKS(...) STRING_HOOKS_OF(TORCH_HOOK, __VA_ARGS__)
#define STRING_HOOKS_OF(hook, id, before, after, body) \
    hook(id, before NEW_STRING after, body) hook(id##_old, before "Ss" after, body)

#define STORE_POINTER "N3c1013intrusive_ptrINS_5StoreENS1_6detail34intrusive_target_default_null_typeIS3_EEEE"
#define MILLISECONDS "NSt6chrono8durationIlSt5ratioILl1ELl1000EEEE"

static inline void *first_word(const void *object) {
    return *(void *const *)object;
}

static inline int int_argument(const struct arguments *arguments, unsigned index) {
    return (int)(intptr_t)arguments->at[index];
}

/* Calls `real` with thread.torch set to `context`. Whether it returns or throws, the context is restored
 * and, if `ends_call`, the open call gets its return record. */
void *torch_call(torch_function *real, struct arguments *arguments, struct torch_context context,
                 bool ends_call);

/* Records a backend of a process group, to be named by the next setGroupName on this thread. */
int64_t torch_record_group(const void *backend, enum library library, int rank, int size);

#endif
