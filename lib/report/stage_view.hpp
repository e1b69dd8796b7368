#pragma once

#include <optional>

#include "run/run.hpp"

namespace profrun::report {

using protocol::Seconds;

/// The figures that follow from one rank's statistics for one stage.
struct StageView {
  StageView(const run::Run& run, protocol::Stage stage, const run::StageStats& of)
      : stats(of), times(of.times.split(run.disturbances_of(stage))) {}

  /// False if no step's duration is known.
  [[nodiscard]] bool is_timed() const { return times.typical().tally().count > 0; }
  [[nodiscard]] bool is_steady() const { return times.steady.tally().count > 0; }
  [[nodiscard]] Seconds mean() const { return times.typical().tally().mean(); }

  /// Of the whole job, in the steady state.
  [[nodiscard]] std::optional<double> samples_per_second() const;
  /// The steps' time in no automatic phase. None unless all phases are the automatic ones.
  [[nodiscard]] std::optional<Seconds> unaccounted() const;

  const run::StageStats& stats;
  run::StepTimes::Split times;
};

}  // namespace profrun::report
