/* Calls into PyTorch, and sees them return or throw. */
#include "preload/hooks/torch/call.h"

#include <unwind.h>

struct torch_scope {
    struct torch_scope *outer;
    struct torch_context context;
    bool ends_call;
};

void *call_watching_for_throw(torch_function *real, const struct arguments *arguments);
_Unwind_Reason_Code torch_personality(int version, _Unwind_Action actions);

static void leave_scope(int64_t result) {
    struct torch_scope *scope = thread.scope;
    if (!scope) /* a forked child has begun anew */
        return;
    if (!result && thread.torch.work_failed)
        result = RESULT_THREW;
    thread.scope = scope->outer;
    thread.torch = scope->context;
    if (scope->ends_call)
        record_return(result);
}

_Unwind_Reason_Code torch_personality(int version UNUSED, _Unwind_Action actions) {
    if (actions & _UA_CLEANUP_PHASE)
        leave_scope(RESULT_THREW);
    return _URC_CONTINUE_UNWIND;
}

void *torch_call(torch_function *real, struct arguments *arguments, struct torch_context context,
                 bool ends_call) {
    struct torch_scope scope = {.outer = thread.scope, .context = thread.torch, .ends_call = ends_call};
    thread.scope = &scope;
    thread.torch = context;
    thread.torch.work_failed = false;
    void *result = call_watching_for_throw(real, arguments);
    leave_scope(0);
    thread.scope = scope.outer;
    return result;
}

void torch_end_call(void) {
    if (!thread.scope || !thread.scope->ends_call)
        return;
    thread.scope->ends_call = false;
    record_return(0);
}
