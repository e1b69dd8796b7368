#pragma once

#include <sys/types.h>

#include <functional>
#include <string>
#include <vector>

#include "sys/fd.hpp"

namespace profrun::launch {

/// A process that also holds the ranks' output pipes, and reads them only once the supervisor has
/// died. Without it, a rank's next print would then fail.
class SpareRelay {
 public:
  struct Channel {
    int from;
    int to;                                     ///< Our stdout or stderr.
    std::function<void(std::string_view)> log;  ///< Gets an empty text at the end.
  };

  explicit SpareRelay(std::vector<Channel> channels);
  SpareRelay(const SpareRelay&) = delete;
  SpareRelay& operator=(const SpareRelay&) = delete;
  /// Ends the process, unless an exception is ending the supervisor.
  ~SpareRelay();

  /// Has the process close the channels that lead to our descriptor `to`.
  void close(int to);

 private:
  sys::Fd commands_;
  pid_t process_;
};

}  // namespace profrun::launch
