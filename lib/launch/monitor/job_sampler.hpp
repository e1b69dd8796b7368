#pragma once

#include <chrono>
#include <map>
#include <memory>

#include "analysis/failure/awaited_helpers.hpp"
#include "launch/monitor/sample_batch.hpp"
#include "launch/process/process_table.hpp"

namespace profrun::launch {

struct RankStacks {
  analysis::Stack training;
  std::vector<analysis::Helper> helpers;
};

/// Samples the stacks of all the job's Python processes, and gives each sample to a rank.
///
/// Which process is a rank shows only at its first step. Until then every process keeps its
/// samples, and a new one starts with its parent's. A rank's start-up thus includes what torchrun,
/// or an earlier command of the same shell, did before it.
class JobSampler {
 public:
  using Nanos = std::chrono::nanoseconds;

  /// Takes over the processes and ranks of a new version of the table.
  void follow(ProcessTable table, Nanos now);
  /// Takes one round of samples, which stand for `interval`.
  void sample(Nanos now, Nanos interval);
  /// Every thread's stack now, by the ranks that `table` has or can guess.
  std::map<int, RankStacks> all_stacks(ProcessTable table, Nanos now);
  /// At the end of a job in which no process became a rank: those that the launcher started stand
  /// in.
  void adopt_unranked();

  [[nodiscard]] const ProcessTable& table() const { return table_; }
  [[nodiscard]] bool has_had_rank() const { return has_had_rank_; }
  /// The ranks. While there is none, the Python programs, without forks such as loader workers.
  [[nodiscard]] size_t count_possible_ranks() const;
  SampleBatch& batch() { return batch_; }
  /// The latest stack of each process that is still starting up.
  [[nodiscard]] std::map<pid_t, sampler::NodeId> starting_stacks() const;
  /// The workers of each process that is a rank.
  [[nodiscard]] const std::map<pid_t, std::vector<pid_t>>& workers() const { return workers_; }

 private:
  struct Process {
    Nanos found_at{};
    Nanos look_at{};  ///< When to look for an interpreter again.
    Nanos sampled_at{};
    std::unique_ptr<sampler::Interpreter> interpreter;
    std::optional<int> started_as;  ///< The rank of the launcher's child that it is, or is below.
    std::optional<protocol::Hello> hello;  ///< Until it runs another program.
    SampleSums start_up;
    sampler::NodeId latest_stack = 0;
  };

  /// Empty if the process runs no Python that can be read.
  std::span<const sampler::ThreadStack> read(pid_t pid, Process& process, Nanos now,
                                             sampler::Interpreter::Threads threads);
  void sample_rank(pid_t pid, Nanos now, Nanos interval);
  void sample_worker(const std::vector<pid_t>& workers, store::Sample sample, Nanos now);
  void end(pid_t pid);
  void keep_if_longest(const Process& process);
  void begin_rank(Process& process, const ProcessTable::Process& row);
  void hand_over(const SampleSums& start_up, int rank, int64_t step);

  ProcessTable table_;
  SampleBatch batch_;
  std::map<pid_t, Process> processes_;
  std::map<pid_t, std::vector<pid_t>> workers_;
  std::map<int, SampleSums>
      longest_start_ups_;  ///< By rank, and only while no process has been a rank.
  bool has_had_rank_ = false;
  int64_t rounds_ = 0;
};

}  // namespace profrun::launch
