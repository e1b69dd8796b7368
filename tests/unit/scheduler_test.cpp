#include "launch/windows/scheduler.hpp"

#include <gtest/gtest.h>

#include "fake_system.hpp"

namespace profrun::launch {
namespace {

using namespace std::chrono_literals;
using protocol::RankSet;
using Lines = std::vector<std::string>;

class SchedulerTest : public testing::Test {
 protected:
  /// Rank 0's agent, which is process 10, begins a step.
  void begin(int64_t step) { page->move_to(step, {0, 10}); }
  void train_until(int64_t step) {
    run.ranks[0].stages[protocol::Stage::fit];
    begin(step);
  }
  void finish(int64_t step, bool by_agent = true) {
    protocol::Step event;
    if (by_agent) event.agent.emplace();
    scheduler.on_step({.rank = 0, .number = step, .event = event});
  }
  /// Ten steps a second, on a node of several.
  void train_with_peers_for(std::chrono::seconds time) {
    run.header.launchers = 2;
    run.header.agrees_on_windows = true;
    for (auto at = 0ms; at <= time; at += 500ms) {
      train_until(at / 100ms);
      tick(at);
    }
  }

  stats::Window& open_window() { return run.ranks[0].windows.emplace_back(); }

  std::string start(int64_t delay, int64_t steps, const char* ranks = "0") {
    return scheduler.start(on_demand(RankSet::parse(ranks), delay, steps)).text;
  }
  std::string start_at(int64_t step, const char* ranks = "0") {
    return scheduler
        .start({RankSet::parse(ranks), {.step = step}, {.step = 2, .is_relative = true}})
        .text;
  }
  std::string start_for(std::chrono::seconds length, std::chrono::seconds since_launch) {
    system.time = 1000s + since_launch;
    std::string text =
        scheduler.start({RankSet::parse("0"), {}, {.time = length, .is_relative = true}}).text;
    scheduler.take_orders();
    return text;
  }
  std::string stop(std::optional<int64_t> step = {}) {
    return scheduler.stop({.ranks = RankSet::parse("all"), .until = {.step = step}}).text;
  }

  /// Gives the orders for the journal.
  Lines tick(std::chrono::nanoseconds since_launch = 0s) {
    system.time = 1000s + since_launch;
    scheduler.tick();
    Lines orders;
    for (const protocol::Order& order : scheduler.take_orders())
      orders.push_back(order.start ? order_text(order)
                                   : "stop at " + std::to_string(order.end.value_or(-1)));
    return orders;
  }

  test::FakeSystem system;
  stats::Run run;
  std::unique_ptr<protocol::ControlPage> page = std::make_unique<protocol::ControlPage>();
  Lines said;
  std::vector<JobOrder> proposed;
  bool has_listeners = false;
  Scheduler scheduler{system,
                      run,
                      *page,
                      {[this](const std::string& text) { said.push_back(text); },
                       [this](const JobOrder& order) { proposed.push_back(order); },
                       [this] { return has_listeners; }}};
};

TEST_F(SchedulerTest, AStartReachesTheAgentBeforeItsFirstStep) {
  begin(7);
  EXPECT_EQ(start(0, 2), "capturing steps 8-9 on rank 0");
  uint16_t seen = 0;
  const std::vector<protocol::Order> got = page->begin_step(8, seen);
  ASSERT_EQ(got.size(), 1);
  EXPECT_EQ(got[0].start, 8);
  EXPECT_EQ(got[0].end, 10);
}

TEST_F(SchedulerTest, EveryOrderIsJournaledWithAnIdOfItsOwn) {
  scheduler.on_hello(0, {});
  start(0, 2);
  stop();
  scheduler.on_profile(0, true);
  const std::vector<protocol::Order> orders = scheduler.take_orders();
  ASSERT_EQ(orders.size(), 3);
  EXPECT_EQ(std::tuple(orders[0].id, orders[1].id, orders[2].id), std::tuple(1, 2, 3));
  EXPECT_EQ(std::pair(orders[0].is_for_agents, orders[2].is_for_agents), std::pair(false, true));
}

TEST_F(SchedulerTest, ADelayCountsTheStepsThatBeginAndOnlyZeroOpensAtOnce) {
  has_listeners = true;
  EXPECT_EQ(
      start(0, 0),
      "capturing from step 0 until stopped on rank 0; a job without steps is captured from now on");
  stop();
  EXPECT_EQ(start(1, 0), "capturing from step 0 until stopped on rank 0");
  stop();
  train_until(7);
  EXPECT_EQ(start(3, 1), "capturing step 10 on rank 0");
}

TEST_F(SchedulerTest, AStepThatWasChosenForAllNodesHoldsUnlessItHasBegun) {
  begin(7);
  EXPECT_EQ(start_at(20), "capturing steps 20-21 on rank 0");
  EXPECT_EQ(stop(21), "capture ends before step 21");
  begin(30);
  EXPECT_EQ(start_at(25), "capturing steps 31-32 on rank 0");
}

TEST_F(SchedulerTest, AWindowOfAnotherNodeIsPendingHereOnlyUntilItsStep) {
  run.header.launchers = 2;
  train_until(7);
  start_at(9, "1");
  finish(8);
  EXPECT_TRUE(scheduler.is_busy(RankSet::parse("1")));
  finish(9);
  EXPECT_FALSE(scheduler.is_busy(RankSet::parse("1")));
}

TEST(StepRate, APauseLowersNoRateAndGoingBackStartsOver) {
  StepRate rate;
  for (int quarter = 0; quarter <= 400; ++quarter)
    rate.add(quarter * 250ms, std::min(10 * quarter, 400));
  EXPECT_DOUBLE_EQ(rate.usual(), 40);
  rate.add(101s, 401);
  EXPECT_DOUBLE_EQ(rate.usual(), 40);
  EXPECT_DOUBLE_EQ(rate.peak(), 40);
  rate.add(130s, 0);
  EXPECT_EQ(rate.peak(), 0);
}

TEST_F(SchedulerTest, ASecondStartIsIgnoredOnlyOnTheSameRanks) {
  start(0, 2);
  EXPECT_EQ(start(0, 2, "0,1"), start_ignored);
  EXPECT_EQ(start(0, 2, "1"), "capturing steps 0-1 on rank 1");
}

TEST_F(SchedulerTest, AWindowIsPendingUntilItsFirstStepHasFinished) {
  begin(7);
  start(0, 2);
  finish(7);
  EXPECT_EQ(scheduler.pending().size(), 1);
  finish(8);
  EXPECT_EQ(scheduler.pending().size(), 0);
}

TEST_F(SchedulerTest, AStopCancelsClosesOrIsIgnored) {
  begin(7);
  EXPECT_EQ(stop(), "stop was ignored: no window is open or pending");
  start(5, 2);
  EXPECT_EQ(stop(), "the pending window was cancelled");
  open_window();
  EXPECT_EQ(stop(), "capture ends before step 8");
  EXPECT_EQ(start(0, 1), "capturing step 8 on rank 0");
}

TEST_F(SchedulerTest, AWindowThatDiedWithItsProcessBlocksNoStart) {
  begin(7);
  open_window();
  EXPECT_EQ(start(0, 1), "start was ignored: a window is already open or pending");
  scheduler.on_attempt_end(0, 10);
  EXPECT_EQ(start(0, 1), "capturing step 0 on rank 0");
}

TEST_F(SchedulerTest, AJobThatResumesBeyondAPendingWindowGetsItAgain) {
  start(0, 2);
  begin(50);
  finish(50);
  tick();
  EXPECT_EQ(said,
            Lines{"the job resumed beyond the pending window; capturing steps 51-52 on rank 0"});
}

TEST_F(SchedulerTest, WhenStepsGoBackAPendingWindowIsCancelledAndKeepsItsDistance) {
  begin(89);
  start(4, 2);
  finish(89);
  EXPECT_EQ(tick(), Lines{"steps 93-94 on rank 0"});
  begin(20);
  finish(20);
  EXPECT_EQ(tick(), (Lines{"stop at 93", "steps 24-25 on rank 0"}));
}

TEST_F(SchedulerTest, StepsOnThePipeCountOnlyWhileThereIsNoAgent) {
  finish(4, false);
  EXPECT_EQ(page->next_step(), 5);
  scheduler.on_hello(0, {});
  finish(90, false);
  EXPECT_EQ(page->next_step(), 5);
}

TEST_F(SchedulerTest, ASlowSpellOrdersAWindowOnlyFromAgents) {
  begin(7);
  scheduler.on_slow({.window_steps = 5});
  EXPECT_EQ(tick(), Lines{});
  scheduler.on_hello(0, {});
  scheduler.on_slow({.window_steps = 5});
  EXPECT_EQ(tick(), Lines{"steps 8-12 on rank 0"});
}

TEST_F(SchedulerTest, AProfileEventIsMentionedOnlyIfItIsIgnored) {
  scheduler.on_hello(0, {});
  scheduler.on_profile(0, true);
  scheduler.on_profile(0, true);
  EXPECT_EQ(said, Lines{"a profile start was ignored: a window is already open or pending"});
}

TEST_F(SchedulerTest, AScheduleCountsFromTheLaunchAndIsOrderedOnce) {
  run.header.settings.start_time = 30;
  run.header.settings.end_time = 45;
  train_until(7);
  EXPECT_EQ(tick(29s), Lines{});
  EXPECT_EQ(tick(30s), Lines{"from step 8 until stopped on rank 0"});
  train_until(20);
  EXPECT_EQ(tick(44s), Lines{});
  EXPECT_EQ(tick(45s), Lines{"stop at 21"});
  EXPECT_EQ(tick(46s), Lines{});
}

TEST_F(SchedulerTest, AScheduleWaitsForAWindowOnDemandButNotBeyondItsOwnEnd) {
  run.header.settings.start_time = 30;
  run.header.settings.end_time = 45;
  train_until(7);
  start_for(99s, 0s);
  EXPECT_EQ(tick(30s), Lines{});
  stop();
  EXPECT_EQ(tick(45s), Lines{"stop at 8"});
}

TEST_F(SchedulerTest, ADurationCountsFromTheOpeningAfterAnEvaluationAndGetsAStepAtLeast) {
  train_until(7);
  EXPECT_EQ(start_for(2s, 10s), "capturing rank 0 for 2.00 s");
  EXPECT_EQ(tick(60s), Lines{});
  open_window();
  EXPECT_EQ(tick(61s), Lines{});
  EXPECT_EQ(tick(62s), Lines{});
  EXPECT_EQ(tick(63s), Lines{"stop at 9"});
}

TEST_F(SchedulerTest, WithoutStepsADurationCountsFromTheOpening) {
  has_listeners = true;
  EXPECT_EQ(start_for(2s, 10s), "capturing rank 0 for 2.00 s");
  EXPECT_EQ(tick(13s), Lines{});
  open_window().update.duration = protocol::Seconds{};
  EXPECT_EQ(tick(15s), Lines{});
  EXPECT_EQ(tick(16s), Lines{});
  EXPECT_EQ(tick(17s), Lines{"stop at 0"});
}

TEST_F(SchedulerTest, AnOrderThatNoListenerCarriesOutIsGivenUpAfterHalfAMinute) {
  has_listeners = true;
  start_for(2s, 10s);
  EXPECT_EQ(tick(41s), Lines{});
  EXPECT_EQ(tick(42s), Lines{"stop at 0"});
}

TEST_F(SchedulerTest, WithoutListenersAnOrderIsGivenUpAtItsDeadline) {
  EXPECT_EQ(start_for(2s, 10s),
            "waiting to capture rank 0 for 2.00 s: no process has had a step, or imported PyTorch "
            "or JAX");
  EXPECT_EQ(tick(12s), Lines{"stop at 0"});
}

TEST_F(SchedulerTest, TheDeadlineOfAWindowThatClosedEarlyDoesNotCutTheNextOne) {
  train_until(7);
  start_for(5s, 10s);
  open_window();
  finish(8);
  tick(10s);
  run.ranks[0].windows.back().update.state = protocol::WindowState::saved;
  open_window();
  EXPECT_EQ(tick(20s), Lines{});
}

TEST_F(SchedulerTest, AWindowThatOpensStepsLateStillEndsAfterItsDuration) {
  train_until(7);
  start_for(5s, 10s);
  finish(8);
  train_until(9);
  tick(11s);
  open_window();
  tick(12s);
  EXPECT_EQ(tick(17s), Lines{"stop at 10"});
}

TEST_F(SchedulerTest, OnSeveralNodesATimeIsProposedAheadAndTheFirstProposalHolds) {
  run.header.settings.start_time = 30;
  train_with_peers_for(28s);
  ASSERT_EQ(proposed.size(), 1);
  EXPECT_EQ(proposed[0].window.from.step, 302);
  JobOrder peers = proposed[0];
  peers.window.from.step = 299;
  scheduler.on_job_order(peers);
  scheduler.on_job_order(proposed[0]);
  EXPECT_EQ(tick(40s), Lines{"from step 299 until stopped on rank 0"});
}

TEST_F(SchedulerTest, AProposalThatNeverComesBackIsCarriedOutAlone) {
  train_with_peers_for(10s);
  scheduler.on_slow({.last = 99, .window_steps = 5});
  EXPECT_EQ(tick(11s), Lines{});
  EXPECT_EQ(tick(13s), Lines{"steps 122-126 on rank 0"});
}

}  // namespace
}  // namespace profrun::launch
