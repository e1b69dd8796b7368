#pragma once

#include <optional>

#include "stats/run.hpp"

namespace profrun::report {

using protocol::Seconds;

/// The figures that follow from one rank's statistics for one stage.
struct StageView {
  StageView(const stats::Run& run, protocol::Stage its_stage, const stats::StageStats& of)
      : stage(its_stage), stats(of), times(of.times.split(run.disturbances_of(stage))) {
    if (of.host_times) host_times_ = of.host_times->split(run.disturbances_of(stage));
  }

  /// False if no step's duration is known.
  [[nodiscard]] bool is_timed() const { return times.typical().tally().count > 0; }
  [[nodiscard]] bool is_steady() const { return times.steady.tally().count > 0; }
  [[nodiscard]] Seconds mean() const { return times.typical().tally().mean(); }

  /// Whether `times` are a GPU's.
  [[nodiscard]] bool is_on_device() const { return host_times_.has_value(); }
  [[nodiscard]] const stats::StepTimes::Split& host_times() const {
    return host_times_ ? *host_times_ : times;
  }

  /// At least one.
  [[nodiscard]] std::vector<stats::Lap> laps() const;

  /// The whole job's throughput in the steady state.
  [[nodiscard]] std::optional<double> samples_per_second() const;
  /// The steps' host time outside all phases. None if the forward pass was not timed, or if the
  /// program timed a range under a phase's name, which may overlap the phases.
  [[nodiscard]] std::optional<Seconds> unaccounted() const;

  protocol::Stage stage;
  const stats::StageStats& stats;
  stats::StepTimes::Split times;

 private:
  std::optional<stats::StepTimes::Split> host_times_;
};

}  // namespace profrun::report
