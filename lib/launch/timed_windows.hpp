#pragma once

#include <chrono>
#include <optional>
#include <vector>

#include "launch/orders.hpp"
#include "protocol/scratch.hpp"

namespace profrun::launch {

/// The windows that go by the clock, and so need no steps. It gives their orders when they are due,
/// and wakes the processes that have no step at which they would read them.
class TimedWindows {
 public:
  using Time = std::chrono::nanoseconds;

  TimedWindows(const stats::Run& run, Orders& orders, protocol::Scratch scratch, Time launched)
      : run_(run), orders_(orders), scratch_(std::move(scratch)), launched_(launched) {}

  /// These two are for `profrun ctl`.
  Orders::Outcome start(const Request& request, Time now);
  Orders::Outcome stop(std::optional<int64_t> at_step);
  /// The caller journals the orders.
  std::vector<Orders::Outcome> tick(Time now);

 private:
  struct Deadline {
    Time time;
    Time length;
    protocol::RankSet ranks;
    int64_t earlier_windows = 0;  ///< How many had opened outside steps when it was ordered.
    int64_t opened_windows = 0;   ///< How many have since.
  };

  /// Without steps, the length counts from when the last process has opened its window: the first
  /// start of a profiler takes seconds.
  bool is_due(Deadline& deadline, Time now) const;
  [[nodiscard]] int64_t windows_outside_steps() const;

  /// Gives whether there are any.
  bool wake_listeners();

  const stats::Run& run_;
  Orders& orders_;
  protocol::Scratch scratch_;
  Time launched_;
  bool has_ordered_schedule_ = false;
  std::vector<Deadline> deadlines_;
  Time next_wake_{};
  bool has_listeners_ = false;
};

}  // namespace profrun::launch
