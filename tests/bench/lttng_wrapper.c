/* A peer to preload: an LTTng-UST tracepoint before the call and one after it, with no more than we record.
 */
#define LTTNG_UST_TRACEPOINT_CREATE_PROBES
#define LTTNG_UST_TRACEPOINT_DEFINE
#include "tests/bench/lttng_events.h"
#include "tests/bench/noop.h"

int ncclAllReduce(const void *in, void *out, size_t count, int type, int reduction, void *comm,
                  void *stream) {
    lttng_ust_tracepoint(nccl, all_reduce, count, type, reduction, comm, stream, __builtin_return_address(0));
    int result = untraced_all_reduce(in, out, count, type, reduction, comm, stream);
    lttng_ust_tracepoint(nccl, returned, result);
    return result;
}
