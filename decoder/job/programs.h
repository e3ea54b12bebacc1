/* Which program a process runs. */
#pragma once

#include "decoder/replay/process.h"

/* The path of the Python file that it was started with, or NULL if no stack shows that. */
const char *process_script(const struct process *process);

/* The script without its folder, else the executable. */
const char *process_program_name(const struct process *process);

/* False only if their executables or their scripts are known to differ. */
bool run_same_program(const struct process *a, const struct process *b);
