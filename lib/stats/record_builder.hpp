#pragma once

#include "stats/run.hpp"

namespace profrun::stats {

/// Fills in the phases and gauges of one rank's training steps, from their events.
class RecordBuilder {
 public:
  void fill(StepRecord& record, const protocol::Step& step);

 private:
  void fill_cpu(StepRecord& record, const protocol::AgentFields& agent);
  /// In journals from before DeviceTime events, a step carries the GPU's phases of earlier steps:
  /// none, or those of several. Each is scaled to the `calls` that the step itself made.
  void fill_lagging_device_phases(StepRecord& record, ByPhase<int64_t> calls);

  float last_probe_ = 0;
  ByPhase<std::optional<double>> device_time_per_call_{};
  int lagging_steps_ = 0;  ///< How many more steps may carry the GPU's times of a pause.
};

/// `ranges` must already have the step's ranges.
void fill_longest_range(StepRecord& record, const protocol::Step& step,
                        const ByName<RangeStats>& ranges);

/// A step as the host timed it, with the GPU's times in place of the host's.
StepRecord with_device_times(StepRecord record, const protocol::DeviceTime& time);

}  // namespace profrun::stats
