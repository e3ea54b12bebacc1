/* Asks the driver about the GPUs, from a child. No context is made. */
#include "decoder/cli/doctor/examination.h"

#include "decoder/cli/doctor/child.h"

#include <dlfcn.h>

#define FACT "fact: "
#define FINISHED "finished\n"

static void print_management_facts(void) {
    void *nvml = dlopen("libnvidia-ml.so.1", RTLD_LAZY);
    int (*start)(void) = nvml ? dlsym(nvml, "nvmlInit_v2") : NULL;
    char release[96] = "";
    unsigned count;
    if (!start || start())
        return;
    CHILD_CALL(nvml, nvmlSystemGetDriverVersion, (char *, unsigned), release, sizeof release - 1);
    CHILD_CALL(nvml, nvmlDeviceGetCount_v2, (unsigned *), &count);
    printf(FACT "driver.version=%s\n" FACT "gpu.count=%u\n", release, count);
}

/* Returns how many other GPUs it offers peer access to. */
static int print_gpu(void *cuda, int ordinal, int count) {
    int device, peer, peers = 0;
    char bus[32] = "", model[128] = "";
    unsigned char uuid[16];
    CHILD_CALL(cuda, cuDeviceGet, (int *, int), &device, ordinal);
    CHILD_CALL(cuda, cuDeviceGetPCIBusId, (char *, int, int), bus, sizeof bus - 1, device);
    CHILD_CALL(cuda, cuDeviceGetName, (char *, int, int), model, sizeof model - 1, device);
    CHILD_CALL(cuda, cuDeviceGetUuid, (void *, int), uuid, device);
    printf(FACT "gpu.%s.model=%s\n" FACT "gpu.%s.uuid=GPU", bus, model, bus);
    for (size_t i = 0; i < sizeof uuid; i++)
        printf(i == 0 || (i >= 4 && i <= 10 && i % 2 == 0) ? "-%02x" : "%02x", uuid[i]);
    printf("\n");
    for (int other = 0; other < count; other++) {
        int offered = 0;
        CHILD_CALL(cuda, cuDeviceGet, (int *, int), &peer, other);
        if (other != ordinal)
            CHILD_CALL(cuda, cuDeviceCanAccessPeer, (int *, int, int), &offered, device, peer);
        peers += offered != 0;
    }
    return peers;
}

static void print_facts(const void *unused __attribute__((unused))) {
    void *cuda = child_load("libcuda.so.1");
    int version, count, peers = 0;
    Dl_info library;
    if (dladdr(child_symbol(cuda, "cuInit"), &library))
        printf(FACT "cuda.driver.path=%s\n", library.dli_fname);
    CHILD_CALL(cuda, cuDriverGetVersion, (int *), &version);
    printf(FACT "cuda.driver.version=%s\n", cuda_release_text(version));
    print_management_facts();
    CHILD_CALL(cuda, cuInit, (unsigned), 0);
    CHILD_CALL(cuda, cuDeviceGetCount, (int *), &count);
    for (int ordinal = 0; ordinal < count; ordinal++)
        peers += print_gpu(cuda, ordinal, count);
    const char *offered = peers == count * (count - 1) ? "all pairs" : "some pairs";
    if (count > 1)
        printf(FACT "gpu.peer_access=%s\n", peers ? offered : "none");
    printf(FACT "gpu.visible=%d\n" FINISHED, count);
}

static void explain_failure(struct examination *exam, const struct child *child) {
    const char *cause = child_said(child, "failed: ");
    bool is_on_bus = profile_number(&exam->profile, "pci.gpus") > 0;
    if (!child_has_ended(child))
        conclude(exam, "driver", GRADE_ERROR,
                 format("the driver did not answer within %s", duration_text(START_TIMEOUT_NS)),
                 "look for Xid errors: sudo dmesg | grep -i xid");
    else if (cause && ends_with(cause, "cuInit gave error 803"))
        conclude(exam, "driver", GRADE_ERROR, "the driver's library does not match its kernel module",
                 "reboot after a driver upgrade, or take a stray libcuda.so.1 out of LD_LIBRARY_PATH");
    else if (cause && ends_with(cause, "cuInit gave error 802"))
        conclude(exam, "driver", GRADE_ERROR, "the NVSwitch fabric is not ready",
                 "systemctl status nvidia-fabricmanager");
    else if (!is_on_bus && !profile_value(&exam->profile, "cuda.driver.path"))
        conclude(exam, "driver", GRADE_NOTE, "this host has no NVIDIA GPU and no driver", NULL);
    else
        conclude(exam, "driver", GRADE_ERROR, format("no GPU can be used: %s", cause ?: "the driver crashed"),
                 "check nvidia-smi and CUDA_VISIBLE_DEVICES; a container needs --gpus all");
}

int examine_driver(struct examination *exam) {
    struct child child = child_start(print_facts, NULL);
    bool finished = children_await(&child, 1, FINISHED, START_TIMEOUT_NS);
    for (char *rest = format("%s", child.text), *line; (line = strsep(&rest, "\n"));) {
        char *name = starts_with(line, FACT) ? strsep(&line, "=") + strlen(FACT) : NULL;
        if (name && line)
            profile_add(&exam->profile, name, line);
    }
    profile_add_unread(&exam->profile, "driver.version", "NVML did not answer");
    if (!finished)
        explain_failure(exam, &child);
    child_end(&child);
    return (int)max64(profile_number(&exam->profile, "gpu.visible"), 0);
}
