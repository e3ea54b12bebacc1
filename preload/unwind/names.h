/* Names addresses from the symbol tables in the modules' files. The files are read, never mapped, so they
 * add nothing to resident memory and cannot raise SIGBUS. */
#pragma once

#include "preload/unwind/place.h"

#include <stdbool.h>

/* Names an address. False, with `place` emptied, if it lies in no loaded ELF module's code. The module and
 * function are "" if they are not cached and no descriptor is free.
 * Async-signal-safe, and with the guarantees of unwind.h. */
bool native_describe(uintptr_t pc, struct native_place *place);
