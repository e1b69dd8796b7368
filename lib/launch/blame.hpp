#pragma once

#include <sys/types.h>

#include <map>
#include <optional>
#include <set>

#include "launch/job.hpp"

namespace profrun::launch {

/// Works out which rank made a job fail. That is not always the first to exit, so it goes by when
/// each failure began.
class Blame {
 public:
  /// A process that profrun started.
  void on_child(pid_t pid, int rank);
  void on_hello(pid_t pid, int rank);
  void on_step(int rank);
  void on_report(pid_t pid, int rank, const protocol::Exit& report);
  /// The status of a process that is not our child may be unknown.
  void on_death(pid_t pid, std::optional<int> wait_status, store::Time now);
  /// From now on processes die because they were told to: by the user if a signal is given.
  void on_stop(store::Time now, std::optional<int> users_signal);

  /// For each rank that cannot take another step, why not.
  [[nodiscard]] std::map<int, std::string> conditions() const;
  /// If the rank has raised one, and has neither exited nor stepped on.
  [[nodiscard]] std::optional<store::Failure> exception_of(int rank, const stats::Run& run) const;
  [[nodiscard]] store::Ending verdict(const stats::Run& run) const;

 private:
  struct Suspect {
    int rank = 0;
    bool is_child = false;
    bool is_rank = false;
    bool said_farewell = false;
    bool has_local_ranks = false;  ///< Some launcher has given it, or its parent, a rank.
    std::optional<protocol::Exit> exception;
    int steps_since_exception = 0;
    std::optional<store::Time> died;
    std::optional<int> wait_status;

    [[nodiscard]] bool has_failed() const;
    /// Neither ours nor a rank: any Python process reports its exception, also one that the job
    /// lives through. It may yet be a rank that failed before its first step.
    [[nodiscard]] bool is_helper() const { return !is_child && !is_rank; }
    [[nodiscard]] bool raised_any_of(std::initializer_list<const char*> signs) const;
    /// Whether it is a launcher whose exception only says that a process below it failed.
    [[nodiscard]] bool lost_a_child() const;
    /// Whether its exception says that a peer went away.
    [[nodiscard]] bool lost_a_peer() const;
  };

  [[nodiscard]] bool was_stopped(const Suspect& suspect) const;
  [[nodiscard]] bool is_wrapper(const Suspect& suspect, const stats::Run& run) const;
  [[nodiscard]] bool has_own_cause(const Suspect& suspect) const;
  [[nodiscard]] bool was_lived_through(const Suspect& helper, const stats::Run& run) const;
  [[nodiscard]] store::Time onset(const Suspect& suspect, const stats::Run& run) const;
  [[nodiscard]] store::Failure describe(const Suspect& culprit, const stats::Run& run) const;

  std::map<pid_t, Suspect> suspects_;
  std::vector<pid_t> failed_children_;
  std::set<pid_t> raised_;  ///< Those that have, and whose rank may yet carry on.
  std::optional<store::Time> stopped_;
  std::optional<int> users_signal_;
};

/// For a command that could not be started, with the status that a shell would give.
store::Ending failure_to_start(const Job& job, int rank, std::error_code error);

}  // namespace profrun::launch
