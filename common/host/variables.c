#include "common/host/variables.h"

#include <string.h>

/* A name that ends in _ is a prefix. */
static const char *const allowed[] = {"RANK",
                                      "WORLD_SIZE",
                                      "LOCAL_RANK",
                                      "LOCAL_WORLD_SIZE",
                                      "GROUP_RANK",
                                      "MASTER_ADDR",
                                      "MASTER_PORT",
                                      "TORCHELASTIC_RUN_ID",
                                      "TORCHELASTIC_RESTART_COUNT",
                                      "TORCHELASTIC_USE_AGENT_STORE",
                                      "OMPI_COMM_WORLD_RANK",
                                      "OMPI_COMM_WORLD_SIZE",
                                      "OMPI_COMM_WORLD_LOCAL_SIZE",
                                      "PMI_RANK",
                                      "PMI_SIZE",
                                      "PMIX_NAMESPACE",
                                      "SLURM_PROCID",
                                      "SLURM_NTASKS",
                                      "SLURM_JOB_ID",
                                      "SLURM_STEP_ID",
                                      "SLURM_STEP_NUM_NODES",
                                      "SLURM_RESTART_COUNT",
                                      "RAY_JOB_ID",
                                      "CUDA_VISIBLE_DEVICES",
                                      "CUDA_DEVICE_ORDER",
                                      "CUDA_LAUNCH_BLOCKING",
                                      "CUDA_MODULE_LOADING",
                                      "CUDA_DEVICE_MAX_CONNECTIONS",
                                      "PYTORCH_ALLOC_CONF",
                                      "PYTORCH_CUDA_ALLOC_CONF",
                                      "GLOO_SOCKET_IFNAME",
                                      "TORCH_DISTRIBUTED_DEBUG",
                                      "RANKTRACE_RUN",
                                      "NCCL_",
                                      "TORCH_NCCL_",
                                      "TORCH_FR_",
                                      "TORCH_DIST_",
                                      "TORCH_GLOO_",
                                      "FI_",
                                      "OFI_NCCL_",
                                      "UCX_"};
static const char *const secret_words[] = {"KEY", "TOKEN", "SECRET", "PASS", "PSK", "CREDENTIAL", "AUTH"};

/* As in https://USER:PASSWORD@HOST or https://HOST?token=TOKEN. */
static bool is_url_with_secret(const char *value) {
    const char *rest = strstr(value, "://");
    return rest && strpbrk(rest, "@?");
}

bool variable_is_allowed(const char *name, const char *value) {
    if (is_url_with_secret(value))
        return false;
    for (size_t i = 0; i < sizeof secret_words / sizeof *secret_words; i++)
        if (strcasestr(name, secret_words[i]) && strcmp(name, "NCCL_IB_PKEY") != 0) /* a partition's number */
            return false;
    for (size_t i = 0; i < sizeof allowed / sizeof *allowed; i++) {
        size_t length = strlen(allowed[i]);
        if (!strncmp(name, allowed[i], length) && (!name[length] || allowed[i][length - 1] == '_'))
            return true;
    }
    return false;
}
