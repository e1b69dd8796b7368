#pragma once

#include "analysis/failure/blame.hpp"
#include "launch/children.hpp"
#include "launch/exit_watcher.hpp"
#include "stats/observer.hpp"

namespace profrun::launch {

/// The end of one life of a rank's process.
struct AttemptEnd {
  int rank;
  pid_t pid;        ///< As the process knew itself, in its own PID namespace.
  bool others_run;  ///< Whether any other rank's process is still there.
};

/// Knows which process is each rank now, and tells `blame` what becomes of the job's processes.
class RankTracker : public stats::Observer {
 public:
  /// `drain` folds the events that are waiting in the pipes.
  RankTracker(Loop& loop, Children& children, analysis::Blame& blame, std::function<void()> drain,
              std::function<void(const AttemptEnd&)> on_attempt_end);

  void on_hello(int rank, const protocol::Hello& hello) override;
  void on_step(const stats::FoldedStep& step) override { blame_.on_step(step.rank); }
  void on_exit(int rank, const protocol::Exit& exit) override;
  /// For each process that the launcher reaps.
  void on_reaped(pid_t pid, int wait_status);

 private:
  struct Attempt {
    pid_t pid = 0;
    bool is_watched = false;  ///< If not, the process's exit report has to stand for its death.
  };

  /// Translates a pid that a process reports into the launcher's PID namespace. A process that died
  /// before it was first looked up gets a pid that no process can have.
  pid_t our_pid(int64_t pid_namespace, int64_t reported);
  [[nodiscard]] pid_t reported_pid(pid_t ours) const;
  void on_death(pid_t pid, std::optional<int> wait_status);
  void end_attempt(pid_t pid);

  Children& children_;
  analysis::Blame& blame_;
  std::function<void()> drain_;
  std::function<void(const AttemptEnd&)> on_attempt_end_;
  ExitWatcher watcher_;
  std::map<int, Attempt> attempts_;  ///< By rank.
  /// By namespace and reported pid: ranks in namespaces of their own may all report the same.
  std::map<std::pair<int64_t, pid_t>, pid_t> our_pids_;
  pid_t next_placeholder_ = 1 << 23;
};

}  // namespace profrun::launch
