// An extension that unwinds in each way, for a host that is no C++ program.
#include <pthread.h>
#include <stdexcept>

extern "C" int cudaSetDevice(int device);

namespace {
int destroyed;

struct Guard {
    ~Guard() { destroyed++; }
};

void *leave(void *) {
    Guard guard;
    cudaSetDevice(0);
    pthread_exit(nullptr);
}
} // namespace

extern "C" int unwind(bool ends_thread) {
    try {
        Guard guard;
        cudaSetDevice(0);
        throw std::runtime_error("planned");
    } catch (const std::runtime_error &) {
        pthread_t thread;
        if (ends_thread && pthread_create(&thread, nullptr, leave, nullptr) == 0)
            pthread_join(thread, nullptr);
    }
    return destroyed;
}
