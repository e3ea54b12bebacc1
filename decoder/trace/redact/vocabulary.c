#include "decoder/trace/redact/vocabulary.h"

#include "decoder/base/text.h"

#include <ctype.h>

/* clang-format off */
static const char common_words[] =
    /* Plain English */
    " a about above after again all allowed already also an and another any are as at available bad be "
    "because been before being below between both broken busy but by can cannot could couldn denied "
    "details detected did different disabled do does done down due during each either empty enabled "
    "encountered enough exceeded exceeds exist existent exists expected expecting failed failure false "
    "fatal few first for found from full given giving got greater has have if illegal implemented in "
    "incompatible incomplete inside instead insufficient interrupted into invalid is it its large larger "
    "last later least left less like long lost many matching may might misaligned mismatch missing more "
    "most multiple must never new next no non none nor not now of off old on once one only or other out "
    "over own per permitted please possible prematurely prior provided reached refused required requires "
    "retrying s same see should since small so some still such sufficient supported t temporarily than "
    "that the then there these this those through timed times to too tried true try trying two unable "
    "unavailable uncorrectable undefined unexpected unhandled uninitialized unknown unreachable "
    "unrecognized unspecified unsupported until up usable used using valid via vs was wasn were when "
    "where which while with within without wrong yes yet zero "
    /* Systems, and their errors */
    " aarch64 aarch64-linux-gnu abort aborted accept access active adapter adapters add addr address "
    "addresses agent algorithm alloc allocate allocated allocation anon append application argument "
    "arguments assert assertion assign async attach attempt attempted attempting attempts attribute auto "
    "backend base bash bin bind block blocked blocking bootstrap bounds buff buffer bus bytes c cache "
    "call called calloc capable capture captured caused cc cgroup channel channels check child client "
    "clone close closed code completion conda config connect connected connecting connection context copy "
    "core count counts cpp cpu create created creation cu cuh current currently cxa data debug default "
    "deleted descriptor destroy dev device device-side devices directory disable disk dist-packages "
    "driver duplicate element enable end endpoint entries entry env envs errno error errors etc event "
    "eventfd eventpoll exception exec exit export extend extending fallocate family fd file files "
    "finalize find flag flags force fork format free frozen fs ftruncate function get getaddrinfo global "
    "grow h handle handler hash home host hostname hpp id idx import index info init initialization "
    "initialize initialized inode input instruction interface internal interrupt io ipv4 ipv6 job json "
    "kernel key keyboard lambda launch launcher ld-linux-aarch64 ld-linux-x86-64 legacy level lib "
    "lib-dynload lib64 library limit limited line link list listen load loaded local localhost locals "
    "lock log logger lookup loop main malloc manager map mapping max maximum mem memfd memory message min "
    "mmap mnt mode module modules mutex name named net network node nodes non-blocking null num number "
    "object offset op opcode open operation operations ops opt option os output overflow pair params "
    "parent parse path peer permission pid pin pipe pkl plugin pointer poll pool port posix post prefix "
    "proc process progress protocol proxy pt pthread ptr put py pyc query queue quota raise range "
    "ranktrace read read-only ready receive received receiver receiving recv reg register registration "
    "release remote req request requested reset resolve resource resources response result resume retries "
    "retry return returned ring route rtrace run running runtime scope scratch segment segments select "
    "sem send sender server service set setup sh share shared shm shutdown side signal site-packages size "
    "sleep slice slot sock socket software space spawn src stack start state status std stdin step stop "
    "store stream string success suspend sync sys system task terminate test thread threads throw timeout "
    "tmp total transport triggered truncated txt type unique unlink usage use user usr util utils value "
    "var vdso vendor venv version virtual wait warn warning watchdog window work worker workers wrap "
    "wrapper write x86_64 x86_64-linux-gnu xml yaml "
    /* GPUs and collectives */
    " algo all-reduce allgather allreduce alltoall alltoallv autograd aws band barrier bcast broadcast c10 "
    "c10d ce clique coll collective collnet comm comms communicator communicators cp cq cqe cublas cuda "
    "cudnn cumem ddp detail direct dist distributed dmabuf dp eager ecc efa enqueue ep ethernet "
    "expandable fsdp gather gb gdr gdrdma gid gin gloo gpu gpus graph graphs group groups hca heartbeat "
    "ib ibext ibv ibvwrap indirect infini infiniband ipc ipcsocket kb lazy libfabric lid ll ll128 loc mb "
    "memcpy memset mesh misc mnnvl mpi mr mtu multi nccl nic nics nvidia nvl nvlink nvls nvml ofi p2p pci "
    "pg phb pix pmpi pp probe pxb pxn python qp rank ranks ras rdma rdzv recvbuff reduce reduction "
    "rendezvous replicate rma roce role root scatter sendbuff shard shmutils shrink simple split sub sum "
    "symmetric synchronize tcp topo torch torchelastic torchrun tp trace tree tuning ucx v1 v2 waitall "
    "waitany wc world wr "
    /* Python's exceptions */
    "accelerator alg arithmetic builtins cancelled cupy decode deferred division encode eof exited "
    "environment generator translate "
    "floating indentation iteration lin multiprocessing numpy permission pickle pickling point raised recursion "
    "reference subprocess syntax tab unbound unicode unpickling "
    /* PyTorch's threads and store keys */
    "assigned elastic heartbt jobs join master_addr master_port traces uv watchdg "
    /* Training */
    " backward batch build checkpoint compute dataloader dataset engine epoch eval evaluate finetune "
    "forward generate inference iter layer loader loss metrics model models optimizer parallel pipeline "
    "pretrain save script scripts serve tensor train trainer training update validate "
    /* Host facts */
    " acs balancing boot bridges firmware flavor gids interfaces iommu machine memlock nofile numa online "
    "options passthrough peermem pids place ports present proprietary rate signals snapshots sockets "
    "translated transports types unlimited us uuid visible width ";

/* Any other folder is a name that somebody chose, even if it is a common word. */
const char standard_folders[] =
    " aarch64-linux-gnu bin cgroup class conda cuda dev devices dist-packages envs etc fd fs home infiniband "
    "lib lib-dynload lib64 local mnt net nvidia opt proc run sbin scratch self share shm site-packages sys "
    "tmp users usr var venv x86_64-linux-gnu ";

/* Folders in site-packages. Below them, files and functions keep their names. */
const char public_packages[] =
    " accelerate apex cupy cupy_backends datasets deepspeed flash_attn horovod jax jaxlib lightning "
    "lightning_fabric megatron mpi4py nccl numpy nvidia pytorch_lightning ray sglang torch torchdata "
    "torchtitan torchvision tqdm transformer_engine transformers triton vllm ";

/* Shared objects and programs, up to their first dot or version. Their functions keep their names. */
const char public_libraries[] =
    " ld ld-linux-aarch64 ld-linux-x86-64 libc libc10 libc10_cuda libcublas libcublasLt libcuda libcudart "
    "libcudnn libdl libfabric libffi libgcc_s libgomp libibverbs libm libmlx5 libmpi libnccl libnccl-net "
    "libnvidia-ml libnvshmem_host libopen-pal libopen-rte libpmix libpthread libpython libranktrace librt "
    "libstdc++ libtorch libtorch_cpu libtorch_cuda libtorch_python libucc libucp libucs libuct python ";

/* The rules tell code and threads by these, so they stay in front of a pseudonym. */
const char library_prefixes[] =
    " MPI_ PMPI_ PyEval_EvalFrame _PyEval_EvalFrame cuda custom_all_reduce gloo_ horovod libc10 libcuda "
    "libffi libgomp libmpi libnccl libopen- libpthread libpython libtorch nccl nvshmem ompi_ pt_autograd "
    "pt_data_worker pt_gloo_ pt_main_thread pt_nccl_ pt_tcpstore python ucc_ ";

/* What the kernel and common tools call network devices, before the number. */
const char device_stems[] =
    " bond br br- cali cni docker efa_ em enP eno enp ens enx eth flannel. hsn ib ibP ibp ibs lo mlx4_ "
    "mlx5_ mlx5_bond_ net rdma rdmap roce rocep team tun veth virbr vlan wlan ";

/* Fields of records that name nobody. Any other is replaced by a keyed hash. */
const char public_fields[] =
    " activity address asker attempts available backend behind blocked_ms bytes child code color comm "
    "command_pid count cpu_ms detail device direction done enqueued enqueued_ns entries error event flags "
    "found frame graphs group handle has_ended hash idle_ms in_nccl index is_own is_rank is_set kills "
    "language launched library limit line locked_limit main_site memory_error missing moment moved "
    "native_site net_namespace notice number operation order ordinal origin own_port parent peak peer "
    "peer_port pid places port position prefix probes ptrace_error ptrace_scope python_site rank reached "
    "read_bytes receives reduction resource result retransmits sender seq serial site size slot snapshot "
    "state status stream tag tid transport type unacknowledged unread version wakeups work written_bytes ";

/* The ends of the names of host facts whose values describe a product. */
const char hardware_facts[] =
    " boot_options device firmware gid_types kernel_module model online place rate release version ";
/* clang-format on */

bool is_listed(const char *list, const char *word, size_t length) {
    if (!length || memchr(word, ' ', length))
        return false;
    const char *end = strchr(list, 0);
    for (const char *at = list; (at = memmem(at, end - at, word, length)); at++)
        if (at[-1] == ' ' && at[length] == ' ')
            return true;
    return false;
}

size_t listed_prefix(const char *list, const char *text, size_t length) {
    size_t longest = 0;
    for (size_t size; *(list += strspn(list, " ")); list += size)
        if ((size = strcspn(list, " ")) <= length && size > longest && !memcmp(list, text, size))
            longest = size;
    return longest;
}

static bool is_common_word(const char *word, size_t length) {
    char lower[32];
    for (size_t i = 0; i < length && i < sizeof lower; i++)
        lower[i] = (char)tolower((unsigned char)word[i]);
    return length <= sizeof lower && is_listed(common_words, lower, length);
}

/* As in ncclAllReduce, or in TCPStore. */
static bool starts_part(const char *at, const char *end) {
    return isupper((unsigned char)*at) &&
           (islower((unsigned char)at[-1]) || (at + 1 < end && islower((unsigned char)at[1])));
}

/* A lone letter in a compound tells hosts apart, as in node_a. */
bool is_common(const char *word, size_t length) {
    if (is_common_word(word, length))
        return true;
    for (const char *end = word + length, *next; word < end; word = next) {
        next = word + 1;
        if (*word == '_')
            continue;
        while (next < end && *next != '_' && !starts_part(next, end))
            next++;
        if (next - word < 2 || !is_common_word(word, next - word))
            return false;
    }
    return true;
}
