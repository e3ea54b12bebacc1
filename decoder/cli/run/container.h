/* Whether a folder outlives the container that it is in. */
#ifndef DECODER_CLI_RUN_CONTAINER_H
#define DECODER_CLI_RUN_CONTAINER_H

/* Words for where an existing folder is, such as "the container's own filesystem"; NULL if it seems to last.
 */
const char *container_fleeting_place(const char *directory);

#endif
