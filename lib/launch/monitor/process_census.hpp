#pragma once

#include <sys/types.h>

#include <map>
#include <string>
#include <vector>

namespace profrun::launch {

/// Follows which processes are below this one, cheaply enough to ask several times a second: it
/// looks only at the entries of /proc that are new.
class ProcessCensus {
 public:
  /// Gives the parent of each, as it was when the process was first seen.
  const std::map<pid_t, pid_t>& update();
  /// Whether the host has started any process or thread since the last call. That is far cheaper
  /// to ask than what update() does.
  bool may_have_grown();

 private:
  std::string newest_;         ///< The number of the host's newest process or thread.
  std::vector<pid_t> listed_;  ///< Sorted.
  std::map<pid_t, pid_t> parents_;
};

}  // namespace profrun::launch
