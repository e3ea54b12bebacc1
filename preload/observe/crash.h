/* Records the signal that ends the process. All of this is for signal handlers, needs little of the
 * caller's stack and preserves errno. A report that faults or takes too long is given up. */
#pragma once

#include <signal.h>
#include <stdbool.h>

static inline bool crash_is_fatal(int number) {
    return number == SIGSEGV || number == SIGBUS || number == SIGFPE || number == SIGILL ||
           number == SIGABRT || number == SIGTRAP || number == SIGSYS;
}

/* For a signal whose default action is about to be taken. If the program's handler for an earlier one
 * brought it about, that one is recorded instead. Closes the trace. */
void crash_report(int number, const siginfo_t *info, const ucontext_t *context);

/* Call these around the program's own handler. A signal that it survives leaves no record. */
void crash_handler_begins(int number, const siginfo_t *info, const ucontext_t *context);
void crash_handler_returned(int number, const siginfo_t *info, const ucontext_t *context);

/* Whether the program's handler may be running on this thread. One that left by longjmp looks the same. */
bool crash_in_handler(void);

/* Call when the process is about to end. Records the signal if its handler is running, and says so. */
bool crash_report_from_handler(void);

/* Call first in every handler of a fatal signal. It does not return if a report was interrupted. */
void crash_give_up_if_reporting(void);
