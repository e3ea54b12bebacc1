/* For the library's slow work on a thread of the job, whose stack may be tiny and which may be cancelled,
 * or jump out of a signal handler, at any moment. */
#pragma once

/* Runs `work` on a stack of ours, with hooks passing calls through, and with cancellation and all but the
 * fatal signals held back. Safe in a signal handler; errno is preserved. */
void private_stack_run(void (*work)(void *), void *argument);
