#include <algorithm>
#include <random>

#include "support.hpp"

namespace profrun::stats {
namespace {

using test::FedRun;
using test::step_line;

template <typename Value>
Value named(const ByName<Value>& values, const std::string& name) {
  if (const Value* found = values.find(name)) return *found;
  throw std::out_of_range(name);
}

std::string window_line(const std::string& state, int rank) {
  return R"({"event":"agent.window","id":"1","backend":"torch","reason":"","start":2,"end":4,"state":")" +
         state + R"(","rank":)" + std::to_string(rank) + "}";
}

TEST(Fold, NumbersStepsAndRestartsEachPassOutsideTraining) {
  FedRun fed;
  for (const char* fields : {R"("step":50)", R"("stage":"validate")", R"("stage":"validate")", "",
                             R"("stage":"validate")"}) {
    fed.line(step_line(fields));
  }
  EXPECT_EQ(fed.fit().first_step, 50);
  EXPECT_EQ(fed.fit().last_step, 51);
  EXPECT_EQ(fed.run.ranks[0].stages[Stage::validate].steps, 3);
  EXPECT_EQ(fed.run.ranks[0].stages[Stage::validate].last_step, 0);
}

TEST(Fold, TimesAStepFromThePreviousOne) {
  FedRun fed({.started = store::Time(1000)});
  for (const int at : {501'000, 511'000, 531'000}) {
    fed.time = store::Time(at);
    fed.line(step_line());
  }
  const auto split = fed.fit().times.split({});
  EXPECT_DOUBLE_EQ(split.first.total.count(), 0.5);
  EXPECT_DOUBLE_EQ(split.steady.tally().mean().count(), 0.015);
}

TEST(Fold, StepsThatArriveTogetherShareTheTime) {
  FedRun fed;
  fed.line(step_line());
  fed.time += store::Time(90'000);
  fed.line(step_line() + "\n" + step_line() + "\n" + step_line());
  const auto split = fed.fit().times.split({});
  EXPECT_EQ(std::tuple(split.steady.percentile(1), split.steady.max()),
            std::tuple(Seconds(0.03), Seconds(0.03)));
}

TEST(Fold, TakesAFrameworksOwnStepTimesFromSteadySteps) {
  FedRun fed;
  fed.line(R"({"event":"agent.facts","metrics":{"pace_metric":"pace"}})");
  fed.line(step_line(R"("duration":9,"metrics":{"pace":8})"));
  fed.line(step_line(R"("duration":1,"metrics":{"pace":0.5})"));
  fed.line(step_line(R"("duration":1,"agent":{"late":1,"ticket":5})"));
  fed.line(R"({"event":"agent.late","stage":"fit","ticket":5,"metrics":{"pace":0.75}})");
  fed.line(step_line(R"("duration":1,"metrics":{"pace":NaN})"));
  EXPECT_EQ(fed.fit().framework_pace.count, 2);
  EXPECT_EQ(fed.fit().framework_pace.mean(), Seconds(0.625));
}

/// The first release sent a step's GPU phases with a later step, and its loss under its number.
TEST(Fold, ReadsTheGpuTimesAndLateLossesOfTheFirstRelease) {
  FedRun fed;
  const std::string phases = R"("duration":0.1,"agent":{"late":1,"phases":{"forward":[1,1000000]})";
  fed.line(step_line(phases + "}"));
  fed.line(step_line(phases + R"(,"device":{"forward":[1,40000000]}})"));
  fed.line(R"({"event":"agent.late","stage":"fit","step":0,"metrics":{"loss":3}})");
  EXPECT_DOUBLE_EQ(named(fed.fit().device_phases, "forward").total.count(), 0.04);
  EXPECT_NEAR(fed.fit().times.steady_steps({})->phases[Phase::forward], 0.04, 1e-6);
  EXPECT_EQ(named(fed.fit().metrics, "loss").mean(), 3);
}

TEST(Fold, KeepsNonFiniteValuesOutOfTheStatistics) {
  FedRun fed;
  fed.line(R"({"event":"metric","name":"loss","value":1})");
  fed.line(step_line(R"("metrics":{"loss":NaN})"));
  fed.line(step_line(R"("metrics":{"loss":2})"));
  fed.line(R"({"event":"metric","name":"loss","value":6})");
  fed.end();
  const MetricStats loss = named(fed.fit().metrics, "loss");
  EXPECT_EQ(std::tuple(loss.mean(), loss.min, loss.max, loss.non_finite),
            std::tuple(3.0, 1.0, 6.0, 1));
}

TEST(Fold, ARanksOwnStepsReplaceTheAutomaticOnes) {
  FedRun fed;
  for (int step = 0; step < 5; ++step) {
    fed.line(step_line(R"("agent":{"auto":true},"step":)" + std::to_string(step)));
    fed.line(step_line());
  }
  EXPECT_EQ(fed.fit().steps, 5);
  EXPECT_EQ(fed.fit().last_step, 4);
}

TEST(Fold, TheProgramsRangeReplacesThePhaseOfItsName) {
  FedRun fed;
  fed.line(step_line(R"("agent":{"phases":{"forward":[1,9000]},"ranges":{"forward":[2,1000]}})"));
  EXPECT_EQ(named(fed.fit().ranges, "forward").calls, 2);
  EXPECT_DOUBLE_EQ(named(fed.fit().ranges, "forward").total.count(), 1e-6);
}

TEST(Fold, AnotherRanksWindowTakesStepsOutOfTheSteadyState) {
  FedRun fed;
  for (int step = 0; step < 8; ++step) {
    fed.line(step_line(step >= 2 && step <= 4 ? R"("duration":9)" : R"("duration":1)"));
  }
  fed.line(R"({"event":"agent.hello","rank":1})");
  fed.line(window_line("open", 1));
  fed.line(window_line("closed", 1));
  const auto split = fed.fit().times.split(fed.run.disturbances);
  EXPECT_EQ(split.steady.tally().count, 4);
  EXPECT_EQ(split.steady.max(), Seconds(1));
  EXPECT_EQ(split.capturing.count, 3);
}

void add_steps(FedRun& fed, int first, int end, const std::string& agent) {
  for (int step = first; step < end; ++step)
    fed.line(step_line(R"("duration":1,"step":)" + std::to_string(step) + R"(,"agent":{)" + agent +
                       "}"));
}

TEST(Fold, AWindowDisturbsOnlyTheStepsOfItsOwnAttemptAndLap) {
  FedRun fed;
  fed.line(R"({"event":"agent.hello"})");
  add_steps(fed, 0, 2, "");
  fed.line(window_line("open", 0));
  add_steps(fed, 2, 4, "");
  fed.line(window_line("closed", 0));
  add_steps(fed, 4, 8, "");
  add_steps(fed, 2, 8, R"("lap":1)");
  fed.line(R"({"event":"agent.hello"})");
  add_steps(fed, 2, 8, "");
  EXPECT_EQ(fed.fit().times.split(fed.run.disturbances).capturing.count, 3);
}

TEST(Fold, OwnStepsReplaceOnlyThoseThatWereDetectedInTheirAttempt) {
  FedRun fed;
  fed.line(R"({"event":"agent.hello"})");
  add_steps(fed, 0, 5, R"("auto":true)");
  fed.line(R"({"event":"agent.hello"})");
  add_steps(fed, 0, 3, R"("auto":true)");
  add_steps(fed, 0, 7, "");
  fed.line(R"({"event":"agent.hello"})");
  add_steps(fed, 0, 11, R"("auto":true)");
  EXPECT_EQ(fed.fit().steps, 5 + 7 + 11);
}

TEST(StepPrecedence, TheFirstOwnStepReplacesTheDetectedOnesAndShutsOutLaterOnes) {
  steps::StepPrecedence precedence;
  const auto decide = [&](bool is_detected) {
    const auto [counts, is_first_detected, replaces] = precedence.decide(is_detected);
    return std::tuple(counts, is_first_detected, replaces);
  };
  EXPECT_EQ(decide(true), std::tuple(true, true, 0));
  EXPECT_EQ(decide(true), std::tuple(true, false, 0));
  EXPECT_EQ(decide(false), std::tuple(true, false, 2));
  EXPECT_EQ(decide(true), std::tuple(false, false, 0));
  EXPECT_EQ(decide(false), std::tuple(true, false, 0));
}

TEST(Fold, ObserversHearOfAReplacementOnce) {
  struct : Observer {
    void on_replaced(int rank, Stage stage) override { heard.emplace_back(rank, stage); }
    std::vector<std::pair<int, Stage>> heard;
  } observer;
  FedRun fed({}, &observer);
  add_steps(fed, 0, 3, R"("auto":true)");
  add_steps(fed, 0, 2, "");
  add_steps(fed, 3, 5, R"("auto":true)");
  add_steps(fed, 2, 4, "");
  EXPECT_EQ(observer.heard, (std::vector{std::pair(0, Stage::fit)}));
  EXPECT_EQ(fed.fit().steps, 4);
}

TEST(StepRecord, OnAGpuTimeWithoutACpuCountsOnlyWhileTheGpuWaited) {
  const StepRecord host{.time = Seconds(4), .queued = 2, .range_time = 3};
  const StepRecord record =
      with_device_times(host, {.duration = Seconds(10), .host_bound = Seconds(1)});
  EXPECT_EQ(std::tuple(record.time, record.queued, record.range_time),
            std::tuple(Seconds(10), 0.5F, 0.0F));
}

TEST(StepRecord, WorkIsTheStepWithoutWaitingAndStalls) {
  StepRecord record{.time = Seconds(16)};
  record.phases[Phase::forward] = 8;
  record.phases[Phase::wait] = 4;
  record.phases[Phase::data] = 2;
  record.phases[Phase::gc] = 1;
  EXPECT_EQ(std::tuple(record.busy(), record.rest()), std::tuple(12.0, 1.0));
}

TEST(Fold, AStepOnAGpuHasItsDeviceTimeOrNone) {
  FedRun fed;
  fed.line(R"({"event":"agent.hello"})");
  for (int step = 0; step < 4; ++step)
    add_steps(fed, step, step + 1, R"("on_device":true,"ticket":)" + std::to_string(step));
  fed.line(R"({"event":"agent.device_time","ticket":0,"duration":50})");
  fed.line(R"({"event":"agent.device_time","ticket":1,"duration":30})");
  fed.line(R"({"event":"agent.device_time","ticket":2})");
  // The next attempt's tickets are no answer to this one's steps.
  fed.line(R"({"event":"agent.hello"})");
  fed.line(R"({"event":"agent.device_time","ticket":3,"duration":7})");
  fed.end();
  EXPECT_EQ(std::tuple(fed.fit().steps, fed.fit().device_timed_steps, fed.fit().untimed_steps),
            std::tuple(4, 2, 2));
  EXPECT_EQ(fed.fit().times.split({}).steady.tally().total, Seconds(30));
  EXPECT_EQ(fed.fit().host_times.value_or(StepTimes()).split({}).total(), Seconds(4));
}

TEST(Fold, AWindowThatItsProcessNeverClosedIsPartial) {
  FedRun fed;
  fed.line(R"({"event":"agent.hello"})");
  fed.line(window_line("open", 0));
  fed.line(step_line(R"("step":2)"));
  fed.end();
  const Window& window = fed.run.ranks[0].windows.at(0);
  EXPECT_EQ(std::tuple(window.start(), window.end(), window.update.partial),
            std::tuple(2, 3, true));
}

TEST(Fold, RefusesNamesBeyondTheLimitAndKeepsTheSteps) {
  FedRun fed;
  for (int i = 0; i < 10'002; ++i)
    fed.line(step_line(R"("metrics":{"m)" + std::to_string(i) + "\":1}"));
  EXPECT_EQ(fed.fit().steps, 10'002);
  EXPECT_EQ(std::ranges::distance(fed.fit().metrics), 10'000);
  EXPECT_EQ(fed.run.ranks[0].rejected_lines(), 2);
}

TEST(Fold, ReadsAnUnterminatedLineOnlyAtTheEnd) {
  FedRun fed;
  fed.bytes(step_line());
  EXPECT_FALSE(fed.run.has_steps());
  fed.end();
  EXPECT_EQ(fed.fit().steps, 1);
}

TEST(Fold, ReadsBytesThatItGetsTwiceOnce) {
  stats::Run run;
  Observer nobody;
  Fold fold(run, nobody);
  fold.add({0, 0, {}, store::to_line(store::Header{})});
  const std::string stream = step_line() + "\n" + step_line() + "\n";
  fold.add({1, 0, {}, std::string_view(stream).substr(0, 20)});
  fold.add({1, 0, {}, stream});
  fold.add({1, 0, {}, stream});
  EXPECT_EQ(run.ranks[0].stages[Stage::fit].steps, 2);
  EXPECT_EQ(run.ranks[0].rejected_lines(), 0);
}

TEST(Distribution, PercentilesAreNearestRank) {
  std::mt19937 random(6);
  std::lognormal_distribution<double> times(-4, 2);
  for (const size_t count : {1U, 2U, 20U, 100U, 1024U, 1025U, 20'000U}) {
    Distribution distribution;
    std::vector<double> all(count);
    for (double& time : all) distribution.add(Seconds(time = times(random)));
    std::ranges::sort(all);
    for (const int percent : {50, 95, 99}) {
      const double exact =
          all[static_cast<size_t>(std::ceil(static_cast<double>(count) * percent / 100)) - 1];
      EXPECT_NEAR(distribution.percentile(percent).count(), exact,
                  count <= 1024 ? 0 : exact * 0.0021);
    }
  }
}

}  // namespace
}  // namespace profrun::stats
