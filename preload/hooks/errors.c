#include "preload/hooks/errors.h"

#include "common/hash.h"
#include "preload/loader/objects.h"
#include "preload/observe/sites.h"
#include "preload/record/polls.h"
#include "preload/record/ring.h"

#include <errno.h>

static bool is_due(const char *call, int result) {
    return poll_due(hash_text(KIND_ERROR, call), result);
}

static void record_error(enum library library, const char *call, int result, size_t bytes, const char *text,
                         const void *caller) {
    record_fact(KIND_ERROR,
                FIELDS(error, library, result, (int64_t)hash_text(0, call), site_here(caller), (int64_t)bytes,
                       thread.device),
                TEXTS(call, text));
}

void error_in_nccl(const char *call, int result, const void *real, const void *caller) {
    if (!is_due(call, result))
        return;
    int saved_errno = errno;
    const char *(*last_error)(void *) = objects_find_beside(real, "ncclGetLastError");
    record_error(LIBRARY_NCCL, call, result, 0, (last_error ? last_error(NULL) : NULL) ?: "", caller);
    errno = saved_errno;
}

void error_in_cuda(const char *call, int result, size_t bytes, const void *caller) {
    if (is_due(call, result))
        record_error(LIBRARY_CUDA, call, result, bytes, "", caller);
}
