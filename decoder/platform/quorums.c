#include "decoder/platform/quorums.h"

#include "decoder/base/text.h"

static const struct quorum_call calls[] = {
    {"/torchft/manager.py", "wait_quorum", "_async_quorum", "torchft's quorum", "the lighthouse", true},
    {"/torchft/manager.py", "should_commit", "should_commit", "torchft's vote on a step",
     "its replica group's manager", false},
};

const struct quorum_call *quorum_call_at(const char *file, const char *function) {
    for (size_t i = 0; i < COUNT(calls); i++)
        if (equal(function, calls[i].function) && ends_with(file, calls[i].file))
            return &calls[i];
    return NULL;
}
