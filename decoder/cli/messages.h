/* What commands say on stderr: errors and progress. */
#pragma once

#include "decoder/base/callbacks.h"
#include "decoder/base/text.h"

enum status { STATUS_FINE, STATUS_FAULT, STATUS_USAGE, STATUS_UNKNOWN };

/* Prints "ranktrace: MESSAGE". */
void complain(const char *pattern, ...) PRINTF_LIKE(1);

/* The same, and exits with STATUS_USAGE. */
_Noreturn void die(const char *pattern, ...) PRINTF_LIKE(1);

/* Progress is one line, which shows only on a terminal, and only for work that has taken half a second. */
void progress_enable(bool enabled);

/* The callback for fatal(): says why, and exits with STATUS_USAGE. */
_Noreturn void exit_on_fatal(enum fatal_error error, size_t bytes);
