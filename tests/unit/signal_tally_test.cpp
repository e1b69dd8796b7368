#include "launch/process/signal_tally.hpp"

#include <gtest/gtest.h>

#include <csignal>

namespace profrun::launch {
namespace {

using namespace std::chrono_literals;
using Receiver = SignalNotice::Receiver;
using Taken = std::vector<std::pair<int, Reach>>;

Taken take_all(SignalTally& tally, store::Time now) {
  Taken taken;
  for (; const auto next = tally.next(now); tally.pop())
    taken.emplace_back(next->signal, next->reach);
  return taken;
}

TEST(SignalTally, TellsTheReachFromTheReceiversInAnyOrder) {
  using enum Receiver;
  const std::vector<std::pair<std::vector<Receiver>, Reach>> cases = {
      {{guardian}, Reach::process},
      {{supervisor, guardian}, Reach::process},
      {{sentinel, guardian}, Reach::group},
      {{guardian, guardian, sentinel}, Reach::group},
      {{guardian, sentinel, supervisor}, Reach::all},
      {{sentinel, supervisor, guardian}, Reach::all}};
  for (const auto& [receivers, reach] : cases) {
    SignalTally tally;
    for (const Receiver receiver : receivers) tally.add({SIGTERM, receiver}, 0s);
    EXPECT_EQ(take_all(tally, 50ms), Taken());
    EXPECT_TRUE(tally.has_stop_signal());
    EXPECT_EQ(take_all(tally, 100ms), Taken({{SIGTERM, reach}}));
    EXPECT_FALSE(tally.has_stop_signal());
  }
}

TEST(SignalTally, ALateNoticeIsNoSecondSignal) {
  SignalTally tally;
  tally.add({SIGTERM, Receiver::supervisor}, 0s);
  EXPECT_EQ(take_all(tally, 200ms).size(), 1U);
  tally.add({SIGTERM, Receiver::guardian}, 300ms);
  EXPECT_EQ(take_all(tally, 500ms), Taken());
  tally.add({SIGTERM, Receiver::guardian}, 500ms);
  EXPECT_EQ(take_all(tally, 600ms).size(), 1U);
}

TEST(SignalTally, ASignalToTheSentinelAloneIsNotPassedOn) {
  SignalTally tally;
  tally.add({SIGTERM, Receiver::sentinel}, 0s);
  EXPECT_EQ(take_all(tally, 5s), Taken());
  tally.add({SIGTERM, Receiver::guardian}, 5s);
  EXPECT_EQ(take_all(tally, 6s), Taken({{SIGTERM, Reach::process}}));
}

TEST(SignalTally, KeysAndRealTimeSignalsAreEachPassedOn) {
  SignalTally tally;
  for (int press = 0; press < 2; ++press) {
    tally.add({SIGINT, Receiver::sentinel, true}, 0s);
    tally.add({SIGINT, Receiver::guardian, true}, 0s);
    tally.add({SIGRTMIN, Receiver::guardian}, 0s);
  }
  EXPECT_EQ(take_all(tally, 0s), Taken({{SIGINT, Reach::group}}));
  EXPECT_EQ(
      take_all(tally, 1s),
      Taken({{SIGRTMIN, Reach::process}, {SIGINT, Reach::group}, {SIGRTMIN, Reach::process}}));
}

}  // namespace
}  // namespace profrun::launch
