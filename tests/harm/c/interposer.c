/* Another preloaded library, which wraps some of the same calls in the usual way. */
#include <dlfcn.h>
#include <stddef.h>
#include <stdio.h>

int listen(int fd, int backlog) {
    int (*next)(int, int) = dlsym(RTLD_NEXT, "listen");
    puts("the other preload saw listen");
    return next(fd, backlog);
}

int ncclAllReduce(const void *in, void *out, size_t count, int type, int reduction, void *comm,
                  void *stream) {
    __typeof__(ncclAllReduce) *next = dlsym(RTLD_NEXT, "ncclAllReduce");
    puts("the other preload saw ncclAllReduce");
    return next(in, out, count, type, reduction, comm, stream);
}
