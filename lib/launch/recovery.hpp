#pragma once

#include <sys/types.h>

#include <vector>

#include "launch/supervisor.hpp"

namespace profrun::launch {

/// What the supervisor writes into a pipe, for the guardian.
struct SupervisorLog {
  struct Child {
    pid_t pid;
    int rank;
  };

  static constexpr Child job_over{-1, 0};
  /// Says that the run is saved, and nothing is left to do.
  static constexpr Child finished{0, 0};

  /// Takes in what has been added since the last call.
  void read(const sys::Pipe& pipe);

  std::vector<Child> children;
  bool is_job_over = false;
  bool has_finished = false;
};

/// In the guardian, after the supervisor has died unfinished: stops the job or follows it to its
/// end, and saves the run. Gives profrun's exit status.
int recover(int wait_status, SupervisorContext& context, const SupervisorLog& log);

}  // namespace profrun::launch
