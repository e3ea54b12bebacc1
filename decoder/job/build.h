/* Builds the model: replays each process's trace, and then links the processes. */
#pragma once

#include "decoder/job/environment.h"
#include "decoder/job/model.h"

/* Reads at least the last `operations` of each process. */
struct model *model_build(const struct catalog *catalog, uint64_t operations,
                          const struct environment *environment);

/* The same, and compacts all but each process's last `kept_operations`; see replay/history.h. */
struct model *model_build_compacted(const struct catalog *catalog, uint64_t operations,
                                    size_t kept_operations, const struct environment *environment);

/* Reads and keeps less of each process the more there are; see docs/architecture.md. `is_full`: reads all. */
struct model *model_for_verdict(const struct catalog *catalog, bool is_full,
                                const struct environment *environment);
size_t operations_to_keep(size_t processes);

/* The member with its RECENT_OPERATIONS, which are read now if they were not. It is then a copy that belongs
 * to no communicator or rank. */
const struct member *member_at_length(const struct member *member);

/* The rest of model_build, once `processes` and `stacks` are filled in. It changes the processes. */
void model_link(struct model *model, const struct environment *environment);
