/* Which job the calling process belongs to, by its launcher's variables. */
#pragma once

#include <stdint.h>

/* Equal for the processes of one launch on one host, and never 0. */
uint32_t launch_hash(void);
