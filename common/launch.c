#include "common/launch.h"

#include "common/hash.h"

#include <stdlib.h>
#include <unistd.h>

/* The outermost launcher decides, since each of its tasks may have a `ranktrace run` of its own. */
uint32_t launch_hash(void) {
    static const char *const launches[][2] = {{"SLURM_JOB_ID", "SLURM_STEP_ID"},
                                              {"PMIX_NAMESPACE"},
                                              {"RANKTRACE_RUN"},
                                              {"RAY_JOB_ID"},
                                              {"TORCHELASTIC_RUN_ID", "MASTER_PORT"}};
    for (size_t i = 0; i < sizeof launches / sizeof *launches; i++) {
        const char *id = getenv(launches[i][0]), *more = launches[i][1] ? getenv(launches[i][1]) : NULL;
        if (id)
            return (uint32_t)hash_text(hash_text(i, id), more ?: "") | 1;
    }
    return (uint32_t)hash_mix(0, getsid(0)) | 1;
}
