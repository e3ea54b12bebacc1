/* Whether a folder outlives the container that it is in. */
#pragma once

/* Where an existing folder is, such as "the container's own filesystem"; NULL if it seems to last. */
const char *container_ephemeral_place(const char *directory);
