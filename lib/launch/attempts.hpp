#pragma once

#include <sys/types.h>

#include <chrono>
#include <map>
#include <optional>

namespace profrun::launch {

/// Knows which process is each rank now. An attempt is one life of a rank's process.
class Attempts {
 public:
  /// Where its death cannot be watched, a process's own word that it is ending has to do.
  void begin(int rank, pid_t pid, bool is_watched) { lives_[rank] = {pid, is_watched}; }
  /// Both give the rank whose attempt has ended, if one has.
  std::optional<int> on_death(pid_t pid);
  std::optional<int> on_exit_report(pid_t pid);

  [[nodiscard]] bool any_runs() const { return !lives_.empty(); }

 private:
  struct Life {
    pid_t pid = 0;
    bool is_watched = false;
  };

  std::map<int, Life> lives_;
};

/// Whether the job has workers of torchrun, and all were started less than `time` ago. That shows a
/// restart of ranks that only write to the pipe, and so never say which process they are.
bool were_workers_started_within(std::chrono::duration<double> time);

}  // namespace profrun::launch
