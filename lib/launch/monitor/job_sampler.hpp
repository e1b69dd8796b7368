#pragma once

#include <chrono>
#include <map>
#include <memory>

#include "launch/monitor/process_census.hpp"
#include "launch/monitor/sample_batch.hpp"

namespace profrun::launch {

/// Samples the stacks of all the job's Python processes, and gives each sample to a rank.
///
/// Which process is a rank shows only at its first step. Until then every process keeps its
/// samples, and a new one starts with its parent's. A rank's start-up thus includes what torchrun,
/// or an earlier command of the same shell, did before it.
class JobSampler {
 public:
  using Nanos = std::chrono::nanoseconds;

  explicit JobSampler(const ProcessCensus& census) : census_(census) {}

  void follow(const ProcessCensus::Changes& changes, Nanos now);
  /// `activity` is the address of the process's protocol::Activity, if it has one to read.
  void set_rank(pid_t pid, int rank, std::optional<uintptr_t> activity);
  /// Takes one round of samples, which stand for `interval`.
  void sample(Nanos now, Nanos interval);
  /// At the end of a job in which no process became a rank: one that the launcher started stands
  /// in.
  void adopt_unranked(pid_t child, int rank);

  [[nodiscard]] bool has_had_rank() const { return has_had_rank_; }
  /// The ranks. While there is none, the Python programs, without forks such as loader workers.
  [[nodiscard]] size_t count_possible_ranks() const;
  SampleBatch& batch() { return batch_; }
  /// The latest stack of each process that is still starting up.
  [[nodiscard]] std::map<pid_t, sampler::NodeId> starting_stacks() const;
  /// The rank of each process that is one, and the processes below each that are none.
  struct RankProcesses {
    int rank = 0;
    std::vector<pid_t> workers;
  };
  [[nodiscard]] const std::map<pid_t, RankProcesses>& ranks() const { return ranks_; }

 private:
  struct Process {
    Nanos found_at{};
    Nanos look_at{};  ///< When to look for an interpreter again.
    Nanos sampled_at{};
    std::unique_ptr<sampler::Interpreter> interpreter;
    bool is_above_rank = false;
    bool is_worker = false;
    std::optional<uintptr_t> activity;
    SampleSums start_up;
    sampler::NodeId latest_stack = 0;
  };

  /// Empty if the process runs no Python that can be read.
  std::span<const sampler::ThreadStack> read(pid_t pid, Process& process, Nanos now,
                                             sampler::Interpreter::Threads threads);
  void sample_rank(pid_t pid, const RankProcesses& rank, Nanos now, Nanos interval);
  void sample_worker(const RankProcesses& rank, store::Sample sample, Nanos now);
  void assign_workers();
  void hand_over(const SampleSums& start_up, int rank, int64_t step);

  const ProcessCensus& census_;
  SampleBatch batch_;
  std::map<pid_t, Process> processes_;
  std::map<pid_t, RankProcesses> ranks_;
  std::map<pid_t, SampleSums> ended_children_;  ///< Only while no process has been a rank.
  bool has_had_rank_ = false;
  int64_t rounds_ = 0;
};

}  // namespace profrun::launch
