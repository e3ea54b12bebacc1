/* When `ranktrace run` folds the rings of dead processes; see common/sweep.h. */
#pragma once

#include "common/format.h"
#include "common/settings.h"

/* In the trace folder, the folder for rings and the temporary folders, whichever job left them. */
void rings_sweep(const struct settings *settings, const struct identity *here);
void rings_sweep_if_due(const struct settings *settings, const struct identity *here);
