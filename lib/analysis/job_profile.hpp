#pragma once

#include <functional>
#include <memory>
#include <span>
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

/// One rank's share in a step of the job. It points to its record, since a job may have millions.
struct RankStep {
  uint32_t rank = 0;   ///< An index into JobProfile::ranks.
  float slowness = 1;  ///< The factor by which a processor below its best stretched the step.
  const StepRecord* record = nullptr;
};

/// One step of the job, with a record from each rank that ran it.
struct JobStep {
  int64_t step = 0;
  double time = 0;                 ///< The longest of its records.
  std::vector<RankStep> ranks;     ///< In order.
  bool device_times_lag = false;   ///< On some rank.
  bool has_untimed_waits = false;  ///< On some rank, whose work then seems longer than it was.

  /// Gives the step copies of its records, in the order of `ranks`, to change or to outlive the
  /// run.
  std::span<StepRecord> copy_records();

  template <typename Value>
  [[nodiscard]] double mean(const Value& value) const {
    double sum = 0;
    for (const RankStep& each : ranks) sum += std::invoke(value, *each.record);
    return sum / static_cast<double>(ranks.size());
  }

 private:
  std::shared_ptr<std::vector<StepRecord>> copies_;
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

/// Refers to the run, which must outlive it.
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

 private:
  /// What the records of `steps` point into.
  std::vector<std::shared_ptr<const stats::SteadySteps>> samples_;
};

}  // namespace profrun::analysis
