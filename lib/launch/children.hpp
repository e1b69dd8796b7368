#pragma once

#include <sys/types.h>

#include <chrono>
#include <map>
#include <optional>
#include <set>

#include "run/entries.hpp"

namespace profrun::launch {

/// The processes that profrun started: signals them, and stops all once one has failed.
class Children {
 public:
  using Duration = std::chrono::duration<double>;

  struct Exit {
    int rank;
    int wait_status;
    bool was_asked;  ///< To stop, before it ended.
  };

  explicit Children(Duration grace) : grace_(grace) {}

  void add(pid_t pid, int rank) { running_[pid] = rank; }
  /// A process that says it is a rank. It is signalled only if it is also our descendant.
  void add_agent(pid_t pid) { agents_.insert(pid); }

  void on_exit(pid_t pid, int wait_status);
  /// Passes on a signal that profrun got.
  void forward(int signal);
  /// Sends `signal`, and SIGKILL to whatever is left after the grace period, or `sooner`.
  void stop(int signal, std::optional<Duration> sooner = std::nullopt);
  /// Gives whether it has just had to kill.
  bool tick();

  [[nodiscard]] bool all_exited() const { return running_.empty(); }
  [[nodiscard]] bool is_stopping() const { return deadline_.has_value(); }
  /// What is left of the grace period.
  [[nodiscard]] Duration grace_left() const;
  /// In the order in which they happened.
  [[nodiscard]] const std::vector<Exit>& failures() const { return failures_; }

 private:
  void signal_groups(int signal) const;

  Duration grace_;
  std::map<pid_t, int> running_;
  std::set<pid_t> agents_;
  std::vector<Exit> failures_;
  std::optional<Duration> deadline_;
  bool killed_ = false;
};

}  // namespace profrun::launch
