#include "agent/step_clock.hpp"

#include <gtest/gtest.h>

#include <cmath>
#include <map>

namespace profrun::agent {
namespace {

using Phases = std::map<std::string, long>;

struct Script {
  StepClock clock;

  void during(Slot slot, int from, int to) {
    clock.push(slot, Nanos(from));
    clock.pop(slot, Nanos(to));
  }
};

Phases phases_of(const StepClock::Reading& reading) {
  Phases phases = {{"step", reading.duration.count()}};
  for (const auto& phase : reading.phases)
    phases[phase.name] = std::lround(phase.total.count() * 1e9);
  return phases;
}

TEST(StepClock, WaitingAndCollectingAreNeverWork) {
  Script script;
  script.during(Slot::data, 1, 5);
  script.during(Slot::wait, 7, 17);
  script.clock.claim_forward(Nanos(20));
  script.clock.push(Slot::backward, Nanos(20));
  script.during(Slot::gc, 22, 25);
  script.clock.pop(Slot::backward, Nanos(30));
  script.during(Slot::optimizer, 32, 36);
  EXPECT_EQ(phases_of(script.clock.take(Nanos(40))), (Phases{{"step", 40},
                                                             {"data", 4},
                                                             {"forward", 5},
                                                             {"wait", 10},
                                                             {"backward", 7},
                                                             {"gc", 3},
                                                             {"optimizer", 4}}));
}

TEST(StepClock, AClosuresPassesAreNotTheOptimizers) {
  Script script;
  script.clock.push(Slot::optimizer, Nanos(2));
  script.clock.push(rest_slot, Nanos(3));
  script.clock.claim_forward(Nanos(10));
  script.during(Slot::backward, 10, 20);
  script.clock.pop(rest_slot, Nanos(20));
  script.clock.pop(Slot::optimizer, Nanos(25));
  EXPECT_EQ(phases_of(script.clock.take(Nanos(25))),
            (Phases{{"step", 25}, {"forward", 7}, {"backward", 10}, {"optimizer", 6}}));
}

TEST(StepClock, AStepEndedAtTheMarkLeavesTheRestToTheNext) {
  Script script;
  script.during(Slot::optimizer, 0, 5);
  script.clock.mark(Nanos(5));
  script.during(Slot::backward, 8, 12);
  EXPECT_EQ(phases_of(script.clock.take_to_mark()), (Phases{{"step", 5}, {"optimizer", 5}}));
  EXPECT_EQ(phases_of(script.clock.take(Nanos(13))), (Phases{{"step", 8}, {"backward", 4}}));
}

TEST(StepClock, EvaluationAndCaptureAreInNoStep) {
  Script script;
  script.clock.mark(Nanos(2));
  script.during(Slot::data, 3, 9);
  script.clock.claim_evaluation(Nanos(52));
  script.clock.skip({Nanos(53), Nanos(153)});
  const StepClock::Reading reading = script.clock.take(Nanos(160));
  EXPECT_EQ(phases_of(reading), (Phases{{"step", 10}}));
  EXPECT_EQ(reading.evaluation, Nanos(50));
}

TEST(StepClock, ACheckpointDuringEvaluationStaysACheckpoint) {
  Script script;
  script.during(Slot::checkpoint, 10, 40);
  script.clock.claim_evaluation(Nanos(50));
  const StepClock::Reading reading = script.clock.take(Nanos(55));
  EXPECT_EQ(phases_of(reading), (Phases{{"step", 35}, {"checkpoint", 30}}));
  EXPECT_EQ(reading.evaluation, Nanos(20));
}

}  // namespace
}  // namespace profrun::agent
