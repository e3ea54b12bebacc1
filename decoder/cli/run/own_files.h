/* Picks one `run`'s files out of a folder that many share. Their names mostly tell, but a rank in a sandbox
 * has a host name and perhaps a pid of its own, which ranks on other hosts may have too. */
#pragma once

#include "common/format.h"

#include <stdbool.h>

/* Both must last. */
void own_files_start(const char *directory, const struct identity *supervisor);

bool is_from_this_job(const char *file_name);  /* of the supervisor or a descendant that it has seen */
bool is_from_this_host(const char *file_name); /* those too, whatever their host's name */
