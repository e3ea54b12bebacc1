/* The deaths and errors of a run that nothing else in it brought about. */
#pragma once

#include "decoder/rules/finding.h"

/* A candidate for each code. If every failure follows from something else, the most telling are given as
 * consequences: a failure must not pass for health merely because its cause cannot be found. */
detector detect_failures;
