#include "launch/windows/early_exit.hpp"

#include <gtest/gtest.h>

namespace profrun::launch {
namespace {

using namespace std::chrono_literals;

/// --start 2 --end 4 --ranks 0,1 --exit-after-window
class EarlyExitTest : public testing::Test {
 protected:
  EarlyExitTest() {
    run.header.exit_after_window = true;
    run.header.settings.start = 2;
    run.header.settings.end = 4;
    run.header.settings.ranks = protocol::RankSet::parse("0,1");
  }

  void finish_step(int rank, int64_t step) {
    stats::StageStats& fit = run.ranks[rank].stages[protocol::Stage::fit];
    fit.steps = step + 1;
    fit.last_step = step;
  }

  void save(int rank, int64_t start = 2, int64_t end = 4) {
    finish_step(rank, end - 1);
    run.ranks[rank].windows.push_back(
        {.update = {.state = protocol::WindowState::saved, .start = start, .end = end}});
  }

  /// Whether it is not due just before `delay` has passed, and is due then.
  bool is_due_after(EarlyExit::Time delay) {
    return !early_exit.is_due(1h) && !early_exit.is_due(1h + delay - 1ms) &&
           early_exit.is_due(1h + delay);
  }

  bool is_never_due() { return !early_exit.is_due(0s) && !early_exit.is_due(30min); }

  stats::Run run;
  EarlyExit early_exit{run};
};

TEST_F(EarlyExitTest, ItWaitsForEveryCapturedRankAndThenStopsAJobThatSteppedOn) {
  save(0);
  finish_step(0, 4);
  finish_step(1, 3);
  EXPECT_TRUE(is_never_due());
  save(1);
  EXPECT_TRUE(early_exit.is_due(1h));
}

TEST_F(EarlyExitTest, WithoutTheOptionItIsNeverDue) {
  run.header.exit_after_window = false;
  save(0);
  save(1);
  EXPECT_TRUE(is_never_due());
}

TEST_F(EarlyExitTest, AJobThatHasNotSteppedOnGetsAMomentToReportItsExit) {
  save(0);
  save(1);
  EXPECT_TRUE(is_due_after(200ms));
}

TEST_F(EarlyExitTest, TheExitOfARankWithAWindowLeavesTheJobItsOwnStatus) {
  save(0);
  save(1);
  early_exit.on_exit(1, {});
  EXPECT_TRUE(is_never_due());
}

TEST_F(EarlyExitTest, TheExitOfAProcessBeforeAnyWindowChangesNothing) {
  early_exit.on_exit(0, {});
  save(0);
  save(1);
  EXPECT_TRUE(is_due_after(200ms));
}

TEST_F(EarlyExitTest, ARankThatHasNotAppearedGetsTenSeconds) {
  save(0);
  EXPECT_TRUE(is_due_after(10s));
}

TEST_F(EarlyExitTest, AWindowOnDemandThatEndsInsideTheScheduledOneIsNotEnough) {
  save(0, 0, 3);
  save(1, 0, 3);
  EXPECT_TRUE(is_never_due());
}

TEST_F(EarlyExitTest, WithoutAScheduleAWindowOnDemandOnAnyRankEndsTheJob) {
  run.header.settings = {};
  finish_step(0, 9);
  EXPECT_TRUE(is_never_due());
  save(3, 7, 9);
  EXPECT_TRUE(early_exit.is_due(1h));
}

TEST_F(EarlyExitTest, ANodeWithoutCapturedRanksWaitsForTheStepAfterTheWindow) {
  run.header.launchers = 2;
  finish_step(2, 2);
  EXPECT_FALSE(early_exit.others_may_have_stopped());
  finish_step(2, 3);
  EXPECT_TRUE(early_exit.others_may_have_stopped());
  EXPECT_TRUE(is_never_due());
  finish_step(2, 4);
  EXPECT_TRUE(is_due_after(1s));
}

}  // namespace
}  // namespace profrun::launch
