#pragma once

#include <deque>
#include <map>
#include <optional>

#include "protocol/event.hpp"

namespace profrun::stats {

/// A rank's steps have stayed slow, and --capture-slow asks for a window.
struct SlowSpell {
  int rank = 0;
  int64_t first = 0;
  int64_t last = 0;
  protocol::Seconds time{};  ///< The fastest of the steps from `first` through `last`.
  protocol::Seconds median{};
  int64_t window_steps = 0;
  PROFRUN_FIELDS(rank, first, last, time, median, window_steps)
};

/// The rule behind --capture-slow, for the ranks of one launcher.
class SlowTrigger {
 public:
  static constexpr int64_t cool_down_steps = 50;
  static constexpr int max_windows = 3;

  SlowTrigger(double factor, std::optional<int64_t> window_steps);

  /// Takes the steps of the steady state only. `position` is as in FoldedStep.
  std::optional<SlowSpell> add(int rank, int64_t step, int64_t position, protocol::Seconds time);
  /// Forgets the rank's recent steps, as when it has restarted.
  void forget(int rank) { histories_.erase(rank); }

 private:
  struct History {
    std::deque<protocol::Seconds> recent;
    SlowSpell spell;
    int slow_steps = 0;
  };

  double factor_;
  int64_t window_steps_;
  std::map<int, History> histories_;
  std::optional<int64_t> last_window_;  ///< The position of the latest window's first step.
  int windows_ = 0;
};

}  // namespace profrun::stats
