#pragma once

#include <chrono>
#include <optional>

#include "stats/observer.hpp"
#include "stats/run.hpp"

namespace profrun::launch {

/// Decides when --exit-after-window stops the job. Time is an argument.
class EarlyExit : public stats::Observer {
 public:
  using Time = std::chrono::nanoseconds;

  explicit EarlyExit(const stats::Run& run) : run_(run) {}

  /// An exit or an exception also closes a window, and the job's own status must then stand.
  void on_exit(int rank, const protocol::Exit& exit) override;
  [[nodiscard]] bool is_due(Time now);
  /// Whether another node's launcher may have stopped its ranks by now, and so have broken ours.
  [[nodiscard]] bool others_may_have_stopped() const;

 private:
  [[nodiscard]] bool has_saved(const stats::Rank& rank) const;
  /// How long to wait before stopping; none while the window is still to come.
  [[nodiscard]] std::optional<Time> delay() const;

  const stats::Run& run_;
  std::optional<Time> ready_since_;
  bool is_ending_ = false;
};

}  // namespace profrun::launch
