/* The hot path: no system call, lock or allocation. A thread's frames hold still while it is in C code,
 * with or without the GIL, because only that thread changes them. */
#include "common/python/frame.h"

_Static_assert(sizeof(struct python_frame) == sizeof(uintptr_t) + 8, "frames are hashed as bytes");

/* Finalisation frees a daemon thread's state under it, though not its frames, so nothing read from the
 * state is followed until finalisation is seen not to have begun. */
static uintptr_t innermost_frame(const struct python *python) {
    const struct python_layout *at = &python->layout;
    if (is_finalizing(python, NULL))
        return 0;
    uintptr_t thread = (uintptr_t)python->this_thread();
    if (!thread)
        return 0;
    uintptr_t frame = fetch_word(NULL, thread + at->thread_frame);
    if (frame && has_cframe(at) && !is_finalizing(python, NULL))
        frame = fetch_word(NULL, frame + at->cframe_frame);
    return is_finalizing(python, NULL) ? 0 : frame;
}

size_t python_capture(const struct python *python, struct python_frame *restrict frames, size_t capacity) {
    if (!python->ready)
        return 0;
    uintptr_t cursor = innermost_frame(python);
    size_t count = 0;
    for (size_t steps = step_limit(capacity); cursor && count < capacity && steps; steps--) {
        enum frame_kind kind = frame_step(python, NULL, &cursor, &frames[count]);
        if (is_finalizing(python, NULL))
            return 0;
        if (kind == FRAME_TORN)
            break;
        count += kind != FRAME_HIDDEN;
    }
    return count;
}
