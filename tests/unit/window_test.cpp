#include "window/window.hpp"

#include <gtest/gtest.h>

#include <random>

namespace profrun::window {
namespace {

using Captures = std::vector<std::vector<Step>>;

/// Runs steps through a window, and gives those that each capture held.
struct Driver {
  Window window;
  Captures captures{};
  bool open = false;

  void act(Edge edge) {
    if (edge == Edge::none) return;
    ASSERT_EQ(open, edge == Edge::close) << "opens and closes must alternate";
    open = edge == Edge::open;
    if (open) captures.emplace_back();
  }

  Driver& run(Step first, Step end) {
    for (Step step = first; step < end; ++step) {
      for (Edge edge{}; (edge = window.before_step(step)) != Edge::none;) act(edge);
      if (open) captures.back().push_back(step);
      act(window.after_step(step));
    }
    return *this;
  }
};

TEST(Window, OpensAtItsStartAndAtNoOtherStep) {
  Window window(Plan{10, 20});
  EXPECT_EQ(window.before_step(9), Edge::none);
  EXPECT_EQ(window.before_step(10), Edge::open);
  EXPECT_EQ(window.before_step(10), Edge::none);
  EXPECT_EQ(window.before_step(15), Edge::none);
  EXPECT_EQ(window.after_step(18), Edge::none);
  EXPECT_EQ(window.after_step(19), Edge::close);
  EXPECT_EQ(window.before_step(20), Edge::none);
  EXPECT_EQ(window.before_step(21), Edge::none);
}

TEST(Window, ResumeInsideItCapturesTheRest) {
  EXPECT_EQ(Driver{Window(Plan{10, 14})}.run(12, 30).captures, (Captures{{12, 13}}));
}

TEST(Window, ResumePastItCapturesNothing) {
  EXPECT_TRUE(Driver{Window(Plan{10, 14})}.run(14, 30).captures.empty());
}

TEST(Window, OpensOnceWhenStepsStartOver) {
  EXPECT_EQ(Driver{Window(Plan{1, 9})}.run(0, 3).run(0, 12).captures, (Captures{{1, 2}}));
}

TEST(Window, ClosesWhenAJumpSkipsItsEnd) {
  EXPECT_EQ(Driver{Window(Plan{1, 9})}.run(0, 2).run(50, 52).captures, (Captures{{1}}));
}

TEST(Window, AStartWorksAfterEveryClose) {
  Driver driver;
  for (Step at = 0; at < 15; at += 5) {
    EXPECT_FALSE(driver.window.busy());
    driver.window.request(on_demand(at, 1, 2));
    driver.run(at, at + 5);
  }
  EXPECT_EQ(driver.captures, (Captures{{1, 2}, {6, 7}, {11, 12}}));
}

TEST(Window, StopCancelsAPendingRequestAndSparesTheSchedule) {
  Driver driver{Window(Plan{8, 9})};
  driver.window.request(Plan{3, std::nullopt});
  driver.run(0, 2).act(driver.window.stop());
  EXPECT_EQ(driver.run(2, 12).captures, (Captures{{8}}));
}

TEST(Window, ALaggingRankFollowsOrdersThatCameTogether) {
  Driver driver;
  driver.window.request(Plan{2, std::nullopt});
  driver.window.stop_at(4);
  driver.window.request(Plan{4, 5});
  EXPECT_EQ(driver.run(0, 9).captures, (Captures{{2, 3}, {4}}));
}

TEST(Window, TheScheduleWaitsForAnOpenRequest) {
  Driver driver{Window(Plan{3, 6})};
  driver.window.request(Plan{2, 4});
  EXPECT_EQ(driver.run(0, 9).captures, (Captures{{2, 3}, {4, 5}}));
}

TEST(Window, CapturesExactlyTheStepsOfAnySchedule) {
  std::mt19937 random(1);
  const auto below = [&](Step limit) { return static_cast<Step>(random()) % limit; };
  for (int round = 0; round < 2000; ++round) {
    const Step start = below(20);
    const Step end = start + 1 + below(10);
    const Step first = below(25);
    const Step last = first + below(25);
    Captures expected(1);
    for (Step step = std::max(start, first); step < std::min(end, last); ++step)
      expected[0].push_back(step);
    if (expected[0].empty()) expected.clear();
    ASSERT_EQ(Driver{Window(Plan{start, end})}.run(first, last).captures, expected);
  }
}

TEST(Window, AlternatesUnderAnyRequests) {
  std::mt19937 random(2);
  Driver driver{Window(Plan{500, 520})};
  for (Step step = 0; step < 5000; ++step) {
    const auto roll = static_cast<Step>(random() % 12);
    if (roll < 2) driver.window.request(on_demand(step, roll * 3, 1 + random() % 4));
    if (roll == 2) driver.window.stop_at(step + 1);
    if (roll == 3) driver.act(driver.window.stop());
    driver.run(step, step + 1);
  }
  EXPECT_GT(driver.captures.size(), 100U);
  for (const auto& steps : driver.captures) EXPECT_FALSE(steps.empty());
}

}  // namespace
}  // namespace profrun::window
