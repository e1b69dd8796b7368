#include "analysis/failure/blame.hpp"

#include <gtest/gtest.h>
#include <sys/wait.h>

#include <csignal>

#include "analysis/failure/hang.hpp"
#include "report/failure_text.hpp"

namespace profrun::analysis {
namespace {

using namespace std::chrono_literals;
using Lines = std::vector<std::string>;

constexpr int exited(int status) { return W_EXITCODE(status, 0); }
constexpr int killed(int signal) { return W_EXITCODE(0, signal); }

class BlameTest : public testing::Test {
 protected:
  /// As under -n 2: rank 0 is process 10, and rank 1 is process 11.
  void start_two_ranks() {
    run.header.spawned_ranks = true;
    for (const int rank : {0, 1}) {
      blame.on_child(10 + rank, rank);
      blame.on_hello(10 + rank, rank);
    }
  }

  /// The command is process 1, and starts the same two ranks itself.
  void start_a_launcher() {
    blame.on_child(1, 0);
    for (const int rank : {0, 1}) {
      blame.on_hello(10 + rank, rank);
      run.ranks[rank];
    }
  }

  void raise(pid_t pid, int rank, store::Time at, const std::string& error) {
    blame.on_exit_report(pid, rank, {.at = at, .error = error});
  }

  [[nodiscard]] int status() const { return blame.verdict(run).exit_code; }
  [[nodiscard]] store::Failure failure() const {
    return blame.verdict(run).failure.value_or(store::Failure{.message = "none"});
  }

  stats::Run run;
  Blame blame;
};

TEST_F(BlameTest, AJobWhoseChildrenSucceedHasNoFailureWhateverWasRaised) {
  start_two_ranks();
  raise(50, 0, 1s, "ImportError");
  for (const pid_t pid : {10, 11}) blame.on_death(pid, exited(0), 2s);
  EXPECT_EQ(status(), 0);
  EXPECT_FALSE(blame.verdict(run).failure);
}

TEST_F(BlameTest, TheFirstToRaiseKeepsTheBlameAndItsStatusThoughItExitsLast) {
  start_two_ranks();
  blame.on_exit_report(11, 1, {.at = 1us, .error = "KeyError: 'x'", .traceback = "one\ntwo\n"});
  blame.on_death(10, exited(3), 2s);
  blame.on_death(11, exited(1), 3s);
  EXPECT_EQ(status(), 1);
  EXPECT_EQ(failure().reason, store::FailureReason::exception);
  EXPECT_EQ(report::message_of(failure()), "rank 1 failed: KeyError: 'x'");
  EXPECT_EQ(report::details_of(failure()),
            (Lines{"  one", "  two", "rank 0 ended as a consequence of rank 1's failure"}));
}

TEST_F(BlameTest, ALostPeerYieldsToADeathWithinFiveSeconds) {
  start_two_ranks();
  raise(10, 0, 1s, "RuntimeError: Connection closed by peer");
  blame.on_death(10, exited(1), 2s);
  blame.on_death(11, killed(SIGKILL), 5900ms);
  EXPECT_EQ(failure().rank, 1);
  EXPECT_EQ(status(), 137);
  EXPECT_EQ(report::message_of(failure()), "rank 1 was killed by SIGKILL");
  EXPECT_TRUE(failure().cause.explanation.at(0).ends_with("look for the OOM killer in dmesg."));
}

TEST_F(BlameTest, ALostPeerWithNoCauseHereIsMarkedAsAConsequence) {
  start_two_ranks();
  raise(10, 0, 1s, "RuntimeError: Connection closed by peer");
  blame.on_death(10, exited(1), 2s);
  blame.on_death(11, killed(SIGKILL), 6100ms);
  EXPECT_EQ(failure().rank, 0);
  EXPECT_TRUE(failure().is_consequence);
}

TEST_F(BlameTest, ARankThatWasToldToStopIsNotTheCause) {
  start_two_ranks();
  raise(11, 1, 1s, "DistNetworkError");
  blame.on_death(11, exited(1), 2s);
  blame.on_stop(2s, std::nullopt);
  blame.on_death(10, killed(SIGTERM), 3s);
  EXPECT_EQ(failure().rank, 1);
}

TEST_F(BlameTest, TheUsersSignalIsNamedAndNoRankIsAnothersConsequence) {
  start_two_ranks();
  blame.on_stop(1s, SIGINT);
  for (const pid_t pid : {10, 11}) blame.on_death(pid, killed(SIGINT), 2s);
  EXPECT_EQ(status(), 130);
  EXPECT_EQ(report::message_of(failure()), "rank 0 was stopped by SIGINT");
  EXPECT_EQ(report::details_of(failure()), Lines{});
}

TEST_F(BlameTest, ARankThatRaisedAndHadToBeStoppedHasPythonsStatus) {
  start_two_ranks();
  raise(11, 1, 1s, "ValueError");
  blame.on_death(10, exited(3), 2s);
  blame.on_stop(2s, std::nullopt);
  blame.on_death(11, killed(SIGTERM), 7s);
  EXPECT_EQ(status(), 1);
}

TEST_F(BlameTest, AnExceptionDuringCleanUpDoesNotReplaceTheFirst) {
  start_two_ranks();
  raise(10, 0, 1s, "ValueError");
  raise(10, 0, 2s, "OSError");
  blame.on_death(10, exited(1), 3s);
  EXPECT_EQ(report::message_of(failure()), "rank 0 failed: ValueError");
}

TEST_F(BlameTest, AnExceptionIsForgottenAfterTwoMoreStepsOfItsRank) {
  start_two_ranks();
  raise(10, 0, 1s, "MemoryError");
  for (const int rank : {0, 1, 1}) blame.on_step(rank);
  EXPECT_TRUE(blame.exception_of(0, run));
  blame.on_step(0);
  EXPECT_FALSE(blame.exception_of(0, run));
}

TEST_F(BlameTest, ATimeoutSaysWhenTheRankGaveUp) {
  start_two_ranks();
  raise(10, 0, 7s, "RuntimeError: Timed out waiting");
  blame.on_death(10, exited(1), 8s);
  EXPECT_EQ(failure().gave_up_at, 7s);
}

TEST_F(BlameTest, BelowALauncherTheRankIsBlamedAndTheStatusIsTheLaunchers) {
  start_a_launcher();
  blame.on_death(11, killed(SIGSEGV), 3s);
  raise(1, 0, 2s, "ChildFailedError");
  blame.on_death(1, exited(1), 4s);
  EXPECT_EQ(report::message_of(failure()), "rank 1 was killed by SIGSEGV");
  EXPECT_EQ(status(), 1);
}

TEST_F(BlameTest, ARankWhoseStatusIsUnknownFailedUnlessItReportedACleanExit) {
  start_a_launcher();
  blame.on_exit_report(10, 0, {});
  blame.on_death(10, std::nullopt, 1s);
  blame.on_death(11, std::nullopt, 2s);
  blame.on_death(1, exited(1), 3s);
  EXPECT_EQ(report::message_of(failure()), "rank 1 ended abruptly");
}

TEST_F(BlameTest, ARankThatWasStartedAgainIsNotBlamedForItsEarlierLife) {
  start_a_launcher();
  blame.on_death(11, killed(SIGKILL), 1s);
  blame.on_hello(21, 1);
  blame.on_death(1, exited(4), 2s);
  EXPECT_EQ(report::message_of(failure()), "the command exited with status 4");
}

TEST(Blame, AProbeIsTheCauseOnlyIfItsShellEndsAtOnceWithPythonsStatus) {
  const auto reason = [](int shell_status, store::Time shell_died) {
    Blame blame;
    blame.on_child(1, 0);
    blame.on_exit_report(2, 0, {.at = 1s, .error = "ImportError"});
    blame.on_death(2, exited(1), 2s);
    blame.on_death(1, exited(shell_status), shell_died);
    return protocol::name_of(blame.verdict({}).failure.value_or(store::Failure{}).reason);
  };
  EXPECT_EQ(reason(1, 2900ms), "exception");
  EXPECT_EQ(reason(1, 3s), "exit");
  EXPECT_EQ(reason(3, 2s), "exit");
}

TEST_F(BlameTest, ConditionsSayWhyRanksCannotGoOn) {
  for (const int rank : {0, 1, 2, 3, 4}) blame.on_hello(10 + rank, rank);
  blame.on_death(10, exited(0), 1s);
  raise(12, 2, 1s, "KeyError");
  raise(13, 3, 1s, "Broken pipe");
  EXPECT_EQ(blame.conditions([](pid_t pid) { return pid == 11; }),
            (RankConditions{{0, {Condition::Kind::exited}},
                            {1, {Condition::Kind::suspended}},
                            {2, {Condition::Kind::raised, "KeyError"}}}));
}

TEST_F(BlameTest, InAHangTheOddRanksExceptionIsTheFailure) {
  start_two_ranks();
  const HangDiagnosis diagnosis{.odd_rank = 1, .conclusion = "rank 1 is odd"};
  EXPECT_EQ(report::message_of(hang_failure(diagnosis, {5s}, blame, run, 9s)),
            "the job hung, with no step for 5.0 s: rank 1 is odd");
  raise(11, 1, 1s, "KeyError");
  EXPECT_EQ(report::message_of(hang_failure(diagnosis, {5s}, blame, run, 9s)),
            "rank 1 failed: KeyError");
}

}  // namespace
}  // namespace profrun::analysis
