#include "common/host/pci.h"

#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define DEVICES "/sys/bus/pci/devices"

enum {
    PUBLIC_CONFIG_BYTES = 64, /* the rest needs CAP_SYS_ADMIN */
    FIRST_EXTENDED_CAPABILITY = 0x100,
    ACS_CAPABILITY = 0x0d,
    ACS_CONTROL = 6,
    ACS_REDIRECTS = 0x04 | 0x08 | 0x20, /* requests, completions, egress control */
};

struct pci_scan {
    const struct host_reader *reader;
    unsigned gpus, translated, passed_through, untyped;
    int acs_error;
    char redirecting[HOST_VALUE_BYTES];
};

static bool is_gpu(const struct host_reader *reader, const char *address) {
    char vendor[16], class[16];
    return !host_read(reader, HOST_PATH(DEVICES "/%s/vendor", address), vendor, sizeof vendor) &&
           !strcmp(vendor, "0x10de") &&
           !host_read(reader, HOST_PATH(DEVICES "/%s/class", address), class, sizeof class) &&
           !strncmp(class, "0x03", 4);
}

/* Whether a bridge sends traffic between its devices up to the processor. */
static int read_acs(const struct host_reader *reader, const char *bridge, bool *redirects) {
    uint8_t config[8];
    int fd = open(HOST_PATH("%s" DEVICES "/%s/config", reader->root, bridge), O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return errno;
    /* Each word is a bus transaction, so read only the chain of capabilities. */
    int error = pread(fd, config, 1, PUBLIC_CONFIG_BYTES) == 1 ? 0 : EACCES;
    unsigned at = FIRST_EXTENDED_CAPABILITY;
    for (int hops = 0; !error && hops < 64 && at >= FIRST_EXTENDED_CAPABILITY; hops++) {
        if (pread(fd, config, 8, at) != 8)
            break;
        if ((config[0] | config[1] << 8) == ACS_CAPABILITY)
            *redirects = config[ACS_CONTROL] & ACS_REDIRECTS;
        at = (config[2] >> 4 | config[3] << 4) & ~3U;
    }
    close(fd);
    return error;
}

/* The link reads ../../../devices/pci0000:00/BRIDGE/BRIDGE/DEVICE. */
static void read_place(struct pci_scan *scan, const char *address) {
    const struct host_reader *reader = scan->reader;
    char link[HOST_VALUE_BYTES] = "";
    int error =
        readlink(HOST_PATH("%s" DEVICES "/%s", reader->root, address), link, sizeof link - 1) < 0 ? errno : 0;
    char *place = strstr(link, "/pci");
    place = place ? place + 1 : link;
    host_emit(reader, HOST_NAME("pci.gpu.%s.place", address), place, error);
    scan->acs_error = scan->acs_error ?: error;
    for (char *bridge = strsep(&place, "/"); place; bridge = strsep(&place, "/")) {
        bool redirects = false;
        if (!strchr(bridge, '.') || !strchr(bridge, ':'))
            continue;
        error = read_acs(reader, bridge, &redirects);
        scan->acs_error = scan->acs_error ?: error;
        if (redirects && !strstr(scan->redirecting, bridge))
            host_add_word(scan->redirecting, sizeof scan->redirecting, bridge);
    }
}

static void read_device(void *context, const char *address) {
    static const struct {
        const char *name, *file;
    } attributes[] = {{"device", "device"}, {"numa_node", "numa_node"}, {"link_width", "current_link_width"}};
    struct pci_scan *scan = context;
    const struct host_reader *reader = scan->reader;
    if (!is_gpu(reader, address))
        return;
    scan->gpus++;
    for (size_t i = 0; i < sizeof attributes / sizeof *attributes; i++)
        host_emit_file(reader, HOST_NAME("pci.gpu.%s.%s", address, attributes[i].name),
                       HOST_PATH(DEVICES "/%s/%s", address, attributes[i].file));
    read_place(scan, address);
    char type[32];
    if (!host_has(reader, HOST_PATH(DEVICES "/%s/iommu_group", address)))
        return;
    if (host_read(reader, HOST_PATH(DEVICES "/%s/iommu_group/type", address), type, sizeof type))
        scan->untyped++;
    else if (!strcmp(type, "identity"))
        scan->passed_through++;
    else
        scan->translated++;
}

static const char *iommu_mode(const struct pci_scan *scan) {
    if (scan->translated)
        return "translated";
    if (scan->untyped)
        return "on";
    return scan->passed_through ? "passthrough" : "off";
}

void host_read_pci(const struct host_reader *reader) {
    struct pci_scan scan = {.reader = reader};
    int error = host_each_name(reader, DEVICES, read_device, &scan);
    host_emit(reader, "pci.gpus", HOST_NAME("%u", scan.gpus), error);
    if (!error && !scan.gpus)
        error = ENODEV;
    host_emit(reader, "iommu.mode", iommu_mode(&scan), error);
    if (scan.redirecting[0]) {
        host_emit(reader, "pci.acs_bridges", scan.redirecting, 0);
        host_emit(reader, "pci.acs", "on", 0);
    } else {
        host_emit(reader, "pci.acs", "off", error ?: scan.acs_error);
    }
}
