#include "stats/capture_stalls.hpp"

#include <algorithm>

namespace profrun::stats {
namespace {

constexpr store::Time min_stall = std::chrono::milliseconds(250);
constexpr size_t max_stalls = 4096;

}  // namespace

void CaptureStalls::add(int rank, const protocol::CaptureStall& stall) {
  const store::Time now = stall.at;
  const auto open = std::ranges::find_if(
      stalls_, [&](const store::WindowStall& each) { return each.rank == rank && !each.ended; });
  if (open != stalls_.end()) {
    open->ended = now;
    // A stall that is still open when the next begins belongs to an earlier attempt.
    if (stall.on || now - open->began < min_stall) stalls_.erase(open);
  }
  if (!stall.on) return;
  if (stalls_.size() == max_stalls) stalls_.erase(stalls_.begin());
  stalls_.push_back({rank, now});
}

void CaptureStalls::add(const CaptureStalls& other) {
  stalls_.insert(stalls_.end(), other.stalls_.begin(), other.stalls_.end());
}

std::optional<store::WindowStall> CaptureStalls::behind(const store::Failure& failure) const {
  if (!failure.gave_up_at) return std::nullopt;
  const store::Time gave_up = *failure.gave_up_at;
  for (const store::WindowStall& stall : stalls_) {
    const store::Time length = stall.ended.value_or(gave_up) - stall.began;
    // An exception takes a moment to reach the top, and the rank's step goes on after the stall.
    const bool covers =
        gave_up - stall.began >= min_stall && gave_up <= stall.began + length + length / 2;
    if (covers && (stall.rank != failure.rank || failure.reason == store::FailureReason::hang))
      return stall;
  }
  return std::nullopt;
}

void CaptureStalls::explain(store::Failure& failure) const {
  failure.window_stall = behind(failure);
  if (!failure.window_stall) return;
  failure.cause = {.kind = store::FailureKind::stuck,
                   .ranks = {failure.window_stall->rank},
                   .explanation = {"profrun held it up, to open or close a window. Capture fewer "
                                   "steps, or raise the timeout."}};
}

}  // namespace profrun::stats
