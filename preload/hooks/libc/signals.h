/* Runs before the program's signal handlers, which cannot tell. */
#pragma once

void signals_start(void);
