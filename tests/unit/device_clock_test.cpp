#include "agent/device_clock.hpp"

#include <gtest/gtest.h>

#include <deque>
#include <random>

#include "agent/wait_budget.hpp"

namespace profrun::agent {
namespace {

using namespace std::chrono_literals;
using protocol::DeviceTime;
using protocol::Seconds;

/// A host and one stream, whose kernels run in order as soon as they are launched.
class Machine {
 public:
  Machine() { stamp(); }

  void launch(Nanos kernel) { busy_until_ = std::max(busy_until_, now) + kernel; }
  void synchronize() { now = std::max(now, busy_until_); }

  void stamp() {
    poll();
    pending_.emplace_back(clock.stamp(now, true), std::max(busy_until_, now));
  }

  /// A phase in which the host works for `host`, and launches `kernel` at its end.
  void phase(Slot slot, Nanos host, Nanos kernel = {}) {
    stamp();
    clock.push(slot, now);
    now += host;
    launch(kernel);
    stamp();
    clock.pop(slot, now);
  }

  /// One that is too short to get stamps.
  void collect(Nanos time) {
    clock.push(Slot::gc, now);
    now += time;
    clock.pop(Slot::gc, now);
  }

  void end_step() {
    stamp();
    clock.end_step({.ticket = steps_++});
  }

  std::vector<DeviceTime> finish() {
    synchronize();
    poll();
    return clock.take_times();
  }

  DeviceClock clock{{}, std::nullopt};
  Nanos now{};

 private:
  void poll() {
    for (; !pending_.empty() && pending_.front().second <= now; pending_.pop_front()) {
      const auto [number, at] = pending_.front();
      clock.resolve(number, resolved_ ? std::optional(at - *resolved_) : std::nullopt, now);
      resolved_ = at;
    }
    if (!pending_.empty()) clock.note_lag(now);
  }

  Nanos busy_until_{};
  std::deque<std::pair<int64_t, Nanos>> pending_;
  std::optional<Nanos> resolved_;
  int64_t steps_ = 0;
};

Seconds phase_of(const DeviceTime& time, const std::string& name) {
  const auto found = std::ranges::find(time.phases, name, &protocol::Timer::name);
  return found != time.phases.end() ? found->total : Seconds{};
}

TEST(DeviceClock, EachStepHasItsOwnKernelsTimeHoweverFarAheadTheHostIs) {
  Machine machine;
  std::mt19937 random(1);
  std::vector<Nanos> kernels;
  for (int step = 0; step < 200; ++step) {
    kernels.emplace_back(std::chrono::milliseconds(5 + random() % 50));
    machine.phase(Slot::backward, {}, kernels.back());
    if (random() % 20 == 0) machine.synchronize();
    machine.end_step();
  }
  const std::vector<DeviceTime> times = machine.finish();
  ASSERT_EQ(times.size(), kernels.size());
  for (size_t step = 0; step < times.size(); ++step) {
    EXPECT_EQ(times[step].ticket, static_cast<int64_t>(step));
    EXPECT_EQ(times[step].duration, Seconds(kernels[step]));
    EXPECT_EQ(phase_of(times[step], "backward"), Seconds(kernels[step]));
  }
}

TEST(DeviceClock, AStallCostsWhatIsLeftOfItWhenTheLeadIsGone) {
  for (const auto& [stall, cost] : {std::pair{20ms, 0ms}, {50ms, 20ms}}) {
    Machine machine;
    machine.launch(30ms);
    machine.phase(Slot::data, stall);
    machine.end_step();
    const DeviceTime time = machine.finish().at(0);
    EXPECT_EQ(phase_of(time, "data"), Seconds(cost));
    EXPECT_EQ(time.host_bound, Seconds(cost));
    EXPECT_EQ(time.duration, Seconds(30ms + cost));
  }
}

TEST(DeviceClock, AShortCollectionCostsSomethingOnlyWithoutALead) {
  for (const auto& [kernel, cost] : {std::pair{30ms, 0ms}, {0ms, 3ms}}) {
    Machine machine;
    machine.launch(kernel);
    machine.collect(3ms);
    machine.end_step();
    EXPECT_EQ(phase_of(machine.finish().at(0), "gc"), Seconds(cost));
  }
}

TEST(DeviceClock, AWindowsEdgeIsLeftOutAsFarAsTheGpuWaitedForIt) {
  Machine machine;
  machine.launch(30ms);
  machine.end_step();
  machine.synchronize();
  machine.now += 500ms;
  machine.clock.skip({{}, machine.now});
  machine.launch(40ms);
  machine.end_step();
  const std::vector<DeviceTime> times = machine.finish();
  EXPECT_EQ(times.at(0).duration, Seconds(30ms));
  EXPECT_EQ(times.at(1).duration, Seconds(40ms));
}

TEST(DeviceClock, AnotherStageHasItsOwnStepsAndIsTheTrainingStepsEvaluation) {
  Machine machine;
  machine.launch(10ms);
  machine.stamp();
  machine.clock.add(DeviceClock::Action::enter_stage);
  machine.launch(70ms);
  machine.end_step();
  machine.clock.add(DeviceClock::Action::leave_stage);
  machine.launch(20ms);
  machine.end_step();
  const std::vector<DeviceTime> times = machine.finish();
  EXPECT_EQ(times.at(0).duration, Seconds(70ms));
  EXPECT_EQ(times.at(1).duration, Seconds(30ms));
  EXPECT_EQ(times.at(1).evaluation, Seconds(70ms));
}

TEST(DeviceClock, AMissingStampBetweenTwoStepsCostsBothTheirTimes) {
  Machine machine;
  machine.launch(10ms);
  machine.clock.stamp(machine.now, false);
  machine.clock.end_step({});
  for (int step = 0; step < 2; ++step) {
    machine.launch(10ms);
    machine.end_step();
  }
  const std::vector<DeviceTime> times = machine.finish();
  EXPECT_FALSE(times.at(0).duration);
  EXPECT_FALSE(times.at(1).duration);
  EXPECT_EQ(times.at(2).duration, Seconds(10ms));
}

TEST(DeviceClock, StepsThatTheGpuNeverFinishedHaveNoTime) {
  Machine machine;
  machine.launch(1h);
  machine.end_step();
  machine.end_step();
  EXPECT_TRUE(machine.clock.take_times().empty());
  machine.clock.abandon();
  EXPECT_EQ(machine.clock.take_times(), (std::vector<DeviceTime>{{.ticket = 0}, {.ticket = 1}}));
}

TEST(DeviceClock, ATimeThatIsReadLateSaysHowOldItIs) {
  Machine machine;
  machine.launch(30ms);
  machine.end_step();
  machine.now = 1030ms;
  EXPECT_EQ(machine.finish().at(0).ago, Seconds(1));
}

/// The steps, of 10,000, on which all waits are timed.
std::vector<int64_t> fully_timed_steps(int64_t waits, Nanos step_time) {
  WaitBudget budget;
  budget.set_step_time(step_time);
  std::vector<int64_t> steps;
  for (int64_t step = 0; step < 10'000; ++step) {
    int64_t timed = 0;
    for (; timed < waits && budget.may_time(); ++timed) budget.spend();
    if (timed == waits) steps.push_back(step);
    EXPECT_EQ(budget.end_step(step + 1), timed < waits);
    EXPECT_GE(timed, 1) << "a late rank shows at the step's first wait";
  }
  return steps;
}

TEST(WaitBudget, AFewWaitsAreAlwaysTimed) { EXPECT_EQ(fully_timed_steps(6, 1ms).size(), 10'000U); }

TEST(WaitBudget, ManyAreTimedOnStepsThatRanksWithFewerTimeToo) {
  const std::vector<int64_t> many = fully_timed_steps(270, 100ms);
  EXPECT_NEAR(static_cast<double>(many.size()), 10'000 / 128.0, 20);
  EXPECT_TRUE(std::ranges::includes(fully_timed_steps(40, 100ms), many));
  EXPECT_TRUE(std::ranges::includes(many, std::vector<int64_t>{1, 2, 3, 4, 5}));
}

}  // namespace
}  // namespace profrun::agent
