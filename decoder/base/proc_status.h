/* What /proc says about another process. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* The last of a thread's ids in nested PID namespaces; `tid` if there is no telling. */
pid_t proc_inner_id(pid_t pid, pid_t tid);

/* How often a thread has left a processor; 0 if the kernel does not count that. */
uint64_t proc_switches(pid_t pid, pid_t tid);

/* Whether a signal from 1 to 64 is pending for the process as a whole. */
bool proc_is_pending(pid_t pid, unsigned number);

/* Signals the process, unless it has ended or another has its pid now. Returns whether it did. */
bool proc_signal(pid_t pid, uint64_t start_ticks, int number);

/* Each "NAME=VALUE" that the process started with. */
void proc_each_variable(pid_t pid, void (*visit)(void *context, const char *entry), void *context);
