/* What `ranktrace run` prints, once for all the `run`s that share a folder. */
#pragma once

#include "decoder/rules/verdict.h"

/* Prints the verdict on stderr, unless one with the same cause has been printed for its run. */
void announce_verdict(const struct verdict *verdict, const char *directory);

/* The same for all verdicts with one cause in one run. Never 0. */
uint64_t verdict_cause(const struct verdict *verdict);

/* What becomes of the hang with that verdict_cause. */
void announce_kill(uint64_t cause, const char *directory, int64_t after_ns);
void announce_sparing(uint64_t cause, const char *directory, const char *reason);
void announce_end(uint64_t cause, const char *directory);
void announce_recovery(uint64_t cause, const char *directory);

/* Warns if the folder looks as if it will vanish with its container. Only the first call looks. */
void announce_fleeting_folder(const char *directory);
