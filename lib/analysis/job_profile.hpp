#pragma once

#include <algorithm>
#include <functional>
#include <vector>

#include "stats/run.hpp"

/// The steady state of a job's training, with its ranks side by side. Times are in seconds.
namespace profrun::analysis {

using protocol::Phase;
using protocol::PhaseKind;
using protocol::Seconds;
using stats::StepRecord;

/// Means over all of one rank's steady steps.
struct RankProfile {
  int rank = 0;
  const stats::StageStats* stats = nullptr;
  int64_t steps = 0;
  double time = 0;
  stats::ByPhase<double> phases{};
  double contended = 0;  ///< The time without a CPU that profrun cannot have caused.
  /// The share of its busy time that it spent on a CPU, and that so depends on the CPU's speed.
  double cpu_share = 1;
  std::vector<StepRecord> slowest;

  /// The time in no phase.
  [[nodiscard]] double rest() const { return phases.rest_of(time); }
  /// The mean time a step in one of its ranges; zero if it has none of that name, or a GPU.
  [[nodiscard]] double range(const std::string& name) const;
};

/// One step of the job, with a record from each rank that ran it.
struct JobStep {
  int64_t step = 0;
  std::vector<StepRecord> records;
  bool device_times_lag = false;   ///< On some rank.
  bool has_untimed_waits = false;  ///< On some rank, whose work then seems longer than it was.

  [[nodiscard]] double time() const;

  template <typename Value>
  [[nodiscard]] double mean(const Value& value) const {
    double sum = 0;
    for (const StepRecord& record : records) sum += std::invoke(value, record);
    return sum / static_cast<double>(records.size());
  }

  /// How much sooner the last rank would have been ready, had each been busy for `busy(record)`.
  template <typename Busy>
  [[nodiscard]] double gain(const Busy& busy) const {
    double with = 0;
    double without = 0;
    for (const StepRecord& record : records) {
      with = std::max(with, record.busy());
      without = std::max<double>(without, std::invoke(busy, record));
    }
    return with - without;
  }
};

/// A weighted sum of the phases, and of the time outside them, over StepRecords or RankProfiles.
struct PhaseSums {
  stats::ByPhase<double> phases{};
  double rest = 0;

  template <typename Step>
  void add(const Step& step, double weight) {
    for (size_t i = 0; i < phases.size(); ++i) phases[i] += weight * step.phases[i];
    rest += weight * step.rest();
  }
};

struct JobProfile {
  explicit JobProfile(const stats::Run& run);

  /// Whether there are enough steady steps for a verdict on speed.
  [[nodiscard]] bool can_be_judged() const { return steady_steps >= min_steady_steps; }
  static constexpr int64_t min_steady_steps = 5;

  std::vector<RankProfile> ranks;  ///< The ranks that have a steady step.
  std::vector<JobStep> steps;  ///< In order: the steady steps that compiled nothing, or a sample.
  int64_t steady_steps = 0;
  bool is_sampled = false;
  double step_time = 0;     ///< The slowest mean of the ranks that ran most of the steps.
  bool is_coupled = false;  ///< Whether ranks are known to wait for each other.
  bool uses_gpu = false;    ///< On any rank.
};

}  // namespace profrun::analysis
