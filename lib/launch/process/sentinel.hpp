#pragma once

#include <fcntl.h>
#include <sys/types.h>

#include <string>
#include <vector>

#include "launch/process/signal_tally.hpp"
#include "launch/process/signals.hpp"
#include "sys/fd.hpp"

namespace profrun::launch {

/// How long the job gets to end once the launcher, or one half of it, has been killed.
inline constexpr std::chrono::seconds grace_when_killed{2};

/// A process that stands where the command would be without profrun: in the guardian's process
/// group, with the command's words on its command line, and without profrun's name.
///
/// So it gets the signals that the command would get as one of many, and reports them. And it
/// outlives a `pkill -9 profrun`, and then stops the job.
class Sentinel {
 public:
  /// Call in the supervisor, before that leaves the guardian's group. `notices` gets a SignalNotice
  /// for each signal.
  void start(const Signals& signals, const sys::Pipe& notices,
             const std::vector<std::string>& command);
  /// Names a process of the job. Those below it, and those in its process group, are found too.
  void guard(pid_t pid) const;
  /// Ends the sentinel, and leaves the job as it is. Either half of the launcher may call it.
  void dismiss();

 private:
  /// Both halves of the launcher hold its writing end, so it closes once both are dead.
  sys::Pipe pipe_ = sys::make_pipe(O_NONBLOCK);
  pid_t process_ = 0;
};

}  // namespace profrun::launch
