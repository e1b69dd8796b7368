#pragma once

#include <functional>
#include <map>
#include <optional>

#include "analysis/failure/recorder/rank_answer.hpp"
#include "stats/run.hpp"

namespace profrun::analysis {

/// What a process wrote as a fatal signal hit it.
struct Crash {
  int signal = 0;
  std::string thread;  ///< The name of the thread that it hit.
  Stack stack;

  [[nodiscard]] bool is_by_nccl_watchdog() const { return thread.starts_with("pt_nccl_"); }
};

/// What is known of how one process ended.
struct Death {
  int rank = 0;
  std::optional<RaisedException> exception;
  std::optional<Crash> crash;
  std::optional<int> wait_status;
  std::optional<int> users_signal;  ///< If it ended because profrun was told to stop the job.
};

struct WorkerCrash {
  int rank = 0;
  int64_t pid = 0;  ///< As its rank knows it.
  Crash crash;
};

/// What the launcher has found on its node, besides the process that failed.
struct NodeEvidence {
  std::optional<int64_t> oom_kills;  ///< In the job's cgroup, since its start.
  std::vector<WorkerCrash> worker_crashes;
  std::map<int, LoaderState> loaders;  ///< By rank, as each was at its end.
  /// Gives the text of the C++ exception with which a rank aborted, or nothing.
  std::function<std::string(int rank)> abort_text = [](int) { return ""; };
};

store::Cause cause_of_death(const Death& death, const NodeEvidence& node, const stats::Run& run);

/// Where NVML has reported a fault of a GPU, and the failure may come from that, it takes the
/// blame.
void add_gpu_faults(store::Failure& failure, const stats::Run& run);

}  // namespace profrun::analysis
