#pragma once

#include <sys/types.h>

#include <functional>
#include <map>

#include "protocol/event.hpp"
#include "sys/locked.hpp"

namespace profrun::launch {

/// What each of the job's processes is. The event loop enters what the processes say and how they
/// end, and the monitor enters which ones exist.
class ProcessTable {
 public:
  enum class Role {
    undecided,  ///< Which process is a rank shows only at its first step.
    rank,
    worker,   ///< It is below a rank.
    wrapper,  ///< A rank is or was below it, as below torchrun or a shell.
  };

  struct Process {
    pid_t parent = 0;  ///< Zero until the monitor has listed the process, and once it is gone.
    Role role = Role::undecided;
    int rank = 0;                   ///< Its own, or that of the rank above a worker.
    std::optional<int> started_as;  ///< The rank of a child of profrun's, until that is reaped.
    /// From its agent. This has its training thread, and how often the rank has been restarted.
    std::optional<protocol::Hello> hello;
    bool is_in_attempt = false;  ///< From its hello until its end, or until it is replaced.
  };

  void add_child(pid_t pid, int rank);
  /// Gives whether it was a child.
  bool remove_child(pid_t pid);
  /// Takes the rank from any process that had it before.
  void set_rank(pid_t pid, int rank, const std::optional<protocol::Hello>& hello = {});
  /// Gives the process if it was in an attempt.
  std::optional<Process> end_attempt(pid_t pid);
  /// The parent of each process that exists now.
  void set_parents(const std::map<pid_t, pid_t>& parents);
  /// Gives ranks to those of `pythons` that are likely to become ranks: the topmost with a rank in
  /// its environment, or else the topmost below a child of profrun's.
  void guess_ranks(const std::vector<pid_t>& pythons,
                   const std::function<std::optional<int>(pid_t)>& rank_in_environment);

  [[nodiscard]] const std::map<pid_t, Process>& rows() const { return rows_; }
  /// Null unless the monitor has the process listed.
  [[nodiscard]] const Process* find(pid_t pid) const;
  /// The rank of each child that has not been reaped.
  [[nodiscard]] std::map<pid_t, int> children() const;
  [[nodiscard]] bool has_child(pid_t pid) const {
    return rows_.contains(pid) && rows_.at(pid).started_as;
  }
  [[nodiscard]] bool has_attempts() const;
  /// The listed processes, parents before their children.
  [[nodiscard]] std::vector<pid_t> listed() const;
  /// Its parent, that one's parent and so on, as far as they are listed.
  [[nodiscard]] std::vector<pid_t> ancestors_of(pid_t pid) const;
  [[nodiscard]] bool is_within(pid_t pid, pid_t top) const;
  /// Rises whenever a process is listed or a rank is set.
  [[nodiscard]] int64_t version() const { return version_; }

 private:
  void assign_roles();

  std::map<pid_t, Process> rows_;
  int64_t version_ = 0;
};

using SharedProcessTable = sys::Locked<ProcessTable>;

}  // namespace profrun::launch
