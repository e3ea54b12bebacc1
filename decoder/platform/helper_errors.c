#include "decoder/platform/helper_errors.h"

#include "decoder/base/text.h"

static bool is_among(const char *type, const char *const *types) {
    const char *dot = strrchr(type, '.');
    while (*types && !equal(dot ? dot + 1 : type, *types))
        types++;
    return *types;
}

enum helper_error helper_error_of(const char *exception_type) {
    static const char *const sure[] = {"BrokenProcessPool",      "CalledProcessError",    "ChildProcessError",
                                       "ProcessExitedException", "TerminatedWorkerError", NULL};
    static const char *const never[] = {
        "AttributeError",      "ImportError",    "IndexError",          "KeyError",
        "ModuleNotFoundError", "NameError",      "NotImplementedError", "OutOfMemoryError",
        "OverflowError",       "RecursionError", "StopIteration",       "TypeError",
        "UnboundLocalError",   "ValueError",     "ZeroDivisionError",   NULL};
    if (is_among(exception_type, sure))
        return HELPER_ERROR_FOR_SURE;
    return is_among(exception_type, never) ? HELPER_ERROR_NEVER : HELPER_ERROR_MAY_BE;
}

bool file_manages_helpers(const char *path) {
    static const char *const parts[] = {"/subprocess.py", "/multiprocessing/", "/concurrent/futures/",
                                        "/utils/data/", "/_inductor/"};
    for (size_t i = 0; i < COUNT(parts); i++)
        if (strstr(path, parts[i]))
            return true;
    return false;
}
