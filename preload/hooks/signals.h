/* Runs before the program's signal handlers, which cannot tell. */
#ifndef PRELOAD_HOOKS_SIGNALS_H
#define PRELOAD_HOOKS_SIGNALS_H

void signals_start(void);

#endif
