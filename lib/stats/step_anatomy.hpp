#pragma once

#include "stats/step_record.hpp"

namespace profrun::stats {

/// Says what filled each of one rank's training steps, from the step's own event.
///
/// In journals that have no DeviceTime events, a step carries the GPU's phases of earlier steps:
/// none, or those of several. Each is scaled to the calls that the step itself made.
class StepAnatomy {
 public:
  void dissect(const protocol::Step& step, StepRecord& sample);

 private:
  void add_cpu(const protocol::AgentFields& agent, StepRecord& sample);

  float last_probe_ = 0;
  ByPhase<double> on_device_{};  ///< The latest seconds for each call.
  ByPhase<bool> is_on_device_{};
  int steps_to_blur_ = 0;
};

/// A step as the host timed it, with the GPU's times in place of the host's.
StepRecord on_device(StepRecord host, const protocol::DeviceTime& time);

}  // namespace profrun::stats
