#include <gtest/gtest.h>
#include <sys/wait.h>

#include "fake_system.hpp"
#include "launch/failure/hang_guard.hpp"
#include "launch/process/children.hpp"
#include "launch/process/rank_tracker.hpp"
#include "report/failure_text.hpp"
#include "support.hpp"

namespace profrun::launch {
namespace {

using namespace std::chrono_literals;
using TableRole = ProcessTable::Role;
using Sent = test::FakeSystem::Signals;

/// Above the largest pid, so that no real process is ever meant.
constexpr pid_t first = 1 << 24;
constexpr pid_t second = first + 1;

TEST(ProcessTable, RolesFollowFromWhichProcessIsARank) {
  ProcessTable table;
  table.add_child(2, 0);
  table.set_parents({{2, 1}, {3, 2}, {4, 3}, {5, 2}});
  EXPECT_EQ(table.rows().at(4).role, TableRole::undecided);
  table.set_rank(3, 7, protocol::Hello{});
  EXPECT_EQ(table.rows().at(2).role, TableRole::wrapper);
  EXPECT_EQ(std::pair(table.rows().at(4).role, table.rows().at(4).rank),
            std::pair(TableRole::worker, 7));
  EXPECT_EQ(table.rows().at(5).role, TableRole::undecided);
  // As under Lightning, where rank 0 starts the others.
  table.set_rank(4, 8, protocol::Hello{});
  EXPECT_EQ(std::pair(table.rows().at(3).role, table.rows().at(4).role),
            std::pair(TableRole::rank, TableRole::rank));
}

TEST(ProcessTable, BeforeTheFirstStepRanksAreGuessedAndTheirLauncherIsNone) {
  ProcessTable table;
  table.add_child(2, 0);
  table.set_parents({{2, 1}, {3, 2}, {4, 3}});
  ProcessTable plain = table;
  table.guess_ranks({2, 3, 4}, [](pid_t pid) { return pid > 2 ? std::optional(5) : std::nullopt; });
  EXPECT_EQ(table.rows().at(2).role, TableRole::wrapper);
  EXPECT_EQ(std::pair(table.rows().at(3).role, table.rows().at(3).rank),
            std::pair(TableRole::rank, 5));
  EXPECT_EQ(table.rows().at(4).role, TableRole::worker);
  plain.guess_ranks({3, 4}, [](pid_t) { return std::nullopt; });
  EXPECT_EQ(std::pair(plain.rows().at(3).role, plain.rows().at(3).rank),
            std::pair(TableRole::rank, 0));
}

class ChildrenTest : public testing::Test {
 protected:
  ChildrenTest() {
    table->add_child(first, 0);
    table->add_child(second, 1);
    system.processes = {{.pid = second}};
  }

  test::FakeSystem system;
  SharedProcessTable table;
  Children children{system, table, std::nullopt};
};

TEST_F(ChildrenTest, AFailureStopsTheOthersAndKillsThemAfterTheGracePeriod) {
  EXPECT_TRUE(children.on_exit(first, W_EXITCODE(1, 0)));
  EXPECT_EQ(system.take_sent(), (Sent{{-second, SIGTERM}, {-second, SIGCONT}}));
  system.time += 29s;
  EXPECT_FALSE(children.tick());
  system.time += 1s;
  EXPECT_TRUE(children.tick());
  EXPECT_EQ(system.take_sent(), (Sent{{second, SIGKILL}}));
}

TEST_F(ChildrenTest, ARankThatHasRaisedGetsFiveSecondsForItsTraceback) {
  children.spare(1);
  children.on_exit(first, W_EXITCODE(1, 0));
  EXPECT_EQ(system.take_sent(), Sent{});
  system.time += 6s;
  children.tick();
  EXPECT_EQ(system.take_sent(), (Sent{{-second, SIGTERM}, {-second, SIGCONT}}));
}

TEST_F(ChildrenTest, AStopFromOutsideReachesEachChildOnceAndHasNoDeadline) {
  children.ask_to_stop(SIGTERM, Reach::process);
  system.time += 24h;
  EXPECT_FALSE(children.tick());
  EXPECT_EQ(system.take_sent(), (Sent{{first, SIGTERM}, {second, SIGTERM}}));
}

class RankTrackerTest : public testing::Test {
 protected:
  test::FakeSystem system;
  SharedProcessTable table;
  Loop loop{[](const std::exception&) {}};
  analysis::Blame blame;
  test::TemporaryDirectory directory;
  std::vector<int> raised;
  std::vector<int> ended;
  RankTracker tracker{
      system,
      table,
      loop,
      blame,
      directory.path,
      {.drain = [] {},
       .on_rank = [](pid_t) {},
       .on_child_raised = [this](int rank) { raised.push_back(rank); },
       .on_attempt_end = [this](const auto& process) { ended.push_back(process.rank); }}};
};

TEST_F(RankTrackerTest, AChildsAttemptEndsWhenItIsReapedAndNotAtItsReport) {
  table->add_child(first, 3);
  tracker.on_hello(3, {.pid = first});
  tracker.on_exit(3, {.pid = first, .error = "KeyError"});
  EXPECT_EQ(std::pair(raised, ended), std::pair(std::vector{3}, std::vector<int>{}));
  tracker.on_reaped(first, W_EXITCODE(1, 0));
  EXPECT_EQ(ended, std::vector{3});
  EXPECT_FALSE(table->has_attempts());
}

TEST_F(RankTrackerTest, TheReportOfARankThatCannotBeWatchedEndsItsAttempt) {
  tracker.on_hello(0, {.pid = first});
  tracker.on_exit(0, {.pid = first});
  EXPECT_EQ(ended, std::vector{0});
}

TEST_F(RankTrackerTest, TheEndOfAReplacedProcessLeavesTheNewAttemptAlone) {
  tracker.on_hello(0, {.pid = first});
  tracker.on_hello(0, {.pid = second, .restarts = 1});
  tracker.on_reaped(first, 0);
  EXPECT_EQ(ended, std::vector<int>{});
  EXPECT_TRUE(table->has_attempts());
}

class HangGuardTest : public testing::Test {
 protected:
  void step() {
    const protocol::Step event{.duration = protocol::Seconds(1)};
    system.time += 1s;
    guard.on_step({.rank = 0, .number = 0, .event = event});
  }
  std::optional<store::Ending> tick_after(std::chrono::seconds time) {
    system.time += time;
    return guard.tick(false, {});
  }
  void answer() { std::exchange(asked, {})({.stacks = {{0, {{"t.py", "train", 4}}}}}); }

  test::FakeSystem system;
  test::TemporaryDirectory directory;
  Job job{.hang_timeout = 10s};
  stats::Run run;
  analysis::Blame blame;
  HangGuard::EvidenceHandler asked;
  std::string printed;
  HangGuard guard{system,
                  job,
                  {directory.path},
                  run,
                  blame,
                  {[this](HangGuard::EvidenceHandler handler) { asked = std::move(handler); },
                   [this](const std::string& text) { printed += text; }}};
};

TEST_F(HangGuardTest, ASilenceBeyondTheTimeoutEndsTheJobWithItsStacks) {
  step();
  tick_after(9s);
  ASSERT_FALSE(asked);
  tick_after(2s);
  ASSERT_TRUE(asked);
  answer();
  const store::Ending ending = tick_after(0s).value_or(store::Ending{});
  EXPECT_EQ(ending.exit_code, exit_hang);
  EXPECT_EQ(report::message_of(ending.failure.value_or(store::Failure{})),
            "the job hung, with no step for 11.0 s: rank 0 is at t.py:4 in train");
  EXPECT_TRUE(printed.starts_with("profrun: no step for 11.0 s; stopping the job\n"));
  guard.finish();
}

TEST_F(HangGuardTest, AStepThatComesWhileTheStacksAreTakenRefutesTheAlarm) {
  step();
  tick_after(11s);
  ASSERT_TRUE(asked);
  step();
  answer();
  EXPECT_FALSE(tick_after(0s));
  EXPECT_EQ(printed, "");
}

TEST_F(HangGuardTest, TimeInSuspensionIsNoSilence) {
  step();
  system.time += 1h;
  guard.on_suspension();
  tick_after(9s);
  EXPECT_FALSE(asked);
}

}  // namespace
}  // namespace profrun::launch
