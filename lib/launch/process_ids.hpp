#pragma once

#include <sys/types.h>

#include <cstdint>
#include <map>

namespace profrun::launch {

/// Turns the ids that the job's processes give for themselves into ours. Ranks in PID namespaces of
/// their own may all give the same.
class ProcessIds {
 public:
  /// One that has died before we first looked gets an id that no process can have.
  pid_t ours(int64_t pid_namespace, int64_t theirs);
  [[nodiscard]] pid_t theirs(pid_t ours) const;

 private:
  std::map<std::pair<int64_t, pid_t>, pid_t> known_;
  pid_t next_unreal_ = 1 << 23;
};

}  // namespace profrun::launch
