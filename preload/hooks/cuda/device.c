#include "preload/hooks/cuda/device.h"

#include "preload/interpose/objects.h"
#include "preload/record/gate.h"

static int (*_Atomic context_device)(int *);

void cuda_driver_find(void) {
    if (!context_device)
        context_device = objects_find("cuCtxGetDevice");
}

int cuda_driver_device(void) {
    int device;
    return context_device && context_device(&device) == 0 ? device : UNKNOWN;
}

void cuda_driver_note_device(void) {
    if (!enter_job(FAMILY_CUDA))
        return;
    cuda_driver_find();
    int device = cuda_driver_device();
    if (device != UNKNOWN)
        cuda_note_device(device);
}
