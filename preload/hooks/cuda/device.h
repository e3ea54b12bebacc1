/* Which CUDA device the calling thread uses. */
#pragma once

#include "preload/record/ring.h"

/* Sets the thread's device. Only its first use of each device is recorded, since other records name theirs.
 */
static inline void cuda_note_device(int device) {
    uint64_t bit = UINT64_C(1) << (device & 63);
    thread.device = device;
    if (!(thread.devices_recorded & bit))
        record_event(KIND_SET_DEVICE, FIELDS(gpu, .device = device));
    thread.devices_recorded |= bit;
}

/* The same, with the device that the driver gives. */
void cuda_driver_note_device(void);

/* The device of the thread's context. UNKNOWN without one, or until cuda_driver_find has found the driver. */
int cuda_driver_device(void);
void cuda_driver_find(void);

/* A thread that never called cudaSetDevice may have chosen through the driver, and may do so again. */
static inline int cuda_thread_device(void) {
    return likely(thread.device != UNKNOWN) ? thread.device : cuda_driver_device();
}
