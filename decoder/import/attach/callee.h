/* Reads a call instruction in another process. */
#pragma once

#include "decoder/import/attach/target.h"

/* The function that the call before `return_address` went to. 0 if that is no such address, if the call went
 * through a register, or on another processor than x86-64. */
uintptr_t callee_before(const struct target *target, uintptr_t return_address);
