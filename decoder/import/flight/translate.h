/* Turns a rank's dumps into the records that the library would have written. */
#pragma once

#include "decoder/import/flight/dump.h"

/* What only all ranks' dumps together tell. */
struct flight_job {
    int size;
    int64_t origin_ns; /* before all their times */
    bool is_whole;     /* every dump is */
    uint64_t stall_ms;
};

/* Every group of `dump` must list its ranks.  */
struct trace_file flight_translate(const struct flight_job *job, struct flight_dump *dump, int64_t end_ns);
