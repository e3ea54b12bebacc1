/* What a fatal signal says, and what its address means. Safe in a signal handler. */
#pragma once

#include "common/records.h"

#include <signal.h>

enum { FAULT_FILE_BYTES = 400 };

struct fault {
    int number, code;
    pid_t sender; /* if a process sent it */
    uintptr_t address, pc, sp;
};

struct fault fault_from(int number, const siginfo_t *info, const ucontext_t *context);

/* Notices a stack overflow, and for a SIGBUS finds the mapped file and the room on its filesystem. */
void fault_explain(const struct fault *fault, struct signal_fields *fields, char file[FAULT_FILE_BYTES]);
