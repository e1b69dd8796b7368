#pragma once

#include <optional>
#include <string>
#include <vector>

#include "launch/control.hpp"
#include "protocol/control_page.hpp"
#include "run/run.hpp"

namespace profrun::launch {

/// Turns requests for windows into orders in absolute steps, the same for all ranks.
class Orders {
 public:
  struct Outcome {
    std::optional<protocol::Order> order;  ///< None if the request was ignored.
    std::string message;
  };

  Orders(const run::Run& run, protocol::ControlPage& page) : run_(run), page_(page) {}

  /// What a request leaves out comes from the run's own options.
  Outcome start(const Request& request);
  Outcome stop(const protocol::RankSet& ranks);
  /// For a rank without an agent, which cannot say itself how far it is.
  void on_pipe_step(int64_t step, bool started_over);

  /// Call on each training step. If the job has resumed beyond a pending window, gives the request
  /// for one like it.
  std::optional<Request> overtaken_by(int64_t step);

  /// The windows that have been ordered and have not begun, a line each.
  [[nodiscard]] std::string pending_text() const;

 private:
  [[nodiscard]] bool is_pending(const protocol::Order& order) const;
  [[nodiscard]] bool is_busy(const protocol::RankSet& ranks) const;

  const run::Run& run_;
  protocol::ControlPage& page_;
  std::vector<protocol::Order> starts_;
  int64_t furthest_ = -1;
  std::map<int, size_t> stopped_windows_;  ///< How many of a rank's windows a stop has covered.
};

}  // namespace profrun::launch
