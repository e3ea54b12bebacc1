/* The known causes that can be told from a host's facts. */
#include "decoder/cli/doctor/examination.h"

#include "decoder/platform/backends.h"

#define ENOUGH_SHM (INT64_C(1) << 30)
#define ENOUGH_LOCKED_MEMORY (INT64_C(1) << 30)

static const char *fact(const struct examination *exam, const char *name) {
    return profile_value(&exam->profile, name);
}

static int64_t number(const struct examination *exam, const char *name) {
    return profile_number(&exam->profile, name);
}

static void check_shared_memory(struct examination *exam) {
    int64_t size = number(exam, "shm.size"), unused = number(exam, "shm.free");
    if (size >= 0 && size < ENOUGH_SHM)
        conclude(exam, "shm", GRADE_WARNING,
                 format("/dev/shm has only %s; NCCL and data loaders both use it", bytes_text((double)size)),
                 "docker run --shm-size=8g ...; in Kubernetes, mount an emptyDir with medium: Memory there");
    else if (unused >= 0 && unused < ENOUGH_SHM / 4)
        conclude(
            exam, "shm", GRADE_WARNING,
            format("/dev/shm has only %s free of %s", bytes_text((double)unused), bytes_text((double)size)),
            "see what killed jobs left behind: ls -lhS /dev/shm");
}

static void check_driver(struct examination *exam) {
    const char *library = fact(exam, "driver.version"), *module = fact(exam, "driver.kernel_module");
    if (library && module && !equal(library, module))
        conclude(exam, "driver-mismatch", GRADE_ERROR,
                 format("the driver's libraries are %s, and its kernel module is %s", library, module),
                 "reboot, or reload the nvidia module");
    if (number(exam, "gpu.count") >= 0 && number(exam, "gpu.count") < number(exam, "pci.gpus"))
        conclude(exam, "missing-gpu", GRADE_NOTE,
                 format("the driver offers %" PRId64 " of the %" PRId64 " GPUs on the PCI bus",
                        number(exam, "gpu.count"), number(exam, "pci.gpus")),
                 "unless a container or scheduler hides the rest: sudo dmesg | grep -i xid");
}

/* A virtual machine needs both, so they are causes only on bare metal. */
static void check_bus(struct examination *exam) {
    if (number(exam, "pci.gpus") < 2 || equal(fact(exam, "cpu.virtual_machine"), "yes"))
        return;
    if (equal(fact(exam, "iommu.mode"), "translated"))
        conclude(exam, "iommu", GRADE_WARNING,
                 "the IOMMU translates the GPUs' addresses, which can break peer access over PCIe",
                 "boot with iommu=pt, or turn VT-d or AMD-Vi off in the firmware");
    if (equal(fact(exam, "pci.acs"), "on"))
        conclude(exam, "acs", GRADE_WARNING,
                 format("ACS redirects traffic between devices at %s, which can slow or hang peer access",
                        fact(exam, "pci.acs_bridges") ?: "a bridge"),
                 "turn ACS off in the firmware; `sudo lspci -vvv | grep ACSCtl` shows it");
}

static void check_link_widths(struct examination *exam) {
    int64_t widest = 0;
    for (int pass = 0; pass < 2; pass++) /* the first finds the widest */
        FOR_EACH_ENTRY (entry, exam->profile.entries) {
            int64_t width = number(exam, entry->key);
            if (!starts_with(entry->key, "pci.gpu.") || !ends_with(entry->key, ".link_width") || width <= 0)
                continue;
            const char *bus = entry->key + strlen("pci.gpu.");
            if (pass && width < widest)
                conclude(exam, "link-width", GRADE_WARNING,
                         format("the GPU at %.*s has %" PRId64 " PCIe lanes, and another has %" PRId64,
                                (int)(strrchr(bus, '.') - bus), bus, width, widest),
                         "if its slot is meant to be as wide, reseat it");
            widest = max64(widest, width);
        }
}

static void check_infiniband(struct examination *exam) {
    const char *files = fact(exam, "ib.device_files");
    int64_t locked = number(exam, "limit.memlock");
    if (!files || equal(fact(exam, "env.NCCL_IB_DISABLE"), "1"))
        return;
    if (number(exam, "ib.active_ports") == 0)
        conclude(exam, "infiniband", GRADE_WARNING,
                 "no InfiniBand or RoCE port is active, so NCCL will use sockets",
                 "check the cables and the subnet manager: ibstat");
    else if (equal(files, "missing"))
        conclude(exam, "infiniband", GRADE_WARNING,
                 "there are active InfiniBand ports but no /dev/infiniband, so NCCL will use sockets",
                 "docker run --device=/dev/infiniband ...");
    else if (locked >= 0 && locked < ENOUGH_LOCKED_MEMORY)
        conclude(
            exam, "memlock", GRADE_WARNING,
            format("only %s of memory may be locked, and InfiniBand needs more", bytes_text((double)locked)),
            "ulimit -l unlimited; docker run --ulimit memlock=-1 ...");
}

static bool is_listed(const char *interface, const char *list, bool exactly) {
    for (char *rest = format("%s", list), *name; (name = strsep(&rest, ","));) {
        name[strcspn(name, ":")] = 0; /* NCCL allows a port */
        if (exactly ? equal(interface, name) : *name && starts_with(interface, name))
            return true;
    }
    return false;
}

/* A variable holds whole names, or prefixes. Before prefixes, ^ excludes them, and = asks for whole names. */
static void check_interface(struct examination *exam, const char *variable, bool takes_prefixes) {
    const char *value = fact(exam, format("env.%s", variable)), *list = value;
    if (!value || !*value || !fact(exam, "net.interfaces"))
        return;
    bool excludes = takes_prefixes && *list == '^';
    list += excludes;
    bool exactly = !takes_prefixes || *list == '=';
    list += takes_prefixes && exactly;
    char *usable = NULL;
    FOR_EACH_ENTRY (entry, exam->profile.entries) {
        if (!starts_with(entry->key, "net.") || !ends_with(entry->key, ".addresses") ||
            equal(fact(exam, entry->key), "none"))
            continue;
        const char *start = entry->key + strlen("net.");
        const char *interface = format("%.*s", (int)(strrchr(start, '.') - start), start);
        if (is_listed(interface, list, exactly) != excludes)
            return;
        append(&usable, "%s%s", usable ? ", " : "", interface);
    }
    conclude(exam, "bad-interface", GRADE_ERROR,
             format("%s=%s fits no interface that has an address", variable, value),
             format("unset %s, or choose from: %s", variable, usable ?: "(none has an address)"));
}

void examine_facts(struct examination *exam) {
    ptrdiff_t before = arrlen(exam->results);
    check_driver(exam);
    check_bus(exam);
    check_link_widths(exam);
    check_shared_memory(exam);
    check_infiniband(exam);
    for (size_t i = 0; i < BACKEND_COUNT; i++)
        check_interface(exam, backends[i].interface_variable, backends[i].takes_interface_prefixes);
    if (arrlen(exam->results) == before)
        conclude(exam, "settings", GRADE_OK, "no known cause among the settings that could be read", NULL);
}
