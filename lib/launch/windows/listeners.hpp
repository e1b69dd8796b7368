#pragma once

#include <fcntl.h>
#include <sys/ioctl.h>

#include "protocol/scratch.hpp"
#include "sys/files.hpp"

namespace profrun::launch {

/// Calls the processes that have no step at which they would read an order. Gives whether there are
/// any.
inline bool wake_listeners(const protocol::Scratch& scratch) {
  bool has_listeners = false;
  for (const std::filesystem::path& path : sys::list_directory(scratch.listeners())) {
    // This fails once the process is gone.
    const sys::Fd fifo = sys::try_open_fd(path, O_WRONLY | O_NONBLOCK | O_NOFOLLOW);
    // A call interrupts the process with a signal, so there is no second until it has taken the
    // first.
    int untaken = 0;
    if (fifo && ::ioctl(fifo.get(), FIONREAD, &untaken) == 0 &&
        (untaken > 0 || ::write(fifo.get(), "!", 1) == 1))
      has_listeners = true;
  }
  return has_listeners;
}

}  // namespace profrun::launch
