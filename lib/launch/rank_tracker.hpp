#pragma once

#include "analysis/failure/blame.hpp"
#include "launch/children.hpp"
#include "launch/failure_inquiry.hpp"
#include "launch/loop.hpp"
#include "launch/monitor/monitor.hpp"
#include "launch/orders.hpp"
#include "launch/sentinel.hpp"

namespace profrun::launch {

/// Knows which process is each rank now, and tells the other parts what becomes of it.
class RankTracker : public stats::Observer {
 public:
  /// `drain` folds the events that are waiting in the pipes.
  RankTracker(Loop& loop, Children& children, const Sentinel& sentinel, analysis::Blame& blame,
              Orders& orders, HangGuard& hang_guard, FailureInquiry& inquiry, Monitor& monitor,
              std::filesystem::path stacks_folder, std::function<void()> drain)
      : loop_(loop),
        children_(children),
        sentinel_(sentinel),
        blame_(blame),
        orders_(orders),
        hang_guard_(hang_guard),
        inquiry_(inquiry),
        monitor_(monitor),
        stacks_folder_(std::move(stacks_folder)),
        drain_(std::move(drain)) {}

  void on_hello(int rank, const protocol::Hello& hello) override;
  void on_step(const stats::FoldedStep& step) override;
  void on_exit(int rank, const protocol::Exit& exit) override;
  /// For each process that the launcher reaps.
  void on_reaped(pid_t pid, int wait_status);

 private:
  /// One life of a rank's process.
  struct Attempt {
    pid_t pid = 0;
    pid_t reported_pid = 0;   ///< As the process knows itself, in its own PID namespace.
    bool is_watched = false;  ///< If not, the process's exit report has to stand for its death.
  };
  struct Watched {
    sys::Fd pidfd;
    Loop::Watch watch{};
  };

  /// Translates a pid that a process reports into the launcher's PID namespace. A process that died
  /// before it was first looked up gets a pid that no process can have.
  pid_t our_pid(int64_t pid_namespace, int64_t reported);
  /// Watches for the death of a process that is not our child, such as a worker of torchrun. Gives
  /// false for one that is not our descendant, and on a kernel before 5.3.
  bool watch(pid_t pid);
  void on_watched_death(pid_t pid);
  /// The status is unknown if its parent reaped the process first, on a kernel before 6.15.
  void on_death(pid_t pid, std::optional<int> wait_status);
  void end_attempt(pid_t pid);
  /// Also those of processes that nobody watched, having crashed before their first step.
  void take_crashes();

  Loop& loop_;
  Children& children_;
  const Sentinel& sentinel_;
  analysis::Blame& blame_;
  Orders& orders_;
  HangGuard& hang_guard_;
  FailureInquiry& inquiry_;
  Monitor& monitor_;
  std::filesystem::path stacks_folder_;
  std::function<void()> drain_;
  std::map<pid_t, Watched> watched_;
  std::set<int> monitored_ranks_;
  std::set<pid_t> crashed_;
  std::map<int, Attempt> attempts_;  ///< By rank.
  /// By namespace and reported pid: ranks in namespaces of their own may all report the same.
  std::map<std::pair<int64_t, pid_t>, pid_t> our_pids_;
  pid_t next_placeholder_ = 1 << 23;
};

}  // namespace profrun::launch
