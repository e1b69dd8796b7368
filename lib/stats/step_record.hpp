#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <numeric>

#include "protocol/event.hpp"
#include "stats/step_id.hpp"

namespace profrun::stats {

using protocol::Phase;
using protocol::PhaseKind;
using protocol::Seconds;

template <PhaseKind kind>
inline constexpr auto phases_of = [] {
  std::array<Phase, std::ranges::count(protocol::phase_table, kind, &protocol::PhaseTraits::kind)>
      all{};
  size_t count = 0;
  for (const protocol::PhaseTraits& row : protocol::phase_table) {
    if (row.kind == kind) all[count++] = row.phase;
  }
  return all;
}();

/// A value for each phase: seconds, unless it says otherwise.
template <typename Number>
struct ByPhase : std::array<Number, protocol::phase_table.size()> {
  using std::array<Number, protocol::phase_table.size()>::operator[];
  Number& operator[](Phase phase) { return (*this)[static_cast<size_t>(phase)]; }
  const Number& operator[](Phase phase) const { return (*this)[static_cast<size_t>(phase)]; }

  template <PhaseKind kind>
  [[nodiscard]] double sum() const {
    double total = 0;
    for (const Phase phase : phases_of<kind>) total += (*this)[phase];
    return total;
  }
  [[nodiscard]] double waiting() const { return sum<PhaseKind::wait>(); }
  /// The time that a step of this length spent outside the phases.
  [[nodiscard]] double rest_of(double time) const {
    return std::max(time - std::accumulate(this->begin(), this->end(), 0.0), 0.0);
  }
};

/// One step of one rank, from the fold to the findings. Keep it small: a large job holds millions.
struct StepRecord {
  int64_t step = 0;
  uint32_t attempt = 0;  ///< As in StepId.
  uint32_t lap = 0;
  Seconds time{};
  ByPhase<float> phases{};  ///< The GPU's times where there are any, else the host's.

  // The gauges. Each has a row in `gauges` below, and RecordBuilder fills it.
  float running = 0;     ///< Seconds for which the training thread was on a CPU.
  float queued = 0;      ///< Seconds for which it was ready to run, and had no CPU.
  float probe = 0;       ///< Seconds that the agent's fixed loop took; zero if unknown.
  float range_time = 0;  ///< Seconds in the longest of the program's own ranges.

  float batch_size = 0;     ///< Its tokens, the size of its input, or its samples; zero if unknown.
  uint8_t trained_set = 0;  ///< Changes when parameters are frozen or unfrozen.
  /// Counts the laps of StageStats, in which steps may also count from 0 again.
  uint16_t trial = 0;
  uint16_t range = 0;                  ///< The index of that range in StageStats::ranges.
  bool is_first : 1 = false;           ///< The first step of an attempt.
  bool device_times_lag : 1 = false;   ///< The phases may hold an earlier step's pause.
  bool has_untimed_waits : 1 = false;  ///< Some waiting was not timed, and lies in other phases.
  bool during_reporting : 1 = false;   ///< profrun was writing reports, and took CPU time itself.
  bool has_evaluated : 1 = false;      ///< The rank ran an evaluation since the step before.
  bool begins_epoch : 1 = false;
  bool has_compiled : 1 = false;

  /// Its identity as a training step.
  [[nodiscard]] StepId id() const { return {attempt, lap, protocol::Stage::fit, step}; }
  /// The same on every rank, and rising with time. A step that a restart repeats keeps its key.
  [[nodiscard]] uint64_t key() const {
    return uint64_t{lap} * protocol::step_limit + static_cast<uint64_t>(step);
  }
  /// The step's time without its waiting for other ranks.
  [[nodiscard]] double busy() const { return std::max(time.count() - phases.waiting(), 0.0); }
  /// The time in no phase.
  [[nodiscard]] double rest() const { return phases.rest_of(time.count()); }
};

/// A number that a step has besides its time and its phases.
using Gauge = float StepRecord::*;

struct GaugeTraits {
  /// What becomes of the host's reading when the GPU's times replace the host's.
  enum class OnGpu {
    kept,
    scaled,  ///< To the share of the step in which the GPU waited for the host.
    dropped,
  };

  Gauge gauge;
  OnGpu on_gpu;
};

inline constexpr std::array gauges = {
    GaugeTraits{&StepRecord::running, GaugeTraits::OnGpu::scaled},
    GaugeTraits{&StepRecord::queued, GaugeTraits::OnGpu::scaled},
    GaugeTraits{&StepRecord::probe, GaugeTraits::OnGpu::kept},
    GaugeTraits{&StepRecord::range_time, GaugeTraits::OnGpu::dropped},
};

}  // namespace profrun::stats
