#pragma once

#include <sys/types.h>

#include <optional>
#include <vector>

#include "launch/supervisor.hpp"

namespace profrun::launch {

/// What the supervisor has told the guardian through a pipe, to be read after its death.
struct Roster {
  struct Child {
    pid_t pid;
    int rank;
  };

  static void add(int pipe, Child child);
  /// Says that the run is saved, and nothing is left to do.
  static void close(int pipe) { add(pipe, {0, 0}); }
  static Roster read(int pipe);

  std::vector<Child> children;
  bool is_closed = false;
};

/// Sees the job to its end in place of a supervisor that has crashed: passes signals on, and keeps
/// the events in the spools. It interprets none of them. Gives none if no child was left.
std::optional<store::Ending> stand_in(const SupervisorContext& mandate, const Roster& roster);

}  // namespace profrun::launch
