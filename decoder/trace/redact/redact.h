/* Makes a copy of a process's trace that names nobody and gives the same verdict. docs/sharing.md says how.
 */
#pragma once

#include "common/key.h"
#include "decoder/replay/process.h"

/* `trace` is an excerpt of the process. The new part's bytes can be released. */
struct trace_file redact_trace(const struct key *key, const struct process *process,
                               const struct trace_file *trace);
