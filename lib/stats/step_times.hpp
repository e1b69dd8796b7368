#pragma once

#include <deque>
#include <memory>

#include "stats/distribution.hpp"
#include "stats/disturbances.hpp"
#include "stats/steady_steps.hpp"

namespace profrun::stats {

/// One stage's step times on one rank, with the steady state apart from the rest.
class StepTimes {
 public:
  struct Split {
    Distribution steady;
    Distribution others;  ///< `first` and `capturing` together.
    Tally first;          ///< The first step of each attempt.
    Tally capturing;      ///< Other steps that a window disturbed.
    Tally later;          ///< The part of `steady` that came after a window.

    /// The steady state, or all steps if there is none.
    [[nodiscard]] const Distribution& typical() const {
      return steady.tally().count > 0 ? steady : others;
    }
    [[nodiscard]] Seconds total() const { return steady.tally().total + others.tally().total; }
    PROFRUN_FIELDS(steady, others, first, capturing, later)
  };

  void add(const StepRecord& record, const Disturbances& disturbances);
  [[nodiscard]] Split split(const Disturbances& disturbances) const;
  /// Valid until this object changes. After freeze(), it points into this object.
  [[nodiscard]] std::shared_ptr<const SteadySteps> steady_steps(
      const Disturbances& disturbances) const;

  /// Classifies all but the latest `steps` for good, and keeps a sample of as many of them.
  void thin(size_t steps, const Disturbances& disturbances);
  /// As thin(), but classifies all steps, and keeps only what reports need. Add nothing afterwards.
  void freeze(size_t steps, const Disturbances& disturbances);
  [[nodiscard]] const Horizon& horizon() const { return horizon_; }

 private:
  void settle_all_but(size_t steps, const Disturbances& disturbances);

  /// Not yet classified, because the events of another rank's window may still be on their way.
  std::deque<StepRecord> recent_;
  Split settled_;
  SteadySteps settled_steady_;
  Horizon horizon_;
  PROFRUN_FIELDS(recent_, settled_, settled_steady_, horizon_)
};

}  // namespace profrun::stats
