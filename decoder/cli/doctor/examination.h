/* What the parts of `ranktrace doctor` share. Each adds facts to the profile and results to the list. */
#pragma once

#include "decoder/analysis/hosts/profile.h"

enum grade { GRADE_ERROR, GRADE_WARNING, GRADE_NOTE, GRADE_OK };

struct result {
    const char *code;
    enum grade grade;
    const char *summary, *advice; /* the advice may be NULL */
};

struct examination {
    struct profile profile;
    struct result *results; /* array */
    int64_t timeout_ns;     /* for one all-reduce */
};

static inline void conclude(struct examination *exam, const char *code, enum grade grade, const char *summary,
                            const char *advice) {
    arrput(exam->results,
           ((struct result){.code = code, .grade = grade, .summary = summary, .advice = advice}));
}
