#pragma once

#include "run/step_sample.hpp"

namespace profrun::run {

/// Says what filled each of one rank's training steps.
///
/// With a GPU, the host's phases only show when work was launched, so the GPU's are taken. Those
/// are read late, and a step may bring none or those of several: each is scaled to the calls that
/// the step itself made.
class StepAnatomy {
 public:
  void dissect(const protocol::Step& step, StepSample& sample);

 private:
  void add_cpu(const protocol::AgentFields& agent, StepSample& sample);

  float last_probe_ = 0;
  ByPhase<double> on_device_{};  ///< The latest seconds for each call.
  ByPhase<bool> is_on_device_{};
  int steps_to_blur_ = 0;
};

}  // namespace profrun::run
