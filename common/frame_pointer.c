#include "common/frame_pointer.h"

#include "common/x86_64.h"

enum {
    MOST_CANDIDATES = 32,
    FRAMES_TO_CONFIRM = 3, /* for a candidate that the instructions give */
    FRAMES_TO_PROVE = 64,  /* for one that the scan finds */
};

static bool may_lead_to(const struct code_reader *reader, uintptr_t callee, struct extent function) {
    struct extent other;
    return callee == 0 || callee == function.start ||
           !reader->find_function(reader->context, callee, &other) || x86_may_tail_call(reader, other);
}

/* Whether the stack makes sense for that many frames.
 *
 * Uninitialised locals keep the frames of calls that returned long ago, and their chain joins the live one at
 * the function's true return address. A stale chain shows there: the call is to this function, but the frame
 * before it belongs to another. */
static bool is_confirmed(const struct frame_pointer_search *search, uintptr_t candidate, size_t frames) {
    struct caller callers[FRAMES_TO_PROVE];
    struct extent function = search->function;
    size_t count = search->unwind(search->context, candidate, callers, frames);
    if (!count || !may_lead_to(&search->reader, callers[0].callee, function))
        return false;
    for (size_t i = 1; i < count; i++) {
        uintptr_t inner = callers[i - 1].address;
        if (callers[i].callee == function.start && (inner < function.start || inner >= function.end))
            return false;
    }
    return true;
}

uintptr_t frame_pointer_recover(const struct frame_pointer_search *search) {
    const struct code_reader *reader = &search->reader;
    uintptr_t sp = search->sp, depth;
    if (x86_frame_depth(reader, search->function, search->pc, &depth) &&
        is_confirmed(search, sp + depth, FRAMES_TO_CONFIRM))
        return sp + depth;
    int candidates = 0;
    for (uintptr_t at = sp; at - sp < search->scan_bytes && candidates < MOST_CANDIDATES; at += sizeof at) {
        uintptr_t return_address, callee;
        if (!reader->read(reader->context, at + sizeof at, &return_address, sizeof return_address))
            return 0;
        if (x86_call_before(reader, return_address, &callee) != CALL_DIRECT ||
            callee != search->function.start)
            continue;
        if (is_confirmed(search, at, FRAMES_TO_PROVE))
            return at;
        candidates++;
    }
    return 0;
}
