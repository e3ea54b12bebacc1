/* A back end that was told to use a network interface which is of no use; and the advice on choosing one. */
#pragma once

#include "decoder/rules/failure/failure.h"

void describe_interfaces(struct description *out, const struct process *process); /* those of its host */

/* Lists the interfaces of the process's host, and picks one by which `peer` can reach it. Without a peer,
 * that is any rank on another host. */
void advise_interface(struct description *out, const struct process *process, const struct process *peer,
                      const struct backend *backend);

/* The one that takes its address from the host's own name. */
const struct backend *host_name_backend(void);
