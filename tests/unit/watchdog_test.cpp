#include "launch/failure/watchdog.hpp"

#include <gtest/gtest.h>

namespace profrun::launch {
namespace {

using namespace std::chrono_literals;
using Alarm = Watchdog::Alarm;

TEST(Watchdog, ItsClockStartsAtTheFirstStepAndItAlarmsOnce) {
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

TEST(Watchdog, ALongCheckpointLeavesAWarningForTheHangThatFollows) {
  Watchdog watchdog(std::nullopt);
  watchdog.on_step(0s, 1ms, true);
  EXPECT_EQ(watchdog.check(11s), Alarm::stall);
  EXPECT_EQ(watchdog.check(59s), Alarm::none);
  watchdog.on_step(60s, 1ms, false);
  EXPECT_EQ(watchdog.check(130s), Alarm::none);
  EXPECT_EQ(watchdog.check(241s), Alarm::stall);
}

TEST(Watchdog, ANewAttemptStartsUpUnwatchedAndMayAlarmAgain) {
  Watchdog watchdog(std::nullopt);
  watchdog.on_step(1s, 1s, true);
  EXPECT_EQ(watchdog.check(30s), Alarm::stall);
  watchdog.start_over();
  watchdog.on_device_step(31s, 1s);
  EXPECT_EQ(watchdog.check(1h), Alarm::none);
  watchdog.on_step(1h, 1s, true);
  EXPECT_EQ(watchdog.check(1h + 21s), Alarm::stall);
}

TEST(Watchdog, AnAlarmIsWithdrawnIfTheGpuHasFinishedAStepInTime) {
  Watchdog watchdog(5s);
  watchdog.on_step(0s, 1ms, true);
  EXPECT_EQ(watchdog.check(6s), Alarm::hang);
  watchdog.on_device_step(4s, 2s);
  EXPECT_FALSE(watchdog.confirm(6s));
  EXPECT_EQ(watchdog.check(9s), Alarm::none);
  EXPECT_EQ(watchdog.check(10s), Alarm::hang);
  // Another rank's report of an older step changes nothing.
  watchdog.on_device_step(3s, 2s);
  EXPECT_TRUE(watchdog.confirm(10s));
  EXPECT_EQ(watchdog.silence(10s), 6s);
}

TEST(Watchdog, TheUsualStepIsTheDevicesWhereThereIsOne) {
  Watchdog watchdog(std::nullopt);
  watchdog.on_step(0s, 1ms, true);
  watchdog.on_device_step(2s, 2s);
  watchdog.on_step(2s, 1ms, false);
  EXPECT_EQ(watchdog.check(41s), Alarm::none);
  EXPECT_EQ(watchdog.check(43s), Alarm::stall);
}

}  // namespace
}  // namespace profrun::launch
