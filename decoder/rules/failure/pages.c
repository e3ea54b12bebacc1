/* The codes of failures, and their pages for `ranktrace explain`. */
#include "decoder/rules/failure/trouble.h"

const struct code code_crash = {
    "crash", "A process died of a fatal signal",
    "The suspect got SIGSEGV, SIGBUS, SIGABRT or the like from its own code. Nothing that another process "
    "did\n"
    "came before it; the errors that other ranks print are consequences.\n\n"
    "The report gives the fault address and the native and Python stacks of the first fault, even if a "
    "handler\n"
    "such as faulthandler then raised the signal again. Stacks read from the innermost call outwards.\n\n"
    "Usual causes:\n"
    "  - An address near 0: a null pointer, or a library built for another Python or PyTorch.\n"
    "  - SIGBUS: a mapped file on a full filesystem, such as a data loader's batches in /dev/shm.\n"
    "  - SIGILL: a library built for a newer processor.\n"
    "  - SIGABRT: a failed assertion or an uncaught C++ exception. The job's output has the message.\n\n"
    "If the suspect is the launcher and no worker had started, your script is not at fault."};

const struct code code_rank_killed = {
    "rank-killed", "A rank was killed from outside",
    "The suspect was ended by a signal that no failure in the job had provoked. The report names the sender\n"
    "if that was traced, and the OOM killer if the cgroup's counter rose meanwhile.\n\n"
    "Usual causes:\n"
    "  - SIGKILL: the host or the cgroup ran out of memory. `dmesg` on that host says so.\n"
    "  - SIGTERM to every rank: a time limit, a preemption or scancel. Then there are no suspects.\n"
    "  - SIGHUP: the terminal was closed.\n\n"
    "A rank that \"vanished\" left no exit on record, and no traced parent saw how it ended. If the others\n"
    "were ended within seconds of that, the order is unknown and the finding says \"possibly\".\n\n"
    "The signals with which a launcher ends the survivors, or a person ends a hung job, are not findings."};

const struct code code_rank_exited = {
    "rank-exited", "A rank exited with an error, or while work was owed",
    "The suspect was the first to go: it had seen no peer disconnect, no remote error, no timeout and no\n"
    "signal. Read its output, not that of the other ranks.\n\n"
    "For an uncaught Python exception the report gives the type and the line. The message is not "
    "recorded.\n\n"
    "Status 0 is a fault too if other ranks still needed the suspect. Usual causes:\n"
    "  - It had fewer batches than the others.\n"
    "  - It returned early, as after saving a checkpoint, or caught an exception and left.\n"
    "  - It hosted the store, and left before the others had finished with it."};

const struct code code_cuda_error = {
    "cuda-error", "A CUDA call failed, and the rank did not recover",
    "No work that the suspect began after the error has finished. An allocation that succeeded on a second "
    "try,\n"
    "or an error that the program handled, is not reported.\n\n"
    "  - Out of memory: use a smaller batch, or find the other process on that GPU with nvidia-smi. If the\n"
    "    clean-up then blocks, as destroy_process_group in a `finally` does, the job hangs and prints "
    "nothing.\n"
    "  - An illegal address or an assertion: a kernel launched earlier is at fault. With\n"
    "    CUDA_LAUNCH_BLOCKING=1 the error appears at that kernel's line.\n"
    "  - A launch failure, ECC or NVLink error: look for an Xid in `dmesg`. If it is always the same GPU, "
    "it\n"
    "    is the hardware.\n"
    "  - No device, or a driver too old: compare nvidia-smi with the CUDA that the program was built for."};

const struct code code_nccl_error = {
    "nccl-error", "An NCCL call failed, and no more exact cause was found",
    "The report quotes NCCL's own warnings, which are recorded whatever NCCL_DEBUG says.\n\n"
    "  - ncclInvalidArgument, ncclInvalidUsage: the call, or an NCCL_* variable, is wrong.\n"
    "  - ncclRemoteError: a connection broke although its other end did not fail. The suspects are both "
    "ends, or\n"
    "    the one rank that every report involves. Look at the network between them.\n"
    "  - ncclSystemError, ncclInternalError: run again with NCCL_DEBUG=INFO.\n\n"
    "Errors that follow a peer's death or the rank's own abort are consequences, and are not reported."};

const struct code code_resource_exhausted = {
    "resource-exhausted", "A process ran out of /dev/shm, descriptors, locked memory or the like",
    "A system call failed for want of something, and the process then failed. NCCL calls this an "
    "\"unhandled\n"
    "system error\". The report gives the call, its path and size, and the limit at that instant.\n\n"
    "  - /dev/shm: Docker's default is 64 MiB, and NCCL and data loaders need far more. Use\n"
    "    docker run --shm-size=8g, or in Kubernetes an emptyDir with medium Memory.\n"
    "  - Descriptors: raise ulimit -n. If a high limit is used up too, the program leaks them.\n"
    "  - Locked memory: InfiniBand pins its buffers. Use ulimit -l unlimited, or docker run --ulimit "
    "memlock=-1.\n\n"
    "Set limits where the ranks start: a batch job may not inherit those of your shell."};

const struct code code_name_resolution = {
    "name-resolution", "A host name does not resolve, or gives an address that is of no use",
    "  - The master's name: check it with `getent hosts NAME` on the suspect's host, or set MASTER_ADDR to "
    "an\n"
    "    address.\n"
    "  - The host's own name: Gloo looks it up to choose its address, and says \"Unable to find address "
    "for\".\n"
    "    Add the name to /etc/hosts, or name an interface with `export GLOO_SOCKET_IFNAME=...` in the shell\n"
    "    or job script, before the command that starts the job. The report lists that host's interfaces.\n\n"
    "Newer PyTorch falls back to loopback instead. That is a note on one host, and bad-interface on "
    "several."};

const struct code code_bad_interface = {
    "bad-interface", "A rank uses a network interface that is missing, or that its peers cannot reach",
    "Usual causes:\n"
    "  - GLOO_SOCKET_IFNAME or NCCL_SOCKET_IFNAME names an interface that this host lacks. Names differ\n"
    "    between hosts: eth0 on one is ens5 on another.\n"
    "  - The host's name resolves to 127.0.1.1 or not at all, so Gloo listens on loopback.\n"
    "  - NCCL chose an interface that does not lead to the other hosts, such as a container bridge.\n\n"
    "The report lists the host's interfaces and picks one on a subnet that the peer shares. Put its "
    "`export`\n"
    "line in the shell or job script, before the command that starts the job."};

const struct code code_port_in_use = {
    "port-in-use", "The rendezvous port is taken",
    "The suspect could not listen on its port, because another socket on that host has it. Other ranks may\n"
    "then connect to that other program, and hang or print errors that make no sense.\n\n"
    "`ss -ltnp` on that host shows the holder: usually another job, or a survivor of an earlier run. End it, "
    "or\n"
    "give every rank another MASTER_PORT. On one host, `torchrun --standalone` picks a free port."};

const struct code code_connect_failed = {
    "connect-failed", "A rank cannot connect to the store or to a peer",
    "The suspect's connection was never made. The report holds it against what the job's processes listen "
    "on.\n\n"
    "  - Nobody listens on that port: the ranks differ in MASTER_PORT, or the master has not started.\n"
    "  - The listener is on another host: MASTER_ADDR is wrong, or resolves differently on the suspect's "
    "host.\n"
    "  - It is there, and there is no answer or a refusal: a firewall. NCCL and Gloo use ports of their own\n"
    "    choosing, so opening MASTER_PORT is not enough.\n"
    "  - The network is unreachable: the hosts have no route to each other's address.\n\n"
    "Refusals while the master is still starting are normal, and are not reported."};

REGISTER(codes, code_crash);
REGISTER(codes, code_rank_killed);
REGISTER(codes, code_rank_exited);
REGISTER(codes, code_cuda_error);
REGISTER(codes, code_nccl_error);
REGISTER(codes, code_resource_exhausted);
REGISTER(codes, code_name_resolution);
REGISTER(codes, code_bad_interface);
REGISTER(codes, code_port_in_use);
REGISTER(codes, code_connect_failed);
