/* What the hooks of data calls need from those of connections. */
#pragma once

#include <sys/types.h>

/* Gloo never asks how a non-blocking connect ended: its first write shows that. Preserves errno. */
void sockets_note_transfer(int fd, ssize_t result, const void *caller);
