/* Wraps the program's signal handlers, invisibly to it, so that signals and crashes are recorded. */
#pragma once

void signals_start(void);
