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

  static void add(const sys::Pipe& pipe, Child child) { pipe.send(child); }
  static void add_job_over(const sys::Pipe& pipe) { add(pipe, {job_over, 0}); }
  /// Says that the run is saved, and nothing is left to do.
  static void add_finished(const sys::Pipe& pipe) { add(pipe, {finished, 0}); }
  /// Takes in what has been added since the last call.
  void read(const sys::Pipe& pipe);

  std::vector<Child> children;
  bool is_job_over = false;
  bool has_finished = false;

 private:
  static constexpr pid_t finished = 0;
  static constexpr pid_t job_over = -1;
};

/// In the guardian, after the supervisor has died unfinished: stops the job or follows it to its
/// end, and saves the run. Gives profrun's exit status.
int recover(int wait_status, SupervisorContext& context, const SupervisorLog& log);

}  // namespace profrun::launch
