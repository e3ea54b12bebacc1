/* Finds the members that tried to join with an id which was made for an earlier communicator. */
#pragma once

#include "decoder/job/model.h"

/* Sets their `has_stale_id` and `id_user`. Gives, by their addresses, the key to join each under instead of
 * its own: that of the communicator that it was meant for, if that can be told. */
struct table stale_ids_find(struct model *model);

/* The last connect that failed while the member was being made, to a port that it has not reached since. Or
 * NULL. */
const struct fact *member_failed_dial(const struct member *member);

/* The same, or one that is still unanswered. */
bool member_is_dialling(const struct member *member);
