#include "tests/native/lines.h"

#define KEEP(pointer) __asm__ volatile("" : : "r"(pointer) : "memory")
#define MARK(site) lines_mark(site, __FILE__, __LINE__)

__attribute__((visibility("default"), noinline)) void lines_mark(struct site *site, const char *file,
                                                                 int line) {
    *site = (struct site){(uintptr_t)__builtin_return_address(0) - 1, file, line};
}

static inline __attribute__((always_inline)) void inlined_function(struct sites *sites) {
    MARK(&sites->inlined);
    KEEP(sites);
}

static __attribute__((noinline, used)) void local_function(struct sites *sites) {
    MARK(&sites->local);
    KEEP(sites);
}

/* Named as the C++ method job::Trainer::step(int) would be. */
void mangled_function(struct sites *sites) __asm__("_ZN3job7Trainer4stepEi");
__attribute__((visibility("default"), noinline)) void mangled_function(struct sites *sites) {
    MARK(&sites->mangled);
    KEEP(sites);
}

__attribute__((visibility("default"))) void lines_run(struct sites *sites) {
    MARK(&sites->exported);
    inlined_function(sites);
    local_function(sites);
    mangled_function(sites);
    KEEP(sites);
}
