#pragma once

#include <sys/types.h>

#include <vector>

#include "launch/supervisor.hpp"

namespace profrun::launch {

/// What the supervisor writes into a pipe, for the guardian to read after the supervisor's death.
struct SupervisorLog {
  struct Child {
    pid_t pid;
    int rank;
  };

  static void add(int pipe, Child child);
  /// Says that the run is saved, and nothing is left to do.
  static void add_finished(int pipe) { add(pipe, {0, 0}); }
  static SupervisorLog read(int pipe);

  std::vector<Child> children;
  bool has_finished = false;
};

/// In the guardian, after the supervisor has died unfinished: stops the job or follows it to its
/// end, and saves the run. Gives profrun's exit status.
int recover(int wait_status, SupervisorContext& context, const SupervisorLog& log);

}  // namespace profrun::launch
