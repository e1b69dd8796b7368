#include "analysis/failure/signatures.hpp"

#include <algorithm>

namespace profrun::analysis::signatures {
namespace {

using enum store::FailureKind;
constexpr std::optional<bool> perhaps;

constexpr Signature collective_timeout{
    {"Timed out waiting", "Watchdog caught collective operation timeout", "wait timeout after",
     "failed to pass monitoredBarrier", "seconds waiting for clients"},
    unknown,
    perhaps,
    "It gave up waiting for other ranks, and none of this node's was found holding it up. Look for "
    "a "
    "rank that died, never started or is on another node, and then at the network.",
    "The rank that times out is seldom the cause."};

/// The texts are those of CUDA 13, NCCL 2.28, torch 2.11, gloo and glibc. A specific row comes
/// before one whose text may wrap it.
constexpr auto table = std::to_array<Signature>({
    {{"uncorrectable ECC error", "uncorrectable NVLink error"},
     hardware,
     true,
     "The GPU reported damaged data. Retry on another node, and have this one checked.",
     "An NVLink error may come from the GPU at the link's other end."},
    {{"CUDA out of memory", "HIP out of memory", "CUDA error: out of memory",
      "CUBLAS_STATUS_ALLOC_FAILED", "CUDNN_STATUS_ALLOC_FAILED", "Cuda failure 2 'out of memory'",
      "Cuda failure 'out of memory'"},
     gpu_memory,
     false,
     "Use a smaller batch, accumulate gradients, checkpoint activations or shard the model.",
     "The line is only the last to ask for memory."},
    {{"device-side assert triggered"},
     code,
     false,
     "A kernel's check failed, most often on an index or a label that is out of range. Its text is "
     "in the rank's output.",
     "The line is where the error surfaced: CUDA_LAUNCH_BLOCKING=1 shows where it arose."},
    {{"an illegal memory access", "misaligned address", "an illegal instruction",
      "unspecified launch failure", "the launch timed out", "CUDA error: unknown error"},
     unknown,
     perhaps,
     "A kernel faulted. If that recurs at the same step it is the code, and if on the same GPU, "
     "the "
     "hardware.",
     "The line is where the error surfaced: CUDA_LAUNCH_BLOCKING=1 shows where it arose."},
    {{"busy or unavailable", "no CUDA-capable device", "No CUDA GPUs are available",
      "CUDA driver version is insufficient", "no kernel image is available"},
     unknown,
     perhaps,
     "The job cannot use this node's GPU. Compare nvidia-smi and CUDA_VISIBLE_DEVICES with what "
     "torch "
     "was built for.",
     "That may be the set-up, another process, or a GPU that has failed."},
    {{"shared memory (shm)", "shared memory(shm)", "out of shared memory",
      "unable to write to file </torch_", "creating shared memory segment",
      "failed to extend /dev/shm"},
     resources,
     false,
     "Shared memory is full. Enlarge /dev/shm, as with docker's --shm-size, or use fewer loader "
     "workers.",
     "A worker's bus error can also come from a mapped file that has shrunk."},
    {{"No space left on device", "Disk quota exceeded", "File too large",
      "PytorchStreamWriter failed writing", "] . unexpected pos"},
     resources,
     false,
     "A file could not be written. Free space or quota where this line writes, or write elsewhere.",
     "The file system may be out of inodes and not of bytes, or its server may have failed."},
    {{"Too many open files", "received 0 items of ancdata"},
     resources,
     false,
     "The process is out of file descriptors. Close files, copy the batches that you keep from "
     "loader "
     "workers, or raise ulimit -n.",
     "The line is only the last to ask for a descriptor."},
    {{"can't start new thread", "Address already in use", "address already in use"},
     resources,
     true,
     "A port was taken, or a limit on threads was reached. Look for what an earlier job left "
     "running.",
     "This job's own processes may hold them."},
    {{"MemoryError", "can't allocate memory", "Cannot allocate memory", "std::bad_alloc"},
     memory,
     false,
     "The host refused an allocation. Ask for less at once, or for a job with more memory.",
     "The size may be a mistake, or the limit that of ulimit -v or of memory maps."},
    {{"mismatch between collectives", "op.preamble.length <=",
      "DDP expects same model across all ranks", "not to match sizes of the same param"},
     out_of_step,
     false,
     "The ranks made different calls, or passed different sizes. TORCH_DISTRIBUTED_DEBUG=DETAIL "
     "shows "
     "each side's.",
     "The rank that noticed need not be the one that differs."},
    {{loader_timeout},
     stuck,
     perhaps,
     "A loader's worker gave no batch within the loader's timeout.",
     "The worker may only be slow."},
    collective_timeout,
    {{"Duplicate GPU detected", "ncclInvalidUsage", "ncclInvalidArgument"},
     code,
     false,
     "NCCL refused a call. Most often two ranks use one GPU: call torch.cuda.set_device() first.",
     "The launcher may have started more ranks than there are GPUs."},
    {{"closed by peer", "reset by peer", "ncclRemoteError", "remote process exited"},
     network,
     true,
     "A connection broke. If another rank or node failed at that time, the cause is there.",
     "A peer that dies looks the same as a network that fails."},
    {{"ncclSystemError", "DistNetworkError", "socket has timed out", "Network is unreachable",
      "No route to host", "Connection refused", "Connection timed out",
      "failure in name resolution"},
     network,
     true,
     "A host could not be reached. For ranks, check MASTER_ADDR and the interface that "
     "NCCL_SOCKET_IFNAME or GLOO_SOCKET_IFNAME names.",
     "The address may be wrong, or its server may have ended."},
    {{"RendezvousConnectionError", "RendezvousTimeoutError", "RendezvousClosedError"},
     network,
     true,
     "torchrun's nodes did not meet. Check that all have started, that the rendezvous endpoint can "
     "be reached, and whether the node that hosts it has failed.",
     "The endpoint may be wrong, or the job may have ended before this node came."},
    {{"ncclUnhandledCudaError", "ncclInternalError"},
     unknown,
     perhaps,
     "NCCL failed. NCCL_DEBUG=WARN shows why.",
     "It may be passing on an earlier CUDA error of the program's."},
    {{"Input/output error", "Stale file handle"},
     unknown,
     true,
     "The storage failed a read or a write.",
     "That may be a disk, a file server, or a file that another process replaced."},
});

bool matches(const Signature& row, std::string_view message) {
  return std::ranges::any_of(row.texts, [&](std::string_view text) {
    return !text.empty() && message.find(text) != std::string_view::npos;
  });
}

}  // namespace

const Signature* match(std::string_view message) {
  const auto* row =
      std::ranges::find_if(table, [&](const Signature& each) { return matches(each, message); });
  return row != table.end() ? row : nullptr;
}

bool is_collective_timeout(std::string_view message) {
  return matches(collective_timeout, message);
}

}  // namespace profrun::analysis::signatures
