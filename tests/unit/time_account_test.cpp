#include "analysis/time_account.hpp"

#include <fmt/format.h>

#include <numeric>

#include "planted_run.hpp"
#include "support.hpp"

namespace profrun::analysis::rules {
namespace {

/// A rank whose events arrive when they would in a real job.
class TimedRun : public test::FedRun {
 public:
  void pass(double seconds) { time += std::chrono::round<store::Time>(Seconds(seconds)); }
  void step(double seconds, double evaluation = 0) {
    pass(seconds + evaluation);
    line(test::step_line(fmt::format(R"("step":{},"duration":{},"agent":{{"evaluation":{}}})",
                                     next_step++, seconds, evaluation)));
  }
  void steps(int count) {
    for (int each = 0; each < count; ++each) step(1);
  }
  void compilation(double seconds, const char* reason = "") {
    line(fmt::format(R"({{"event":"agent.compilation","duration":{},"function":"forward",)"
                     R"("file":"train.py","line":7,"reason":"{}"}})",
                     seconds, reason));
  }
  Diagnosis finish() {
    end();
    Diagnosis diagnosis = diagnose(run, [](const stats::Window&) { return nullptr; });
    const Seconds clock = time - run.header.started;
    EXPECT_NEAR(diagnosis.time.wall, clock.count(), 1e-6);
    EXPECT_NEAR(std::reduce(diagnosis.time.parts.begin(), diagnosis.time.parts.end()),
                clock.count(), 1e-6);
    return diagnosis;
  }

  int next_step = 0;
};

void expect_parts(const Diagnosis& diagnosis, std::map<TimeUse, double> expected) {
  for (size_t index = 0; index < diagnosis.time.parts.size(); ++index) {
    const auto use = static_cast<TimeUse>(index);
    EXPECT_NEAR(diagnosis.time.parts[use], expected[use], 0.01) << label_of(use);
  }
}

TEST(WallTime, StepsThatOvercountTheClockAreNotScaledToFitIt) {
  TimedRun job;
  job.steps(20);
  job.line(test::step_line(R"("step":20,"duration":2)"));
  job.end();
  const TimeAccount account = diagnose(job.run, [](const stats::Window&) { return nullptr; }).time;
  EXPECT_NEAR(account.wall, 20, 0.01);
  EXPECT_NEAR(account.parts[TimeUse::steps], 22, 0.01);
}

TEST(WallTime, APeersEvaluationThatWaitedForThisRanksStepIsNotCountedTwice) {
  TimedRun job;
  job.steps(20);
  job.step(5);
  job.line(R"({"event":"step","rank":1,"step":20,"duration":1,"agent":{"evaluation":4}})");
  expect_parts(job.finish(), {{TimeUse::steps, 25}});
}

TEST(WallTime, TheFirstStepsWarmUpIsStartUp) {
  TimedRun job;
  job.pass(5);
  job.step(3);
  job.steps(19);
  job.pass(4);
  const Diagnosis diagnosis = job.finish();
  expect_parts(diagnosis, {{TimeUse::startup, 7}, {TimeUse::steps, 20}, {TimeUse::shutdown, 4}});
  EXPECT_TRUE(diagnosis.findings.empty());
}

TEST(WallTime, FrequentEvaluationIsAShareOfTheWallTime) {
  TimedRun job;
  job.pass(20);
  for (int step = 0; step < 20; ++step) job.step(1, step % 5 == 4 ? 10 : 0);
  const Diagnosis diagnosis = job.finish();
  expect_parts(diagnosis,
               {{TimeUse::startup, 20}, {TimeUse::steps, 20}, {TimeUse::evaluation, 40}});
  const Finding& finding = diagnosis.findings.at(0);
  EXPECT_EQ(name_of(finding.cause), "evaluation");
  EXPECT_NEAR(finding.cost, 0.5, 1e-3);
  EXPECT_NEAR(finding.seconds, 40, 1e-3);
}

TEST(WallTime, RecompilingGivesTheFunctionTheCountAndTheGuard) {
  TimedRun job;
  for (int step = 0; step < 20; ++step) {
    if (step < 4) job.compilation(10, step > 0 ? "self.scale == 0.5" : "");
    job.step(step < 4 ? 11 : 1);
  }
  const Diagnosis diagnosis = job.finish();
  expect_parts(diagnosis, {{TimeUse::compile, 40}, {TimeUse::steps, 20}});
  ASSERT_EQ(diagnosis.findings.size(), 1U);
  for (const char* part : {"train.py:7", "4 times", "self.scale == 0.5"})
    EXPECT_NE(diagnosis.findings[0].message.find(part), std::string::npos) << part;
}

TEST(WallTime, ARestartCostsItsGapAndTheStepsThatItRepeats) {
  TimedRun job;
  job.line(R"({"event":"agent.hello","pid":10,"since":1,"restarts":0})");
  job.steps(15);
  job.pass(8);
  job.line(R"({"event":"agent.hello","pid":11,"since":2,"restarts":1})");
  job.next_step = 10;
  job.steps(10);
  expect_parts(job.finish(), {{TimeUse::steps, 20}, {TimeUse::restarts, 8 + 5}});
}

TEST(WallTime, TheProgramsOwnSetUpIsAFindingAndTheUsualImportsAreNot) {
  const auto starting_in = [](const Stack& stack) {
    TimedRun job;
    job.pass(20);
    job.steps(20);
    plant(job.run, 0, stack, 20, {.part = stats::RunPart::startup});
    return job.finish().findings;
  };
  const Findings findings = starting_in({own("<module>", 5), own("tokenize_all", 30)});
  ASSERT_EQ(findings.size(), 1U);
  EXPECT_EQ(std::tuple(name_of(findings[0].cause), findings[0].where.at(0).frame),
            std::tuple("start-up", own("tokenize_all", 30)));
  EXPECT_TRUE(starting_in({own("<module>", 1),
                           {"<frozen importlib._bootstrap>", "_find_and_load", 1},
                           installed("torch/__init__.py", "<module>")})
                  .empty());
}

TEST(WallTime, AJobThatFailsEarlyGetsNoAdviceOnSpeed) {
  TimedRun job;
  for (int step = 0; step < 10; ++step) job.step(1, 10);
  job.entry(store::Ending{.exit_code = 1, .failure = store::Failure{}});
  EXPECT_TRUE(diagnose(job.run, [](const stats::Window&) { return nullptr; }).findings.empty());
}

}  // namespace
}  // namespace profrun::analysis::rules
