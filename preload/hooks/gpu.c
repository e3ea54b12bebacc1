/* Asks the driver which GPU is meant. None of these calls initialises it or creates a context. */
#include "preload/hooks/nccl.h"
#include "preload/loader/objects.h"
#include "preload/record/polls.h"

#include <stdio.h>

int gpu_current_device(void) {
    int (*context_device)(int *) = objects_find("cuCtxGetDevice");
    int device;
    if (context_device && context_device(&device) == 0)
        return device;
    return thread.device == UNKNOWN ? 0 : thread.device;
}

void gpu_record(int device) {
    int (*get)(int *, int) = objects_find("cuDeviceGet");
    int (*get_bus)(char *, int, int) = objects_find("cuDeviceGetPCIBusId");
    /* Only the second version tells the MIG instances of one GPU apart. */
    int (*get_uuid)(struct gpu_uuid *, int) =
        objects_find("cuDeviceGetUuid_v2") ?: objects_find("cuDeviceGetUuid");
    int handle;
    struct gpu_uuid uuid;
    if (!get || !get_bus || !get_uuid || get(&handle, device) || get_uuid(&uuid, handle) ||
        !poll_changed(hash_mix(KIND_GPU, device), true))
        return;
    char bus[32] = "", text[48] = "GPU";
    get_bus(bus, sizeof bus - 1, handle);
    for (size_t i = 0, at = strlen(text); i < sizeof uuid.bytes; i++)
        at += snprintf(text + at, sizeof text - at,
                       i == 0 || (i >= 4 && i <= 10 && i % 2 == 0) ? "-%02x" : "%02x", uuid.bytes[i]);
    record_fact(KIND_GPU, FIELDS(gpu, device), TEXTS(text, bus));
}
