/* NCCL's warnings, whatever NCCL_DEBUG says. NCCL formats each into the static buffer behind
 * ncclGetLastError, where the next one replaces it; the first is usually the one that explains. */
#include "common/hash.h"
#include "preload/interpose/hook.h"
#include "preload/interpose/objects.h"
#include "preload/observe/limits.h"
#include "preload/record/gate.h"
#include "preload/record/polls.h"
#include "preload/record/slots.h"

#include <errno.h>
#include <stdarg.h>

enum { LAST_ERROR_BYTES = 1024 };

static _Atomic uint64_t warnings PER_PROCESS;

/* NCCL's other buffers are on the stack. Its log mutex is held. */
static int formatted(const char *text, size_t size, int length) {
    int error = errno;
    if (size == LAST_ERROR_BYTES && length > 0 && objects_path(text) && enter_recording(FAMILY_NCCL) &&
        poll_due(hash_text(KIND_NCCL_WARNING, text), 0))
        record_fact(KIND_NCCL_WARNING,
                    FIELDS(warning, .slot = slot_next(&warnings, WARNING_SLOTS, OVERFLOW_WARNINGS),
                           .error = error, .locked_limit = limit_of(RLIMIT_MEMLOCK)),
                    TEXTS(text));
    errno = error;
    return length;
}

IN_NCCL_HOOK(int, vsnprintf, (char *text, size_t size, const char *format, va_list values),
             (text, size, format, values)) {
    return formatted(text, size, real(text, size, format, values));
}

IN_NCCL_HOOK(int, __vsnprintf_chk,
             (char *text, size_t size, int level, size_t room, const char *format, va_list values),
             (text, size, level, room, format, values)) {
    return formatted(text, size, real(text, size, level, room, format, values));
}
