#pragma once

#include "analysis/failure/blame.hpp"
#include "launch/loop.hpp"
#include "launch/process/system.hpp"
#include "stats/observer.hpp"

namespace profrun::launch {

/// Enters the ranks' processes into the table, and follows each to its end.
class RankTracker : public stats::Observer {
 public:
  /// What the other parts are told.
  struct Handlers {
    std::function<void()> drain;  ///< Folds the events that are waiting in the pipes.
    std::function<void(pid_t)> on_rank;
    std::function<void(int rank)> on_child_raised;
    std::function<void(const ProcessTable::Process&)> on_attempt_end;
    std::function<void()> on_watchdog_abort;
  };

  RankTracker(const System& system, SharedProcessTable& table, Loop& loop, analysis::Blame& blame,
              std::filesystem::path stacks_folder, Handlers handlers)
      : system_(system),
        table_(table),
        loop_(loop),
        blame_(blame),
        stacks_folder_(std::move(stacks_folder)),
        handlers_(std::move(handlers)) {}

  void on_hello(int rank, const protocol::Hello& hello) override;
  void on_step(const stats::FoldedStep& step) override { blame_.on_step(step.rank); }
  void on_exit(int rank, const protocol::Exit& exit) override;
  /// For each process that the launcher reaps.
  void on_reaped(pid_t pid, int wait_status);
  /// Looks for the deaths that no pidfd shows.
  void tick();

 private:
  struct Watched {
    sys::Fd pidfd;  ///< Empty before Linux 5.3, and where a sandbox forbids the call.
    Loop::Watch watch{};
  };

  /// Translates a pid that a process reports into the launcher's PID namespace. A process that died
  /// before it was first looked up gets a pid that no process can have.
  pid_t our_pid(int64_t pid_namespace, int64_t reported);
  /// Watches for the death of a process that is not our child, such as a worker of torchrun. Gives
  /// false for one that is not our descendant.
  bool watch(pid_t pid);
  void look_for_deaths(bool also_with_pidfd);
  void on_watched_death(pid_t pid);
  /// The status is unknown if its parent reaped the process first, on a kernel before 6.15.
  void on_death(pid_t pid, std::optional<int> wait_status);
  void end_attempt(pid_t pid);
  /// Also those of processes that nobody watched, having crashed before their first step.
  void take_crashes();

  const System& system_;
  SharedProcessTable& table_;
  Loop& loop_;
  analysis::Blame& blame_;
  std::filesystem::path stacks_folder_;
  Handlers handlers_;
  std::map<pid_t, Watched> watched_;
  std::chrono::nanoseconds look_due_{};
  std::set<pid_t> crashed_;
  /// By namespace and reported pid: ranks in namespaces of their own may all report the same.
  std::map<std::pair<int64_t, pid_t>, pid_t> our_pids_;
  pid_t next_placeholder_ = 1 << 23;
};

}  // namespace profrun::launch
