/* System calls that pass by libc and every hook. They are no cancellation points, touch no thread-local
 * storage, and return a negative errno. */
#pragma once

#include <sys/syscall.h>
#include <time.h>

static inline long raw_call(long number, long a, long b, long c, long d, long e, long f) {
#if defined(__x86_64__)
    register long r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = f;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                     : "rcx", "r11", "memory");
    return number;
#elif defined(__aarch64__)
    register long x8 __asm__("x8") = number, x0 __asm__("x0") = a, x1 __asm__("x1") = b;
    register long x2 __asm__("x2") = c, x3 __asm__("x3") = d, x4 __asm__("x4") = e, x5 __asm__("x5") = f;
    __asm__ volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5) : "memory");
    return x0;
#else
#error "unsupported architecture"
#endif
}

/* RAW(close, fd) */
#define RAW(name, ...) RAW_PADDED(SYS_##name, ##__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)
#define RAW_PADDED(number, a, b, c, d, e, f, ...) \
    raw_call(number, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))

/* clone, by the name that sanitizers do not intercept: they take it for a fork. */
int __clone(int (*routine)(void *), void *stack, int flags, void *argument, ...);

/* Less than a second. */
static inline void raw_sleep(long ns) {
    struct timespec length = {.tv_sec = 0, .tv_nsec = ns};
    RAW(clock_nanosleep, CLOCK_MONOTONIC, 0, &length);
}
