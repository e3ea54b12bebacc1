/* Stops one thread for a moment. No signal is sent, so whatever becomes of us, the thread goes on. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* In DWARF's numbering. */
#ifdef __x86_64__
enum { REGISTER_FP = 6, REGISTER_SP = 7, REGISTER_PC = 16, REGISTER_COUNT = 17 };
#else
enum { REGISTER_FP = 29, REGISTER_SP = 31, REGISTER_PC = 32, REGISTER_COUNT = 33 };
#endif

/* Calls `visit` from another thread, while thread `tid` stands still. Returns 0 or an errno. */
int halt_thread(pid_t tid, void (*visit)(void *context, const uint64_t *registers), void *context);

/* Whether a thread that sleeps in this system call can be stopped without its program noticing. Others
 * would fail with EINTR or return a short count. */
bool halt_goes_unnoticed(long system_call);
