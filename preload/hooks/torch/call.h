/* Hooks on PyTorch's C++ functions, known by their mangled names.
 *
 * A name fixes the parameters, so a release that changes them is not hooked, and the trace says so. Nothing
 * here reads a PyTorch class. It relies only on the C++ ABI (where `this` and a returned object's address
 * lie), on libstdc++ (a string and a vector begin with the address of their contents), and on a smart pointer
 * starting with the address it holds, which is only ever compared. */
#pragma once

#include "common/torch_hooks.h"
#include "preload/interpose/hook.h"
#include "preload/record/gate.h"

/* The first six argument registers; then a word of the stack on x86-64, and x8 on aarch64. No hooked function
 * takes more, counting a returned object and `this`, or any floating-point value. */
struct arguments {
    void *at[7];
};

typedef void *torch_function(void *, void *, void *, void *, void *, void *);
typedef void *torch_body(torch_function *real, struct arguments *arguments, const void *caller);

/* A row of the section `torch_targets`. It holds no pointer, so that tools can read it from the file. */
struct torch_target {
    uint8_t hook;
    char symbol[255];
};

#define TORCH_TARGET(row, id, mangled)           \
    static const struct torch_target target_##id \
        __attribute__((used, section("torch_targets"))) = {.hook = TORCH_##row, .symbol = mangled};

/* `hook` names a row of TORCH_HOOKS. `body` runs only while the thread may record. */
#define TORCH_HOOK(hook, id, symbol, body) TORCH_HOOK_IF(enter_job(FAMILY_TORCH), hook, id, symbol, body)

#ifdef __x86_64__
#define TORCH_HOOK_IF(condition, hook, id, symbol, body)                                                \
    TORCH_TARGET(hook, id, symbol)                                                                      \
    SINGLE_HOOK(HOOK_TORCH, symbol, void *, id, (void *a, void *b, void *c, void *d, void *e, void *f), \
                (a, b, c, d, e, f)) {                                                                   \
        if (!(condition))                                                                               \
            return real(a, b, c, d, e, f);                                                              \
        return body(real, &(struct arguments){.at = {a, b, c, d, e, f}}, caller);                       \
    }

/* Only for a function with seven arguments, of which one is a returned object: otherwise that stack word
 * belongs to its caller. */
#define WIDE_TORCH_HOOK(hook, id, symbol, body)                                                           \
    TORCH_TARGET(hook, id, symbol)                                                                        \
    SINGLE_HOOK(HOOK_TORCH, symbol, void *, id,                                                           \
                (void *a, void *b, void *c, void *d, void *e, void *f, void *g), (a, b, c, d, e, f, g)) { \
        if (!enter_job(FAMILY_TORCH))                                                                     \
            return real(a, b, c, d, e, f, g);                                                             \
        return body((void *)real, &(struct arguments){.at = {a, b, c, d, e, f, g}}, caller);              \
    }

/* The arguments of a function that returns an object, to be read as (returned object, this, ...). */
static inline struct arguments with_returned_object(const struct arguments *arguments) {
    return *arguments;
}
#else
void *pass_on(void *a, void *b, void *c, void *d, void *e, void *f, torch_function *real, void *x8);

/* A returned object's address is in x8, which C cannot name. So the entry makes it the eighth argument. */
#define TORCH_HOOK_IF(condition, hook, id, symbol, body)                                                   \
    TORCH_TARGET(hook, id, symbol)                                                                         \
    void entry_##id(void) __attribute__((visibility("hidden")));                                           \
    HOOK_ROW(id, symbol, HOOK_TORCH, {entry_##id})                                                         \
    __asm__(".pushsection .text; .balign 4; .globl " symbol "; .type " symbol ", %function\n" symbol       \
            ": entry_" #id ": hint 34; mov x7, x8; b take_" #id "\n"                                       \
            ".size " symbol ", . - " symbol "; .popsection");                                              \
    __attribute__((used)) static void *take_##id(void *a, void *b, void *c, void *d, void *e, void *f,     \
                                                 void *x6 UNUSED, void *x8) {                              \
        torch_function *real = hook_real(&hook_##id, 0);                                                   \
        if (!(condition))                                                                                  \
            return pass_on(a, b, c, d, e, f, real, x8);                                                    \
        return body(real, &(struct arguments){.at = {a, b, c, d, e, f, x8}}, __builtin_return_address(0)); \
    }

#define WIDE_TORCH_HOOK TORCH_HOOK

static inline struct arguments with_returned_object(const struct arguments *arguments) {
    void *const *at = arguments->at;
    return (struct arguments){.at = {at[6], at[0], at[1], at[2], at[3], at[4], at[5]}};
}
#endif

/* std::string has one mangling in wheels up to 2.6 and another since. */
#define NEW_STRING "NSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE"
#define STRING_HOOKS(...) STRING_HOOKS_OF(TORCH_HOOK, __VA_ARGS__)
#define STRING_HOOKS_OF(declare, hook, id, before, after, body) \
    declare(hook, id, before NEW_STRING after, body) declare(hook, id##_old, before "Ss" after, body)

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

/* Gives the innermost torch_call its return record now, though it goes on. */
void torch_end_call(void);
