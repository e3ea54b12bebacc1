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
    arrput(exam->results, ((struct result){code, grade, summary, advice}));
}

/* Asks the driver about the GPUs, from a child. Returns how many can be used. */
int examine_driver(struct examination *exam);

/* Runs the command traced, and says whether NCCL was seen. Adds the path of that NCCL to the profile. */
void examine_command(struct examination *exam, char **command, bool keeps_stdout);

/* Runs an all-reduce between each pair of GPUs, with and without peer access. `nccl` is for dlopen. */
void examine_pairs(struct examination *exam, int gpus, const char *nccl);

/* Looks for known causes among the facts. */
void examine_facts(struct examination *exam);
