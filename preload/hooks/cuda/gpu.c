#include "preload/hooks/cuda/gpu.h"

#include "common/hash.h"
#include "preload/hooks/cuda/device.h"
#include "preload/hooks/shared/gpu_types.h"
#include "preload/interpose/objects.h"
#include "preload/observe/host.h"
#include "preload/record/polls.h"

#include <errno.h>
#include <stdio.h>

int gpu_current_device(void) {
    cuda_driver_find();
    int device = cuda_driver_device();
    if (device != UNKNOWN)
        return device;
    return thread.device == UNKNOWN ? 0 : thread.device;
}

static void record_model(int handle, const char *bus) {
    int (*get_name)(char *, int, int) = objects_find("cuDeviceGetName");
    char name[64], model[128] = "";
    bool known = get_name && get_name(model, sizeof model - 1, handle) == 0;
    snprintf(name, sizeof name, "gpu.%s.model", bus);
    host_record_fact(name, known ? model : "", known ? 0 : ENODATA);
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
        !poll_changed(hash_mix(hash_mix(0, KIND_GPU), device), true))
        return;
    char bus[32] = "", text[48] = "GPU";
    get_bus(bus, sizeof bus - 1, handle);
    for (size_t i = 0, at = strlen(text); i < sizeof uuid.bytes; i++)
        at += snprintf(text + at, sizeof text - at,
                       i == 0 || (i >= 4 && i <= 10 && i % 2 == 0) ? "-%02x" : "%02x", uuid.bytes[i]);
    record_fact(KIND_GPU, FIELDS(gpu, .device = device), TEXTS(text, bus));
    if (!(settings.disabled & FAMILY_HOST))
        record_model(handle, bus);
}

static void record_number(const char *name, int (*get)(int *)) {
    char text[16] = "";
    int number;
    if (get && get(&number) == 0)
        snprintf(text, sizeof text, "%d", number);
    host_record_fact(name, text, text[0] ? 0 : ENODATA);
}

void gpu_record_software(void) {
    static atomic_bool recorded PER_PROCESS;
    if (settings.disabled & FAMILY_HOST || atomic_exchange(&recorded, true))
        return;
    int (*get_release)(char *, unsigned) = objects_find("nvmlSystemGetDriverVersion");
    char release[96] = "";
    bool known = get_release && get_release(release, sizeof release - 1) == 0;
    host_record_fact("driver.version", known ? release : "", known ? 0 : ENODATA);
    record_number("gpu.count", objects_find("nvmlDeviceGetCount_v2"));
    int (*get_runtime)(int *) = objects_find("cudaRuntimeGetVersion");
    record_number("cuda.runtime.version", get_runtime);
    if (get_runtime)
        host_record_fact("cuda.runtime.path", objects_path(get_runtime) ?: "", 0);
}
