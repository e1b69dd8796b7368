#include "agent/window_memory.hpp"

#include <gtest/gtest.h>

namespace profrun::agent {
namespace {

constexpr int64_t mebibyte = 1 << 20;

TEST(WindowMemory, ClosesWhileThereIsStillRoomToStopTheProfiler) {
  EXPECT_FALSE(is_at_memory_bound(20 * mebibyte, 400 * mebibyte, true));
  EXPECT_TRUE(is_at_memory_bound(40 * mebibyte, 400 * mebibyte, true));
}

TEST(WindowMemory, OnlyAShortWindowMayGrowLargeOnALargeHost) {
  EXPECT_FALSE(is_at_memory_bound(1000 * mebibyte, 100'000 * mebibyte, true));
  EXPECT_TRUE(is_at_memory_bound(1000 * mebibyte, 100'000 * mebibyte, false));
}

TEST(WindowMemory, AJobAtItsLimitKeepsAWindowThatHoldsNothing) {
  EXPECT_FALSE(is_at_memory_bound(mebibyte, 0, false));
}

}  // namespace
}  // namespace profrun::agent
