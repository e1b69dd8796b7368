#pragma once

#include <sys/types.h>

#include <cstdint>
#include <map>

namespace profrun::launch {

/// Translates between the pids that the job's processes report and those in the launcher's PID
/// namespace. Ranks in namespaces of their own may all report the same pid.
class PidMap {
 public:
  /// A process that died before it was first looked up gets a pid that no process can have.
  pid_t ours(int64_t pid_namespace, int64_t theirs);
  [[nodiscard]] pid_t theirs(pid_t ours) const;

 private:
  std::map<std::pair<int64_t, pid_t>, pid_t> known_;
  pid_t next_placeholder_ = 1 << 23;
};

}  // namespace profrun::launch
