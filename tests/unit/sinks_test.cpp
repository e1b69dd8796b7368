#include "launch/sinks.hpp"

#include "support.hpp"

namespace profrun::launch {
namespace {

using Lines = std::vector<std::string>;

struct Recorder : stats::Observer {
  void on_hello(int, const protocol::Hello&) override { calls += "hello "; }
  void on_step(const stats::FoldedStep&) override { calls += "step "; }
  void on_late(const stats::LateMetrics&) override { calls += "late "; }
  void on_device_time(const stats::DeviceTimedStep&) override { calls += "device "; }
  void on_exit(int, const protocol::Exit&) override { calls += "exit "; }
  void on_stall(int, bool) override { calls += "stall "; }
  void on_activity() override { calls += "activity "; }
  void on_replaced(int, protocol::Stage) override { calls += "replaced "; }
  void on_profile(std::optional<int>, bool) override { calls += "profile "; }
  void on_slow(const stats::SlowSpell&) override { calls += "slow "; }
  void on_window_done() override { calls += "window "; }
  void on_warning(const std::string& text) override { calls += text; }

  std::string calls;
};

struct Thrower : stats::Observer {
  void on_step(const stats::FoldedStep&) override {
    throw std::runtime_error("fault " + std::to_string(++steps));
  }

  int steps = 0;
};

class SinksTest : public testing::Test {
 protected:
  Lines warnings;
  FaultGuard guard{[this](const std::string& text) { warnings.push_back(text); }};
  Recorder first;
  Recorder last;
};

TEST_F(SinksTest, EveryCallReachesEverySink) {
  SinkList sinks(guard, {{"one", first}, {"two", last}});
  const protocol::Step step;
  const protocol::DeviceTime time;
  const std::vector<protocol::Metric> metrics;
  sinks.on_hello(0, {});
  sinks.on_step({.event = step});
  sinks.on_late({.metrics = metrics});
  sinks.on_device_time({.time = time});
  sinks.on_exit(0, {});
  sinks.on_stall(0, true);
  sinks.on_activity();
  sinks.on_replaced(0, protocol::Stage::fit);
  sinks.on_profile(0, true);
  sinks.on_slow({});
  sinks.on_window_done();
  sinks.on_warning("text");
  EXPECT_EQ(first.calls,
            "hello step late device exit stall activity replaced profile slow window text");
  EXPECT_EQ(last.calls, first.calls);
  EXPECT_EQ(warnings, Lines{});
}

TEST_F(SinksTest, OneThatThrowsCostsOneWarningAndNeitherTheFoldNorTheOthersAStep) {
  Thrower thrower;
  SinkList sinks(guard, {{"one", first}, {"counting", thrower}, {"three", last}});
  test::FedRun fed({}, &sinks);
  for (int step = 0; step < 3; ++step) fed.line(test::step_line(R"("duration":1)"));
  EXPECT_EQ(warnings, Lines{"profrun failed at counting: fault 1; the job goes on"});
  EXPECT_EQ(first.calls, "step step step ");
  EXPECT_EQ(last.calls, first.calls);
  EXPECT_EQ(thrower.steps, 3);
  EXPECT_EQ(fed.fit().steps, 3);
}

TEST_F(SinksTest, EachTaskThatFailsGetsAWarningOfItsOwn) {
  for (const char* task : {"reading", "writing", "reading"})
    guard.run(task, [] { throw std::runtime_error("no"); });
  EXPECT_EQ(warnings, (Lines{"profrun failed at reading: no; the job goes on",
                             "profrun failed at writing: no; the job goes on"}));
}

}  // namespace
}  // namespace profrun::launch
