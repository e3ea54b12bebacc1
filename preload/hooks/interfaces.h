/* The network interfaces, as the job sees them. */
#ifndef PRELOAD_HOOKS_INTERFACES_H
#define PRELOAD_HOOKS_INTERFACES_H

/* Asks on ranktrace's own behalf. It allocates, so it is not for signal handlers. */
void interfaces_record(void);

#endif
