#pragma once

#include <sys/types.h>

#include <chrono>
#include <optional>
#include <set>

#include "launch/process/signal_tally.hpp"
#include "launch/process/system.hpp"

namespace profrun::launch {

/// The processes that profrun started: signals them, and stops all once one has failed.
///
/// A stop that profrun begins has a deadline. One from outside has none of ours unless the user has
/// given a timeout, since its sender has its own.
class Children {
 public:
  using Duration = std::chrono::duration<double>;

  Children(System& system, SharedProcessTable& table, std::optional<Duration> timeout)
      : system_(system), table_(table), timeout_(timeout) {}

  /// A rank that has raised is left a few seconds to print its traceback and give its own status.
  void spare(int rank) { spared_.insert(rank); }

  /// While held, the other children are not yet stopped after a failure.
  void hold(bool is_held) { is_held_ = is_held; }

  /// Gives whether this exit is a failure, for which the other children are now being stopped.
  bool on_exit(pid_t pid, int wait_status);
  /// Passes on a signal from outside that does not ask the job to end.
  void forward(int signal, Reach reach);
  /// Gives a stop signal from outside to those that it would have reached without profrun.
  void ask_to_stop(int signal, Reach reach);
  /// The same, for a signal that has been sent to each child's process group.
  void on_asked_to_stop(int signal, Reach reach = Reach::group);
  /// The job has gone on working after a stop signal.
  void forget_stop_request() { request_.reset(); }
  /// Begins a stop of profrun's own: sets the deadline, and sends SIGTERM.
  void stop(std::optional<Duration> sooner = std::nullopt);
  /// Sends `signal` to each child's process group, as a terminal does, and sets no deadline.
  void signal_groups(int signal) const;
  /// What is left after the grace period, or `sooner`, gets SIGKILL.
  void set_deadline(std::optional<Duration> sooner = std::nullopt);
  /// Gives true once, when the grace period has run out and the job is killed.
  bool tick();
  /// Call once all have exited. After a clean end, what the job left running is the job's business,
  /// as at a shell. After any other, it is stopped.
  void end_leftovers() const;

  [[nodiscard]] bool all_exited() const { return table_->children().empty() && heirs_.empty(); }
  [[nodiscard]] bool has_deadline() const { return deadline_.has_value(); }
  [[nodiscard]] bool is_stopping() const { return deadline_ || request_; }
  /// What is left of the grace period.
  [[nodiscard]] Duration grace_left() const;

 private:
  struct StopRequest {
    int signal;
    Reach reach;
    std::set<pid_t> groups;  ///< Those of the children at that time.
  };

  void terminate_group(pid_t leader);
  void terminate_if_due();
  void adopt_heirs(const StopRequest& request);

  System& system_;
  SharedProcessTable& table_;
  std::optional<Duration> timeout_;
  Duration grace_ = timeout_.value_or(std::chrono::seconds(30));
  /// Orphans that are awaited as children are. A shell dies of a stop signal at once, while the
  /// rank below it may still have a checkpoint to save.
  std::set<pid_t> heirs_;
  std::optional<StopRequest> request_;
  std::set<int> spared_;
  std::optional<Duration> spared_until_;
  std::optional<Duration> deadline_;
  bool is_held_ = false;
  bool is_termination_due_ = false;
  bool killed_ = false;
  bool is_clean_ = true;
};

}  // namespace profrun::launch
