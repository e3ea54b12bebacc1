/* The tracepoints of lttng_wrapper.c. LTTng's macros read this file several times. */
#undef LTTNG_UST_TRACEPOINT_PROVIDER
#define LTTNG_UST_TRACEPOINT_PROVIDER nccl
#undef LTTNG_UST_TRACEPOINT_INCLUDE
#define LTTNG_UST_TRACEPOINT_INCLUDE "tests/bench/lttng_events.h"

#if !defined(TESTS_BENCH_LTTNG_EVENTS_H) || defined(LTTNG_UST_TRACEPOINT_HEADER_MULTI_READ)
#define TESTS_BENCH_LTTNG_EVENTS_H

#include <lttng/tracepoint.h>

/* clang-format off */
LTTNG_UST_TRACEPOINT_EVENT(nccl, all_reduce, /* NOLINT: the findings are in LTTng's macros */
    LTTNG_UST_TP_ARGS(size_t, count, int, type, int, reduction, void *, comm, void *, stream, void *, caller),
    LTTNG_UST_TP_FIELDS(
        lttng_ust_field_integer(size_t, count, count)
        lttng_ust_field_integer(int, type, type)
        lttng_ust_field_integer(int, reduction, reduction)
        lttng_ust_field_integer(uintptr_t, comm, (uintptr_t)comm)
        lttng_ust_field_integer(uintptr_t, stream, (uintptr_t)stream)
        lttng_ust_field_integer(uintptr_t, caller, (uintptr_t)caller)))

LTTNG_UST_TRACEPOINT_EVENT(nccl, returned, /* NOLINT: the same */
    LTTNG_UST_TP_ARGS(int, result),
    LTTNG_UST_TP_FIELDS(lttng_ust_field_integer(int, result, result)))
/* clang-format on */

#endif

#include <lttng/tracepoint-event.h>
