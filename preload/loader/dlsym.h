/* Our dlsym: hands out hooks for NCCL and CUDA functions that exist, and hides our exports otherwise. */
#ifndef PRELOAD_LOADER_DLSYM_H
#define PRELOAD_LOADER_DLSYM_H

/* glibc's, called from this library. */
void *real_dlsym(void *handle, const char *name);

/* For the end of the library's constructor. */
void dlsym_start(void);

/* For dlsym_entry.S: the function that is to serve a lookup. */
void *dlsym_route(void *handle, const char *name);

#endif
