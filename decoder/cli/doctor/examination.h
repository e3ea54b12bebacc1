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
    APPEND(exam->results, .code = code, .grade = grade, .summary = summary, .advice = advice);
}

void examine_facts(struct examination *exam);
int examine_driver(struct examination *exam); /* returns how many GPUs can be used */
void examine_pairs(struct examination *exam, int gpus, const char *nccl); /* `nccl` is for dlopen */

/* Adds the path of the command's NCCL to the profile. */
void examine_command(struct examination *exam, char **command, bool keeps_stdout);
