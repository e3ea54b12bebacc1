/* With -DLIBRARY, a libnccl.so.2 of release -DRELEASE that prints the log level that it is told. With
 * -DIS_RCCL it has a function of HIP too. Otherwise, a program that makes a communicator. */
#include <nccl.h>
#include <stdio.h>
#include <stdlib.h>

#ifdef LIBRARY
ncclResult_t ncclGetVersion(int *version) {
    *version = RELEASE;
    return ncclSuccess;
}

ncclResult_t ncclGetUniqueId(ncclUniqueId *id) {
    *id = (ncclUniqueId){0};
    return ncclSuccess;
}

ncclResult_t ncclCommInitRank(ncclComm_t *comm, int size, ncclUniqueId id, int rank) {
    printf("NCCL_DEBUG is %s\n", getenv("NCCL_DEBUG") ?: "unset");
    *comm = malloc(sizeof id);
    return rank < size ? ncclSuccess : ncclInvalidArgument;
}

#ifdef IS_RCCL
int hipGetDevice(int *device) {
    return *device = 0;
}
#endif
#else
int main(void) {
    ncclComm_t comm;
    return (int)ncclCommInitRank(&comm, 1, (ncclUniqueId){0}, 0);
}
#endif
