/* Makes one trace file in memory of all that there is of a process, its ring included. */
#pragma once

#include "decoder/trace/read/process_files.h"

/* `extra` is an array of records to add at the end, and `flags` are added to the heartbeat. What is damaged
 * or missing stays so. */
struct trace_file copy_whole_trace(const struct process_files *process, const struct record *extra,
                                   uint32_t flags);

/* The set-up, the last operations, and whatever bears on a verdict from shortly before the last `unfinished`
 * ones. */
struct trace_file copy_trace_tail(const struct process_files *process, int64_t unfinished,
                                  const struct record *extra, uint32_t flags);
