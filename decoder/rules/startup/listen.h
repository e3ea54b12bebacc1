/* A process that could not listen: the port is taken, or the address is not its host's. */
#pragma once

#include "decoder/rules/failure/failure.h"

/* Whether this failed bind or lookup was the last thing that the process tried. */
bool stopped_the_process(const struct failure_set *set, const struct exit_info *exit,
                         const struct fact *failure);
