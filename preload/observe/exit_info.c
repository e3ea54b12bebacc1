#include "preload/observe/exit_info.h"

#include "common/oom.h"
#include "common/python/exception.h"
#include "preload/interpose/objects.h"
#include "preload/observe/variables.h"
#include "preload/record/gate.h"

#include <errno.h>

static atomic_bool watching;

bool exit_info_is_python_rank(void) {
    return watching && variables_give_rank();
}

static void record_exception(const char *type, const struct python_place *places, size_t count) {
    if (!(exit_info_is_python_rank() ? enter_recording(FAMILY_PYTHON) : enter_if_recording(FAMILY_PYTHON)))
        return;
    variables_record();
    for (size_t i = 0; i < count; i++)
        record_fact(KIND_TRACEBACK, FIELDS(traceback, .index = (int64_t)i, .line = places[i].line),
                    TEXTS(places[i].file, places[i].function));
    record_fact(KIND_EXCEPTION, FIELDS(exception, .places = (int64_t)count), TEXTS(type));
}

void exit_info_watch_python(void) {
    if (!watching && family_is_on(FAMILY_PYTHON) && python_watch_uncaught(objects_find, record_exception))
        watching = true;
}

void exit_info_record_oom(enum oom_moment moment, pid_t pid) {
    int saved_errno = errno;
    struct oom_fields fields = {.moment = moment, .pid = pid};
    char cgroup[CGROUP_NAME_BYTES];
    if (oom_read(&fields, cgroup))
        record_fact(KIND_OOM_KILLS, &fields, sizeof fields, TEXTS(cgroup));
    errno = saved_errno;
}
