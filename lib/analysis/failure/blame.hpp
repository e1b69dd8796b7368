#pragma once

#include <sys/types.h>

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <span>

#include "analysis/failure/death.hpp"

namespace profrun::analysis {

/// Why a rank cannot take another step. In a hang, a condition outweighs any stack.
struct Condition {
  enum class Kind {
    none,
    exited,  ///< This one does so only if all other ranks wait: the rank may simply be done.
    suspended,
    raised,
  };
  Kind kind = Kind::none;
  std::string error;  ///< What it has raised.

  [[nodiscard]] bool empty() const { return kind == Kind::none; }
  [[nodiscard]] bool has_exited() const { return kind == Kind::exited; }
  /// As in "has exited".
  [[nodiscard]] std::string text() const {
    return kind == Kind::raised ? "has raised " + error
           : has_exited()       ? "has exited"
                                : "is suspended by a signal or a debugger";
  }
  auto operator<=>(const Condition&) const = default;
  PROFRUN_FIELDS(kind, error)
};
using RankConditions = std::map<int, Condition>;

/// Works out which rank made a job fail. That is not always the first to exit, so it goes by when
/// each failure began.
class Blame {
 public:
  /// A process that profrun started.
  void on_child(pid_t pid, int rank);
  void on_hello(pid_t pid, int rank);
  void on_step(int rank);
  /// `traceback` is the whole of the report's, if that is at hand.
  void on_exit_report(pid_t pid, int rank, const protocol::Exit& report,
                      const std::string& traceback = "");
  /// The process need not be known: it may have crashed before its first step.
  void on_crash(pid_t pid, int rank, const Crash& crash, store::Time when);
  /// The status of a process that is not our child may be unknown.
  void on_death(pid_t pid, std::optional<int> wait_status, store::Time now);
  /// From now on processes die because they were told to: by the user if a signal is given.
  void on_stop(store::Time now, std::optional<int> users_signal);

  [[nodiscard]] RankConditions conditions(const std::function<bool(pid_t)>& is_suspended) const;
  /// The ranks that have stopped waiting for others, by an error or by NCCL's watchdog, and where.
  [[nodiscard]] std::map<int, Stack> ranks_that_gave_up() const;
  /// The ranks that came to their end without an error, and without being told to.
  [[nodiscard]] std::vector<int> finished_ranks() const;
  /// The exception of a rank that has neither exited nor stepped on since it raised.
  [[nodiscard]] std::optional<store::Failure> exception_of(int rank, const stats::Run& run) const;
  /// The job has failed only if one of profrun's own children has.
  [[nodiscard]] store::Ending verdict(const stats::Run& run, const NodeEvidence& node = {}) const;

 private:
  struct Process {
    int rank = 0;
    bool is_child = false;
    bool is_rank = false;
    std::optional<store::Time> reported_clean_exit;
    bool has_local_ranks = false;  ///< Some launcher has given it, or its parent, a rank.
    std::optional<protocol::Exit> exception;
    RaisedException traceback;  ///< Of `exception`.
    std::optional<Crash> crash;
    int steps_since_exception = 0;
    std::optional<store::Time> died;
    std::optional<int> wait_status;

    [[nodiscard]] bool has_failed() const;
    /// When it raised, or else when it died.
    [[nodiscard]] std::optional<store::Time> failed_at() const;
    /// Neither our child nor a rank: any Python process reports its exception, even one that the
    /// job survives. It may yet be a rank that failed before its first step.
    [[nodiscard]] bool is_helper() const { return !is_child && !is_rank; }
    [[nodiscard]] bool raised(std::span<const char* const> signature) const;
    /// Whether it is a launcher whose exception only says that a process below it failed.
    [[nodiscard]] bool lost_a_child() const;
    [[nodiscard]] bool lost_a_peer() const;
    [[nodiscard]] bool timed_out() const;
  };

  [[nodiscard]] bool was_stopped(const Process& process) const;
  /// Whether it is a command, such as a shell or torchrun, that only starts the ranks.
  [[nodiscard]] bool is_wrapper(const Process& process, const stats::Run& run) const;
  [[nodiscard]] bool has_own_cause(const Process& process) const;
  [[nodiscard]] bool job_survived(const Process& helper, const stats::Run& run) const;
  /// The earliest onset gets the blame, so a failure that is likely a consequence counts as later.
  [[nodiscard]] store::Time onset(const Process& process, const stats::Run& run) const;
  [[nodiscard]] store::Failure describe(const Process& culprit, const stats::Run& run,
                                        const NodeEvidence& node) const;
  [[nodiscard]] Death death_of(const Process& process) const;
  /// A lost connection is no fault of the network's if the peer had simply finished.
  void blame_finished_ranks(store::Failure& failure, const NodeEvidence& node,
                            bool is_whole_job) const;

  std::map<pid_t, Process> processes_;
  int children_ = 0;
  std::vector<pid_t> failed_children_;
  std::set<pid_t> raised_;  ///< Processes with an exception that their rank may yet step on from.
  std::optional<store::Time> stopped_;
  std::optional<int> users_signal_;
};

}  // namespace profrun::analysis
