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
  struct Changes {
    std::vector<pid_t> begun;  ///< Parents before their children.
    /// Each with its parent, and children before their parents.
    std::vector<std::pair<pid_t, pid_t>> ended;
  };

  Changes update();
  /// Whether the host has started any process or thread since the last call. That is far cheaper
  /// to ask than what update() does.
  bool may_have_grown();

  /// The parent of each member, when it was first seen.
  [[nodiscard]] const std::map<pid_t, pid_t>& parents() const { return parents_; }
  /// The member's parent, that one's parent and so on, as far as they are members.
  [[nodiscard]] std::vector<pid_t> ancestors_of(pid_t member) const;

 private:
  std::string newest_;         ///< The number of the host's newest process or thread.
  std::vector<pid_t> listed_;  ///< Sorted.
  std::map<pid_t, pid_t> parents_;
};

}  // namespace profrun::launch
