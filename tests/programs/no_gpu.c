/* no_gpu [fall-back]: asks for the GPUs, and without one gives up or goes on. */
#include "job.h"

int main(int argc, char **argv) {
    (void)argc;
    read_arguments(argv);
    int count;
    if (cudaGetDeviceCount(&count) && !given("fall-back"))
        errx(1, "no GPU");
}
