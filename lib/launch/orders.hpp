#pragma once

#include <sys/types.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "launch/control.hpp"
#include "protocol/control_page.hpp"
#include "stats/observer.hpp"
#include "stats/run.hpp"

namespace profrun::launch {

/// Turns requests for windows into orders in absolute steps, the same for all ranks.
class Orders {
 public:
  struct Outcome {
    std::optional<protocol::Order> order;  ///< None if the request was ignored.
    std::string message;
  };

  Orders(const stats::Run& run, protocol::ControlPage& page) : run_(run), page_(page) {}

  /// What a request leaves out comes from the run's own options.
  Outcome start(const Request& request);
  Outcome stop(const protocol::RankSet& ranks);

  /// Call on each training step. A rank without an agent cannot say itself how far it is.
  void on_step(const stats::FoldedStep& step, bool has_agents);
  /// The rank's process has ended, and with it any window that it had open.
  void on_attempt_end(int rank, pid_t pid);

  /// Orders pending windows again if the job's steps have gone back, or have jumped beyond them.
  /// The orders are to be recorded, and the messages that are not empty to be shown.
  std::vector<Outcome> follow_job();

  /// The windows that have been ordered and have not begun, a line each.
  [[nodiscard]] std::string pending_text() const;

 private:
  /// A window whose first step no rank has finished.
  struct Pending {
    protocol::Order order;
    int64_t reached = 0;  ///< The job's next step, when it was last looked at.
    bool is_overtaken = false;
  };

  [[nodiscard]] bool is_busy(const protocol::RankSet& ranks) const;
  /// The window opens `skipped` steps after the next one.
  Outcome publish_start(const protocol::RankSet& ranks, int64_t skipped,
                        std::optional<int64_t> max_steps);
  void forget_open_window(int rank);

  const stats::Run& run_;
  protocol::ControlPage& page_;
  std::vector<Pending> pending_;
  bool has_new_steps_ = false;
  std::map<int, size_t> stopped_windows_;  ///< How many of a rank's windows are known to end.
};

}  // namespace profrun::launch
