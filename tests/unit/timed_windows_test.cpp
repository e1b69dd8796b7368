#include "launch/timed_windows.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <memory>

#include "support.hpp"
#include "sys/fd.hpp"

namespace profrun::launch {
namespace {

using namespace std::chrono_literals;
using Lines = std::vector<std::string>;
using Time = TimedWindows::Time;

class TimedWindowsTest : public testing::Test {
 protected:
  static constexpr Time launched = 1000s;

  TimedWindowsTest() { run.header.settings.ranks = protocol::RankSet::parse("0"); }

  void train_until(int64_t step) {
    run.ranks[0].stages[protocol::Stage::fit];
    page->move_to(step, {0, 10});
  }

  /// Gives the end from which a process that has no steps would read.
  [[nodiscard]] sys::Fd add_listener() const {
    std::filesystem::create_directory(scratch.listeners());
    const std::filesystem::path path = scratch.listeners() / "10";
    EXPECT_EQ(::mkfifo(path.c_str(), 0600), 0);
    return sys::open_fd(path, O_RDONLY | O_NONBLOCK);
  }

  void open_window_outside_steps() {
    run.ranks[0].windows.emplace_back().update.duration = protocol::Seconds{};
  }

  std::string start_for(double seconds, Time since_launch) {
    return windows.start({.duration = seconds}, launched + since_launch).message;
  }

  Lines tick(Time since_launch) {
    Lines messages;
    for (const Orders::Outcome& outcome : windows.tick(launched + since_launch))
      messages.push_back(outcome.message);
    return messages;
  }

  test::TemporaryDirectory directory;
  protocol::Scratch scratch{directory.path};
  stats::Run run;
  std::unique_ptr<protocol::ControlPage> page = std::make_unique<protocol::ControlPage>();
  Orders orders{run, *page, [](const std::string&) {}, [](const stats::SlowSpell&) { return ""; }};
  TimedWindows windows{run, orders, scratch, launched};
};

TEST_F(TimedWindowsTest, AScheduleCountsFromTheLaunchAndIsOrderedOnce) {
  run.header.settings.start_time = 30;
  run.header.settings.end_time = 45;
  train_until(7);
  EXPECT_EQ(tick(29s), Lines{});
  EXPECT_EQ(tick(30s), Lines{"capturing from step 8 until stopped on rank 0"});
  train_until(20);
  EXPECT_EQ(tick(44s), Lines{});
  EXPECT_EQ(tick(45s), Lines{"capture ends before step 21"});
  EXPECT_EQ(tick(46s), Lines{});
}

TEST_F(TimedWindowsTest, AScheduleWaitsForAWindowOnDemandButNotBeyondItsOwnEnd) {
  run.header.settings.start_time = 30;
  run.header.settings.end_time = 45;
  train_until(7);
  windows.start({}, launched);
  EXPECT_EQ(tick(30s), Lines{});
  windows.stop(std::nullopt);
  EXPECT_EQ(tick(45s), Lines{});
}

TEST_F(TimedWindowsTest, ADurationShorterThanAStepStillGetsOne) {
  train_until(7);
  EXPECT_EQ(start_for(2, 10s), "capturing rank 0 for 2.00 s");
  EXPECT_EQ(tick(12s), Lines{"capture ends before step 9"});
}

TEST_F(TimedWindowsTest, WithoutStepsADurationCountsFromTheOpening) {
  const sys::Fd listener = add_listener();
  EXPECT_EQ(start_for(2, 10s), "capturing rank 0 for 2.00 s");
  std::array<char, 8> bytes{};
  EXPECT_EQ(::read(listener.get(), bytes.data(), bytes.size()), 1);
  EXPECT_EQ(tick(13s), Lines{});
  open_window_outside_steps();
  EXPECT_EQ(tick(15s), Lines{});
  EXPECT_EQ(tick(16s), Lines{});
  EXPECT_EQ(tick(17s), Lines{"capture ends now"});
}

TEST_F(TimedWindowsTest, AnOrderThatNoListenerCarriesOutIsGivenUpAfterHalfAMinute) {
  const sys::Fd listener = add_listener();
  start_for(2, 10s);
  EXPECT_EQ(tick(41s), Lines{});
  EXPECT_EQ(tick(42s), Lines{"the pending window was cancelled"});
}

TEST_F(TimedWindowsTest, AListenerWhoseProcessIsGoneCountsAsNone) {
  (void)add_listener();
  EXPECT_EQ(start_for(2, 10s),
            "waiting to capture rank 0 for 2.00 s: no process has had a step, or imported PyTorch "
            "or JAX");
  EXPECT_EQ(tick(12s), Lines{"the pending window was cancelled"});
}

TEST_F(TimedWindowsTest, AStoppedWindowsDeadlineDoesNotCloseTheNextOne) {
  train_until(7);
  start_for(5, 10s);
  windows.stop(std::nullopt);
  start_for(60, 11s);
  EXPECT_EQ(tick(15s), Lines{});
  EXPECT_EQ(tick(71s), Lines{"capture ends before step 9"});
}

}  // namespace
}  // namespace profrun::launch
