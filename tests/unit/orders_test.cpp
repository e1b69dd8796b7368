#include "launch/orders.hpp"

#include <gtest/gtest.h>

#include <memory>

namespace profrun::launch {
namespace {

using protocol::RankSet;
using Lines = std::vector<std::string>;

class OrdersTest : public testing::Test {
 protected:
  OrdersTest() { run.header.settings.ranks = RankSet::parse("0"); }

  /// Rank 0's agent, which is process 10, begins a step.
  void begin(int64_t step) { page->move_to(step, {0, 10}); }

  void finish(int64_t step, bool by_agent = true) {
    protocol::Step event;
    if (by_agent) event.agent.emplace();
    orders.on_step({.rank = 0, .number = step, .event = event});
  }

  void open_window() { run.ranks[0].windows.emplace_back(); }

  std::string start(std::optional<int64_t> delay, std::optional<int64_t> steps) {
    return orders.start({.delay_iterations = delay, .max_iterations = steps}).message;
  }

  std::string stop() { return orders.stop(RankSet::parse("all")).message; }

  Lines follow() {
    Lines messages;
    for (const Orders::Outcome& outcome : orders.follow_job()) messages.push_back(outcome.message);
    return messages;
  }

  stats::Run run;
  std::unique_ptr<protocol::ControlPage> page = std::make_unique<protocol::ControlPage>();
  Lines said;
  Orders orders{run, *page, [this](const std::string& text) { said.push_back(text); },
                [](const stats::SlowSpell&) { return "slow"; }};
};

TEST_F(OrdersTest, AStartReachesTheAgentBeforeItsFirstStep) {
  begin(7);
  EXPECT_EQ(start(0, 2), "capturing steps 8-9 on rank 0");
  uint16_t seen = 0;
  const std::vector<protocol::Order> got = page->begin_step(8, seen);
  ASSERT_EQ(got.size(), 1);
  EXPECT_EQ(got[0].start, 8);
  EXPECT_EQ(got[0].end, 10);
}

TEST_F(OrdersTest, AStepThatWasChosenForAllNodesHoldsUnlessItHasBegun) {
  begin(7);
  EXPECT_EQ(orders.start({.max_iterations = 2, .at_step = 20}).message,
            "capturing steps 20-21 on rank 0");
  EXPECT_EQ(orders.stop(RankSet::parse("all"), 21).message, "capture ends before step 21");
  begin(30);
  EXPECT_EQ(orders.start({.max_iterations = 2, .at_step = 25}).message,
            "capturing steps 31-32 on rank 0");
}

TEST_F(OrdersTest, AWindowOfAnotherNodeIsPendingHereOnlyUntilItsStep) {
  run.header.launchers = 2;
  run.ranks[0];
  begin(7);
  orders.start({.ranks = "1", .at_step = 9});
  finish(8);
  EXPECT_TRUE(orders.is_busy(RankSet::parse("1")));
  finish(9);
  EXPECT_FALSE(orders.is_busy(RankSet::parse("1")));
}

TEST(StepRate, ThePeakIsOfTheStepsBeforeAPauseAndGoingBackStartsOver) {
  StepRate rate;
  for (int second = 0; second <= 20; ++second) {
    for (int quarter = 0; quarter < 4; ++quarter)
      rate.add(std::chrono::milliseconds(1000 * second + 250 * quarter),
               std::min(40 * second + 10 * quarter, 415));
  }
  EXPECT_DOUBLE_EQ(rate.peak(), 40);
  EXPECT_DOUBLE_EQ(rate.mean(), 20);
  rate.add(std::chrono::seconds(30), 0);
  EXPECT_EQ(rate.peak(), 0);
}

TEST_F(OrdersTest, WhatARequestLeavesOutComesFromTheRunsOptions) {
  run.header.settings.delay_iterations = 3;
  run.header.settings.max_iterations = 1;
  begin(7);
  EXPECT_EQ(start(std::nullopt, std::nullopt), "capturing step 10 on rank 0");
  stop();
  EXPECT_EQ(start(1, 0), "capturing from step 8 until stopped on rank 0");
}

TEST_F(OrdersTest, ASecondStartIsIgnoredOnlyOnTheSameRanks) {
  start(0, 2);
  EXPECT_FALSE(orders.start({.ranks = "0,1"}).order);
  EXPECT_TRUE(orders.start({.ranks = "1"}).order);
}

TEST_F(OrdersTest, AWindowIsPendingUntilItsFirstStepHasFinished) {
  begin(7);
  start(0, 2);
  finish(7);
  EXPECT_EQ(orders.pending_text(), "pending: steps 8-9 on rank 0\n");
  finish(8);
  EXPECT_EQ(orders.pending_text(), "");
}

TEST_F(OrdersTest, AStopCancelsClosesOrIsIgnored) {
  begin(7);
  EXPECT_EQ(stop(), "stop was ignored: no window is open or pending");
  start(5, 2);
  EXPECT_EQ(stop(), "the pending window was cancelled");
  open_window();
  EXPECT_EQ(stop(), "capture ends before step 8");
  EXPECT_EQ(start(0, 1), "capturing step 8 on rank 0");
}

TEST_F(OrdersTest, AWindowThatDiedWithItsProcessBlocksNoStart) {
  begin(7);
  open_window();
  EXPECT_EQ(start(0, 1), "start was ignored: a window is already open or pending");
  orders.on_attempt_end(0, 10);
  EXPECT_EQ(start(0, 1), "capturing step 0 on rank 0");
}

TEST_F(OrdersTest, AJobThatResumesBeyondAPendingWindowGetsItAgain) {
  start(0, 2);
  begin(50);
  finish(50);
  EXPECT_EQ(follow(),
            Lines{"the job resumed beyond the pending window; capturing steps 51-52 on rank 0"});
}

TEST_F(OrdersTest, WhenStepsGoBackAPendingWindowIsCancelledAndKeepsItsDistance) {
  begin(89);
  start(4, 2);
  finish(89);
  EXPECT_EQ(follow(), Lines{});
  begin(20);
  finish(20);
  EXPECT_EQ(follow(), (Lines{"",
                             "the job's steps went back while a window was pending; capturing "
                             "steps 24-25 on rank 0"}));
}

TEST_F(OrdersTest, StepsOnThePipeCountOnlyWhileThereIsNoAgent) {
  finish(4, false);
  EXPECT_EQ(page->next_step(), 5);
  orders.on_hello(0, {});
  finish(90, false);
  EXPECT_EQ(page->next_step(), 5);
}

TEST_F(OrdersTest, ASlowSpellOrdersAWindowOnlyFromAgents) {
  begin(7);
  orders.on_slow({.window_steps = 5});
  orders.on_hello(0, {});
  orders.on_slow({.window_steps = 5});
  EXPECT_EQ(said,
            (Lines{"slow; capturing the next 5 steps", "slow; capturing steps 8-12 on rank 0"}));
}

TEST_F(OrdersTest, AProfileEventIsMentionedOnlyIfItIsIgnored) {
  orders.on_hello(0, {});
  orders.on_profile(0, true);
  orders.on_profile(0, true);
  EXPECT_EQ(said, Lines{"a profile start was ignored: a window is already open or pending"});
}

}  // namespace
}  // namespace profrun::launch
