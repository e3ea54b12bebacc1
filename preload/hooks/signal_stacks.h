/* Signal stacks, without which a stack overflow cannot be recorded. */
#ifndef PRELOAD_HOOKS_SIGNAL_STACKS_H
#define PRELOAD_HOOKS_SIGNAL_STACKS_H

/* Gives the calling thread one, unless it has one. Preserves errno. */
void signal_stack_provide(void);

#endif
