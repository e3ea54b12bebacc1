/* Included first, this makes a job call NCCL and CUDA through dlopen handles, as vLLM and JAX do. */
#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <nccl.h>

#define THROUGH(library, name) ((__typeof__(&name))dlsym(dlopen(library, RTLD_NOW | RTLD_LOCAL), #name))

#define ncclGetUniqueId(...) THROUGH("libnccl.so.2", ncclGetUniqueId)(__VA_ARGS__)
#define ncclCommInitRank(...) THROUGH("libnccl.so.2", ncclCommInitRank)(__VA_ARGS__)
#define ncclAllReduce(...) THROUGH("libnccl.so.2", ncclAllReduce)(__VA_ARGS__)
#define ncclCommDestroy(...) THROUGH("libnccl.so.2", ncclCommDestroy)(__VA_ARGS__)
#define cudaSetDevice(...) THROUGH("libcudart.so.13", cudaSetDevice)(__VA_ARGS__)
#define cudaMalloc(...) THROUGH("libcudart.so.13", cudaMalloc)(__VA_ARGS__)
#define cudaStreamCreateWithFlags(...) THROUGH("libcudart.so.13", cudaStreamCreateWithFlags)(__VA_ARGS__)
#define cudaStreamSynchronize(...) THROUGH("libcudart.so.13", cudaStreamSynchronize)(__VA_ARGS__)
#define cudaStreamQuery(...) THROUGH("libcudart.so.13", cudaStreamQuery)(__VA_ARGS__)
#define cudaDeviceSynchronize() THROUGH("libcudart.so.13", cudaDeviceSynchronize)()
