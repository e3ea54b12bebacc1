/* Finishes the trace when the process ends. Never waits long for a filesystem. */
#pragma once

/* Packs what is left, for a process that a signal is about to end. */
void shutdown_before_signal(void);

/* Records the exit, packs what is left and removes the ring. An uneventful helper's trace is removed too. */
void shutdown_at_exit(int status);
