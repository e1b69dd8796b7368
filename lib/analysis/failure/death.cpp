#include "analysis/failure/death.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <csignal>

#include "analysis/failure/out_of_memory.hpp"
#include "analysis/failure/signatures.hpp"
#include "analysis/trace/names.hpp"
#include "sys/process.hpp"

namespace profrun::analysis {
namespace {

using store::Cause;
using Kind = store::FailureKind;

void add_line(Cause& cause, std::string line) {
  if (!line.empty()) cause.explanation.push_back(std::move(line));
}

const stats::Rank* stats_of(const stats::Run& run, int rank) {
  const auto found = run.ranks.find(rank);
  return found != run.ranks.end() ? &found->second : nullptr;
}

/// Gives whether the message has a signature.
bool apply_signature(const std::string& message, const stats::Rank* rank, Cause& cause) {
  const signatures::Signature* row = signatures::match(message);
  if (row == nullptr) return false;
  cause.kind = row->kind;
  cause.retry_could_help = row->retry_could_help;
  cause.explanation = {std::string(row->advice), std::string(row->caveat)};
  if (row->kind == Kind::gpu_memory) explain_gpu_memory(message, rank, cause);
  if (row->kind == Kind::memory && rank != nullptr) add_line(cause, host_memory_text(*rank));
  return true;
}

/// `victim` is as in "it" or "its loader's worker".
void explain_kill(const char* victim, int rank, const NodeEvidence& node, const stats::Run& run,
                  Cause& cause) {
  const bool is_confirmed = node.oom_kills > 0;
  cause.kind = is_confirmed ? Kind::memory : Kind::unknown;
  cause.retry_could_help = is_confirmed ? std::optional(false) : std::nullopt;
  if (is_confirmed) {
    add_line(
        cause,
        fmt::format(
            "The kernel killed {} for lack of memory: its count of such kills rose during the job.",
            victim));
  } else if (node.oom_kills) {
    add_line(cause, fmt::format("The kernel counted no kill for lack of memory, so a person, a "
                                "scheduler or a memory daemon killed {}.",
                                victim));
  } else {
    add_line(cause,
             "The kernel's count of kills for lack of memory cannot be read here: look for the OOM "
             "killer in dmesg.");
  }
  if (const stats::Rank* stats = stats_of(run, rank)) add_line(cause, host_memory_text(*stats));
  if (!is_confirmed) return;
  add_line(cause, largest_holder_text(run, rank));
  add_line(cause,
           "If memory grew, find what is kept from each step. Otherwise ask for more, or use fewer "
           "loader workers.");
}

bool is_crash(int signal) {
  return signal == SIGSEGV || signal == SIGABRT || signal == SIGBUS || signal == SIGFPE ||
         signal == SIGILL;
}

void explain_crash(const char* victim, int signal, const std::optional<Crash>& crash,
                   Cause& cause) {
  cause.kind = Kind::crash;
  cause.retry_could_help.reset();
  const bool has_stack = crash && !crash->stack.empty();
  if (has_stack) cause.where.insert(cause.where.begin(), place_of(crash->stack));
  const bool has_library = has_stack && !is_users(crash->stack.front());
  const std::string below = has_library ? ", below " + short_place_text(crash->stack.front()) : "";
  cause.explanation = {
      fmt::format("Native code crashed {} with {}{}.", victim, sys::signal_name(signal), below)};
  if (signal == SIGBUS) add_line(cause, "A mapped file had shrunk, or /dev/shm was full.");
  if (signal == SIGILL) add_line(cause, "A library was built for a newer processor than this one.");
  if (signal == SIGABRT) add_line(cause, "The rank's last output usually says why it aborted.");
  if (signal == SIGSEGV && has_stack)
    add_line(
        cause,
        "The line is where it struck: memory may have been damaged earlier, or by another thread.");
}

/// torch puts a batch into shared memory in these files.
bool is_sharing_batch(const Stack& stack) {
  return stack.empty() || stack.front().is_in("torch/storage.py") ||
         stack.front().is_in("_utils/collate.py") ||
         stack.front().is_in("multiprocessing/reductions.py");
}

/// torch says "DataLoader worker (pid 7) is killed by signal: Killed." or "(pid(s) 7, 8) exited".
/// If the worker died while it handed a batch over, the rank only loses its connection.
bool explain_dead_worker(const RaisedException& raised, int rank, const NodeEvidence& node,
                         const stats::Run& run, Cause& cause) {
  const std::string& message = raised.message;
  const size_t at = message.find("DataLoader worker (pid");
  const bool is_named = at != std::string::npos;
  if (!is_named && !has_frame(raised.stack, "torch/multiprocessing/reductions.py")) return false;
  const int64_t pid = std::strtoll(
      message.c_str() + std::min(message.find_first_of("0123456789", at), message.size()), nullptr,
      10);
  const auto worker = std::ranges::find_if(node.worker_crashes, [&](const WorkerCrash& each) {
    return is_named ? each.pid == pid : each.rank == rank;
  });
  if (worker != node.worker_crashes.end()) {
    const Crash& crash = worker->crash;
    explain_crash("its loader's worker", crash.signal, crash, cause);
    if (crash.signal == SIGBUS && is_sharing_batch(crash.stack))
      apply_signature("shared memory (shm)", nullptr, cause);
  } else if (has(message, "signal: Killed") || node.oom_kills > 0) {
    explain_kill("its loader's worker", rank, node, run, cause);
  } else if (message.starts_with("Connection") || !apply_signature(message, nullptr, cause)) {
    add_line(cause,
             "A loader's worker ended without an exception. With num_workers=0, the same work runs "
             "in the rank itself.");
  }
  return true;
}

void explain_exception(const RaisedException& raised, int rank, const NodeEvidence& node,
                       const stats::Run& run, Cause& cause) {
  if (!raised.stack.empty()) cause.where = {place_of(raised.stack)};
  if (explain_dead_worker(raised, rank, node, run, cause) ||
      apply_signature(raised.message, stats_of(run, rank), cause) ||
      raised.message.starts_with("SystemExit") || raised.message.starts_with("KeyboardInterrupt")) {
    return;
  }
  cause.kind = Kind::code;
  cause.retry_could_help = false;
}

void explain_abort(const Death& death, const NodeEvidence& node, const stats::Run& run,
                   Cause& cause) {
  explain_crash("it", SIGABRT, death.crash, cause);
  const std::string text = node.abort_text(death.rank);
  if (apply_signature(text, stats_of(run, death.rank), cause)) {
    cause.explanation.insert(
        cause.explanation.begin(),
        "It aborted with: " + text.substr(0, std::min<size_t>(text.find('\n'), 300)));
  } else if (death.crash && death.crash->is_by_nccl_watchdog()) {
    cause.kind = Kind::unknown;
    cause.explanation = {
        "NCCL's watchdog aborted it, after a collective's timeout or a CUDA or NCCL error. The "
        "rank's last output says which."};
  }
}

void explain_stop(int signal, Cause& cause) {
  if (signal != SIGTERM && signal != SIGXCPU) return;
  cause.kind = Kind::preempted;
  cause.retry_could_help = true;
  add_line(cause, sys::signal_name(signal) +
                      " is how schedulers end a job that is preempted or out of time. A person may "
                      "also have cancelled it.");
}

/// The Xid errors that NVIDIA's catalog answers with a reset or a repair. Those such as 13, 31 and
/// 43 come from programs as well.
const char* meaning_of_xid(int64_t xid) {
  switch (xid) {
    case 48: return "an uncorrectable memory error";
    case 64: return "a memory row that could not be replaced";
    case 74: return "an NVLink error";
    case 79: return "a GPU that has fallen off the bus";
    case 94:
    case 95:
    case 140: return "an uncorrectable ECC error";
    case 119:
    case 120: return "a fault of the GPU's system processor";
    case 46:
    case 62:
    case 109:
    case 110:
    case 136:
    case 143:
    case 154:
    case 155:
    case 156:
    case 158: return "a fault after which the GPU needs a reset";
    default: return xid >= 144 && xid <= 150 ? "an NVLink error" : nullptr;
  }
}

std::string fault_of(const stats::DeviceStats& device) {
  for (const int64_t xid : device.xids) {
    if (const char* meaning = meaning_of_xid(xid)) return fmt::format("Xid {}, {}", xid, meaning);
  }
  return device.new_ecc_errors > 0 ? "an uncorrectable ECC error" : "";
}

}  // namespace

Cause cause_of_death(const Death& death, const NodeEvidence& node, const stats::Run& run) {
  Cause cause{.ranks = {death.rank}};
  const int status = death.wait_status.value_or(0);
  // A shell gives its command's signal as a status above 128.
  const int signal =
      death.crash ? death.crash->signal : std::max(sys::shell_status(status) - 128, 0);
  if (death.users_signal) {
    explain_stop(*death.users_signal, cause);
  } else if (death.exception) {
    explain_exception(*death.exception, death.rank, node, run, cause);
  } else if (signal == SIGKILL || (!death.wait_status && node.oom_kills > 0)) {
    explain_kill("it", death.rank, node, run, cause);
  } else if (signal == SIGABRT) {
    explain_abort(death, node, run, cause);
  } else if (is_crash(signal)) {
    explain_crash("it", signal, death.crash, cause);
  } else if (signal == SIGXFSZ) {
    apply_signature("File too large", nullptr, cause);
  } else {
    explain_stop(signal, cause);
  }
  return cause;
}

void add_gpu_faults(store::Failure& failure, const stats::Run& run) {
  Cause& cause = failure.cause;
  const bool may_be_gpu =
      cause.kind == Kind::unknown || cause.kind == Kind::stuck || cause.kind == Kind::network ||
      cause.kind == Kind::hardware || cause.kind == Kind::crash ||
      (cause.kind == Kind::code && failure.end && has(failure.end->error, "CUDA"));
  if (!may_be_gpu) return;
  Cause hardware{.kind = Kind::hardware, .where = cause.where, .retry_could_help = true};
  for (const auto& [rank, stats] : run.ranks) {
    const std::string fault = fault_of(stats.device);
    if (fault.empty()) continue;
    hardware.ranks.push_back(rank);
    if (!hardware.explanation.empty()) continue;
    hardware.explanation = {
        fmt::format("During the job, the GPU of rank {} on {} reported {}. Retry without that "
                    "node, and have it checked.",
                    rank, stats.host, fault),
        "The report is of the whole GPU, and may have come before the failure without causing it."};
  }
  if (hardware.ranks.empty()) return;
  if (std::ranges::count(hardware.ranks, failure.rank) == 0) hardware.where.clear();
  cause = std::move(hardware);
  failure.is_consequence = false;
}

}  // namespace profrun::analysis
