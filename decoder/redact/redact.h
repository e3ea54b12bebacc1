/* Makes a copy of a process's trace that names nobody and gives the same verdict. docs/sharing.md says how.
 */
#ifndef DECODER_REDACT_REDACT_H
#define DECODER_REDACT_REDACT_H

#include "common/key.h"
#include "decoder/model/process.h"

/* `trace` is an excerpt of the process. The new part's bytes can be released. */
struct part redact_trace(const struct key *key, const struct process *process, const struct part *trace);

#endif
