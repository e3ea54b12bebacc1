/* Prints which of NCCL's names look present, by each route that programs use to test for a feature. */
#include <dlfcn.h>
#include <stdio.h>

#define NEWER(X) X(ncclCommSplit) X(ncclCommShrink) X(ncclAlltoAll) X(ncclCommGrow) X(ncclAllReduceConfig)

#define X(name) extern void name(void) __attribute__((weak));
NEWER(X)
#undef X

static void look_up(const char *route, void *handle) {
#define X(name) printf("%s %s %d\n", route, #name, dlsym(handle, #name) != NULL);
    NEWER(X) X(ncclAllReduce) X(cudaMalloc)
#undef X
}

int main(void) {
#define X(name) printf("weak %s %d\n", #name, name != NULL);
    NEWER(X)
#undef X
    look_up("default", RTLD_DEFAULT);
    look_up("next", RTLD_NEXT);
    look_up("self", dlopen(NULL, RTLD_NOW));
    look_up("handle", dlopen("libnccl.so.2", RTLD_NOW | RTLD_LOCAL));
}
