// With LIBRARY, functions that have PyTorch's names and ways to pass arguments. Without, a job that calls
// them.
extern "C" {
#include "tests/harm/c/mock.h"
}

#include <cstdio>
#include <stdexcept>

namespace c10d {
struct BarrierOptions {
    int count;
};

struct Work {
    const char *text;
    ~Work() {} // so that it is returned in memory
};

struct ProcessGroupNCCL {
    void *comm;
    Work barrier(const BarrierOptions &options);
};

struct TCPStore {
    void waitForWorkers();
};

#ifdef LIBRARY
Work ProcessGroupNCCL::barrier(const BarrierOptions &options) {
    ncclAllReduce(nullptr, nullptr, options.count, 0, 0, comm, nullptr);
    return {"a returned object"};
}

void TCPStore::waitForWorkers() {
    throw std::runtime_error("a thrown one");
}
#endif
} // namespace c10d

#ifndef LIBRARY
int main() {
    c10d::ProcessGroupNCCL group;
    ncclCommInitRank(&group.comm, 1, unique_id{}, 0);
    std::puts(group.barrier({1}).text);
    try {
        c10d::TCPStore().waitForWorkers();
    } catch (const std::exception &error) {
        std::puts(error.what());
    }
    return ncclAllReduce(nullptr, nullptr, 2, 0, 0, group.comm, nullptr);
}
#endif
