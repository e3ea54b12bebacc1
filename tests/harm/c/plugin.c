/* A library that the scenarios of loader.c open. It links the mock. */
#include "mock.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>

static void *use_gpu(void *result) {
    *(int *)result = cudaSetDevice(0) + cudaStreamSynchronize(NULL);
    return NULL;
}

/* The loader's lock is held meanwhile. */
__attribute__((constructor)) static void at_load(void) {
    const char *how = getenv("PLUGIN_STARTS") ?: "";
    int result = 0;
    pthread_t helper;
    if (*how == 'h')
        use_gpu(&result);
    else if (*how == 't' && pthread_create(&helper, NULL, use_gpu, &result) == 0)
        pthread_join(helper, NULL);
    if (result)
        abort();
}

int finds_itself_by_default(void) {
    return dlsym(RTLD_DEFAULT, "finds_itself_by_default") && dlsym(RTLD_DEFAULT, "ncclAllReduce");
}

int opens_by_runpath(const char *name) {
    return dlopen(name, RTLD_NOW) != NULL;
}

int splits_and_reduces(void) {
    void *world, *half;
    return ncclCommInitRank(&world, 1, (struct unique_id){"plugin"}, 0) ||
           ncclCommSplit(world, 0, 0, &half, NULL) || ncclAllReduce(NULL, NULL, 5, 0, 0, half, NULL);
}
