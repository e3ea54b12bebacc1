/* The list of commands. */
#pragma once

#include "decoder/cli/command.h"

extern const struct command *const commands[]; /* in the order of the help; ends with NULL */
