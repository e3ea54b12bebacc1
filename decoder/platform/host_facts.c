#include "decoder/platform/host_facts.h"

#include "common/records.h"
#include "decoder/base/text.h"

#include <fnmatch.h>

/* The first row that fits counts. The weights are judgement, not measurement. */
static const struct fact_info catalog[] = {
    {"env.@(RANK|LOCAL_RANK|GROUP_RANK|MASTER_*|TORCHELASTIC_*|SLURM_*|PMI*|OMPI_*|RAY_*|RANKTRACE_*)"},
    {"env.@(WORLD_SIZE|NCCL_COMM_ID|NCCL_HOSTID|NCCL_*_FILE_PATH|*DEBUG*_FILE|*DUMP*_FILE|*PIPE_FILE)"},
    {"@(shm.free|net.interfaces|ib.*.gids|gpu.uuid|pci.acs_bridges|test.*.pairs)"},

    {"test.with_peer_access", 9, TOPIC_P2P, "all-reduce with peer access"},
    {"test.without_peer_access", 9, TOPIC_SHM, "all-reduce without peer access"},
    {"env.NCCL_@(P2P_*|NVLS_*|MNNVL_*|CUMEM_ENABLE)", 9, TOPIC_P2P},
    {"env.NCCL_@(SHM_*|CUMEM_HOST_ENABLE)", 9, TOPIC_SHM},
    {"env.NCCL_IB_*", 9, TOPIC_NETWORK},
    {"env.@(NCCL_SOCKET_*|NCCL_NET*|NCCL_NSOCKS_*|NCCL_CROSS_NIC|GLOO_*|FI_*|OFI_NCCL_*|UCX_*)", 9,
     TOPIC_NETWORK},
    {"env.*DEBUG*", 1},
    {"env.NCCL_*", 6, TOPIC_TRANSPORTS | TOPIC_SPEED},
    {"env.CUDA_VISIBLE_DEVICES", 4, TOPIC_P2P | TOPIC_GPU},
    {"env.CUDA_*", 5, TOPIC_GPU | TOPIC_SPEED},
    {"env.PYTORCH_*ALLOC_CONF", 4, TOPIC_MEMORY},
    {"env.*", 4},

    {"driver.version", 8, TOPIC_P2P | TOPIC_GPU, "driver",
     .why = "the driver decides whether GPUs offer peer access"},
    {"driver.kernel_module", 8, TOPIC_GPU, "driver's kernel module",
     .why = "it must match the driver's libraries"},
    {"driver.flavor", 5, TOPIC_P2P | TOPIC_GPU, "driver flavor"},
    {"driver.peermem", 5, TOPIC_IB, "nvidia-peermem module", .why = "GPUDirect RDMA needs it or DMA-BUF"},
    {"pci.acs", 8, TOPIC_P2P | TOPIC_IB, "PCIe ACS",
     .why = "it sends traffic between devices through the processor"},
    {"iommu.mode", 8, TOPIC_P2P | TOPIC_IB, "IOMMU",
     .why = "translation can break peer access on bare metal"},
    {"iommu.boot_options", 5, TOPIC_P2P | TOPIC_IB, "IOMMU boot options"},
    {"gpu.model", 7, TOPIC_P2P | TOPIC_GPU | TOPIC_SPEED | TOPIC_MEMORY, "GPU model"},
    {"gpu.peer_access", 7, TOPIC_P2P, "advertised peer access"},
    {"gpu.count", 5, TOPIC_P2P, "GPUs in the host"},
    {"gpu.visible", 4, TOPIC_P2P, "visible GPUs"},
    {"pci.gpus", 4, TOPIC_P2P | TOPIC_GPU, "GPUs on the PCI bus"},
    {"pci.gpu.link_width", 6, TOPIC_SPEED | TOPIC_GPU, "GPU PCIe lanes"},
    {"pci.gpu.place", 5, TOPIC_P2P, "bridges above the GPUs"},
    {"pci.gpu.numa_node", 3, TOPIC_P2P | TOPIC_SPEED, "GPUs' NUMA nodes"},
    {"pci.gpu.device", 3, TOPIC_GPU, "GPU PCI id"},

    {"nccl.version", 7, TOPIC_TRANSPORTS | TOPIC_SPEED, "NCCL"},
    {"cuda.runtime.version", 4, TOPIC_GPU, "CUDA runtime"},
    {"cuda.driver.version", 3, TOPIC_GPU, "driver's CUDA version"},
    {"nccl.path", 2, 0, "NCCL loaded from"},
    {"cuda.runtime.path", 1, 0, "CUDA runtime loaded from"},
    {"cuda.driver.path", 1, 0, "driver loaded from"},
    {"pytorch.version", 6, TOPIC_SPEED, "PyTorch"},
    {"python.version", 2, 0, "Python"},

    {"ib.device_files", 8, TOPIC_NETWORK, "/dev/infiniband", .why = "without it NCCL falls back to sockets"},
    {"ib.active_ports", 8, TOPIC_NETWORK | TOPIC_SPEED, "active InfiniBand ports"},
    {"ib.*.gid_types", 7, TOPIC_IB, .why = "NCCL_IB_GID_INDEX must mean the same on every host"},
    {"ib.*.@(state|link_layer)", 7, TOPIC_IB},
    {"ib.*.rate", 5, TOPIC_IB | TOPIC_SPEED},
    {"ib.*", 4, TOPIC_IB},
    {"net.*.mtu", 7, TOPIC_NETWORK, .why = "small packets can pass where full ones are dropped"},
    {"net.*", 5, TOPIC_NETWORK},

    {"shm.size", 6, TOPIC_SHM | TOPIC_MEMORY, "size of /dev/shm", .is_bytes = true},
    {"limit.memlock", 6, TOPIC_IB | TOPIC_MEMORY, "locked memory (ulimit -l)", .is_bytes = true},
    {"limit.nofile", 4, TOPIC_SOCKETS | TOPIC_MEMORY, "open files (ulimit -n)"},
    {"limit.stack", 2, TOPIC_MEMORY, "stack size (ulimit -s)", .is_bytes = true},
    {"limit.address_space", 4, TOPIC_MEMORY, "address space (ulimit -v)", .is_bytes = true},
    {"cgroup.memory_max", 4, TOPIC_MEMORY, "cgroup memory limit", .is_bytes = true},
    {"cgroup.cpu_quota_us", 4, TOPIC_SPEED, "cgroup CPU quota (us)"},
    {"cgroup.pids_max", 3, TOPIC_MEMORY, "cgroup task limit"},
    {"memory.total", 2, TOPIC_MEMORY, "memory", .is_bytes = true},
    {"cpu.virtual_machine", 5, TOPIC_P2P | TOPIC_IB, "virtual machine"},
    {"cpu.model", 3, TOPIC_P2P | TOPIC_SPEED, "processor"},
    {"cpu.online", 2, TOPIC_SPEED, "processors online"},
    {"kernel.release", 3, TOPIC_TRANSPORTS, "kernel"},
    {"kernel.numa_balancing", 2, TOPIC_SPEED, "NUMA balancing"},
    {"*", 1},
};

/* Cached, since there may be thousands of hosts, with much the same names. */
const struct fact_info *fact_info(const char *name) {
    static __thread struct {
        char name[64];
        const struct fact_info *info;
    } recent[1024];
    __typeof__(&recent[0]) slot = &recent[stbds_hash_string((char *)name, 0) % COUNT(recent)];
    if (slot->info && equal(slot->name, name))
        return slot->info;
    const struct fact_info *info = catalog;
    while (info < catalog + COUNT(catalog) - 1 && fnmatch(info->pattern, name, FNM_EXTMATCH) != 0)
        info++;
    if (strlen(name) < sizeof slot->name) {
        memcpy(slot->name, name, strlen(name) + 1);
        slot->info = info;
    }
    return info;
}

const char *fact_label(const char *name) {
    const char *plain = starts_with(name, "env.") ? name + strlen("env.") : name;
    return fact_info(name)->label ?: plain;
}

const char *fact_value_text(const char *name, const char *value) {
    bool is_number = *value && !value[strspn(value, "0123456789")];
    return fact_info(name)->is_bytes && is_number ? bytes_text(strtod(value, NULL)) : value;
}

unsigned transport_topics(int transport) {
    static const unsigned topics[] = {[TRANSPORT_P2P] = TOPIC_P2P,
                                      [TRANSPORT_SHM] = TOPIC_SHM,
                                      [TRANSPORT_SOCKET] = TOPIC_SOCKETS,
                                      [TRANSPORT_IB] = TOPIC_IB};
    return (size_t)transport < COUNT(topics) && topics[transport] ? topics[transport] : TOPIC_NETWORK;
}
