#pragma once

#include <algorithm>
#include <functional>
#include <vector>

#include "analysis/findings/finding.hpp"
#include "stats/run.hpp"

/// The steady state of a job's training, with its ranks side by side. Times are in seconds.
namespace profrun::analysis {

using protocol::Phase;

/// Means over all of one rank's steady steps.
struct RankProfile {
  int rank = 0;
  const stats::StageStats* stats = nullptr;
  int64_t steps = 0;
  double time = 0;
  stats::ByPhase<double> phases{};
  double running = 0;
  double contended = 0;
  std::vector<stats::StepRecord> slowest;

  /// The time in no phase.
  [[nodiscard]] double rest() const;
  /// The share of its busy time that it spent on a CPU, and so depends on that CPU's speed.
  [[nodiscard]] double cpu_share() const;
  /// The mean time a step in one of its ranges; zero if it has none of that name, or a GPU.
  [[nodiscard]] double range(const std::string& name) const;
};

/// One rank's part in one step.
struct Turn {
  uint32_t rank;  ///< An index into JobProfile::ranks.
  float time;
  stats::ByPhase<float> phases;
  float queued;
  float probe;
  bool during_reporting;
  float slowness = 1;  ///< By how much a processor that ran below its best stretched the step.

  /// Without the waiting for other ranks.
  [[nodiscard]] double busy() const;
  /// That on a host of its own, at the processor's best speed.
  [[nodiscard]] double unhindered() const;
  /// What is left of that without data and pauses, which are causes of their own.
  [[nodiscard]] double work() const;
  [[nodiscard]] double rest() const;
};

struct JobStep {
  int64_t step = 0;
  std::vector<Turn> turns;
  bool device_times_lag = false;
  bool has_untimed_waits = false;  ///< On some rank, whose work then seems longer than it was.

  [[nodiscard]] double time() const;
  /// How much sooner the last rank would have been ready, had each been busy for `busy(turn)`.
  template <typename Busy>
  [[nodiscard]] double gain(const Busy& busy) const {
    double with = 0;
    double without = 0;
    for (const Turn& turn : turns) {
      with = std::max(with, turn.busy());
      without = std::max<double>(without, std::invoke(busy, turn));
    }
    return with - without;
  }
};

/// The phases whose speed follows that of the processor.
inline constexpr std::array<Phase, 3> compute_phases = {Phase::forward, Phase::backward,
                                                        Phase::optimizer};

struct JobProfile {
  explicit JobProfile(const stats::Run& run);

  /// The ranks' numbers for these indexes.
  [[nodiscard]] std::vector<int> numbers(const std::vector<size_t>& indexes) const;

  /// The least cost of a difference between ranks or steps that the processor's swings cannot have
  /// left behind.
  [[nodiscard]] double least_difference() const { return least_cost + swing / 5; }

  std::vector<RankProfile> ranks;  ///< Those that have a steady step.
  std::vector<JobStep> steps;      ///< In order: all of them, or a sample.
  int64_t steady_steps = 0;
  bool is_sampled = false;
  double step_time = 0;  ///< The slowest mean of the ranks that ran most of the steps.
  double swing = 0;      ///< The share of the time that a processor below its best speed cost.
  /// Whether agents measured the waits. They may miss some, as those inside compiled code.
  bool may_miss_waits = false;
  bool is_coupled = false;  ///< Whether ranks are known to wait for each other.
};

}  // namespace profrun::analysis
