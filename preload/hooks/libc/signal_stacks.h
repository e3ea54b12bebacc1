/* Signal stacks, without which a stack overflow cannot be recorded. */
#pragma once

/* Gives the calling thread one, unless it has one. Preserves errno. */
void signal_stack_provide(void);
