#include "launch/stack_report.hpp"
#include "launch/watchdog.hpp"
#include "support.hpp"

namespace profrun::launch {
namespace {

using namespace std::chrono_literals;
using Alarm = Watchdog::Alarm;

TEST(Watchdog, ItsClockStartsAtTheFirstStepAndItRingsOnce) {
  Watchdog watchdog(5s);
  watchdog.on_activity(1s);
  EXPECT_EQ(watchdog.check(1h), Alarm::none);
  watchdog.on_step(1h, 1h, true);
  EXPECT_EQ(watchdog.check(1h + 5s), Alarm::none);
  EXPECT_EQ(watchdog.check(1h + 6s), Alarm::hang);
  EXPECT_EQ(watchdog.check(2h), Alarm::none);
}

TEST(Watchdog, AStallIsFarBeyondTheUsualStepButNotBeyondTheFirst) {
  Watchdog watchdog(std::nullopt);
  watchdog.on_step(100s, 100s, true);
  watchdog.on_step(102s, 2s, false);
  EXPECT_EQ(watchdog.check(141s), Alarm::none);
  EXPECT_EQ(watchdog.check(143s), Alarm::stall);
}

TEST(Stacks, OnlyTheTrainingThreadCountsAndOurFramesDoNot) {
  const std::string dump =
      "Current thread 0x00000000000000aa (most recent call first):\n  File \"other.py\", line 1 in "
      "f\n\n"
      "Thread 0x00000000000000bb [python] (most recent call first):\n"
      "  File \"/x/profrun/_adapter.py\", line 2 in hooked\n  File \"a in b.py\", line 7 in "
      "<module>\nend\n";
  EXPECT_EQ(parse_stack(dump, 0xbb), (std::vector<Frame>{{"a in b.py", 7, "<module>"}}));
}

TEST(Stacks, OfTwoRanksTheOddOneIsThatWhichWaitsForNoOne) {
  const Stacks stacks = {
      {0, {{"/lib/python3/torch/distributed/c10d.py", 9, "all_reduce"}, {"t.py", 5, "f"}}},
      {1, {{"/lib/python3/queue.py", 2, "get"}, {"t.py", 4, "f"}}}};
  const Diagnosis diagnosis = diagnose(stacks, {});
  EXPECT_EQ(diagnosis.odd_rank, 1);
  EXPECT_EQ(diagnosis.conclusion, "rank 1 is the odd one out, at t.py:4 in f");
  EXPECT_FALSE(diagnose({{0, stacks.at(0)}, {1, stacks.at(0)}}, {}).odd_rank);
}

TEST(Stacks, ARankThatHasExitedIsTheOddOneIfTheOthersWaitForIt) {
  run::Run run;
  run.ranks[1];
  const Stacks stacks = {{0, {{"/lib/python3/torch/distributed/c10d.py", 9, "all_reduce"}}}};
  EXPECT_EQ(diagnose(stacks, run, {{1, has_exited}}).conclusion,
            "rank 1 is the odd one out, as it has exited");
}

}  // namespace
}  // namespace profrun::launch
