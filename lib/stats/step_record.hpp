#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <numeric>

#include "protocol/event.hpp"
#include "stats/step_id.hpp"

namespace profrun::stats {

using protocol::Phase;
using protocol::Seconds;

/// A value for each phase: seconds, unless it says otherwise.
template <typename Number>
struct ByPhase : std::array<Number, protocol::names_of<Phase>.size()> {
  using std::array<Number, protocol::names_of<Phase>.size()>::operator[];
  Number& operator[](Phase phase) { return (*this)[static_cast<size_t>(phase)]; }
  const Number& operator[](Phase phase) const { return (*this)[static_cast<size_t>(phase)]; }

  /// What a step of this length has outside the phases.
  [[nodiscard]] double rest_of(double time) const {
    return std::max(time - std::accumulate(this->begin(), this->end(), 0.0), 0.0);
  }
};

/// One rank's timed step, and what filled it. Small, since a job may hold millions.
struct StepRecord {
  int64_t step = 0;
  uint32_t attempt = 0;  ///< These two are as in StepId.
  uint32_t lap = 0;
  Seconds time{};
  ByPhase<float> phases{};  ///< The GPU's times where there are any, else the host's.
  float running = 0;        ///< These three are protocol::Cpu, in seconds.
  float queued = 0;
  float probe = 0;        ///< The longer of those at the step's two ends; zero if unknown.
  float range_time = 0;   ///< Of the longest of the program's own ranges, if it has any.
  uint16_t range = 0;     ///< Its place in StageStats::ranges.
  bool is_first = false;  ///< Of an attempt.
  bool device_times_lag =
      false;  ///< Its phases are an earlier step's, and may hold that one's pause.
  bool has_untimed_waits = false;  ///< As in protocol::DeviceTime.
  bool during_reporting = false;   ///< profrun was writing reports, and took CPU time itself.
  bool has_evaluated = false;      ///< Since the step before.

  /// As a training step.
  [[nodiscard]] StepId id() const { return {attempt, lap, protocol::Stage::fit, step}; }
  /// The same on every rank, and rising with time. A step that a restart repeats keeps it.
  [[nodiscard]] uint64_t key() const {
    return uint64_t{lap} * protocol::step_limit + static_cast<uint64_t>(step);
  }
  /// The step without its waiting for other ranks.
  [[nodiscard]] double busy() const { return std::max(time.count() - phases[Phase::wait], 0.0); }
};

}  // namespace profrun::stats
