#pragma once

#include <sys/types.h>

#include <filesystem>
#include <utility>

#include "sys/fd.hpp"

namespace profrun::sys {

/// A descriptor of ours in another program's process. It has a high number, so that the program's
/// own get the numbers that they would have without us.
///
/// The program may close all its descriptors, as a daemon does, and open a file of its own under
/// that number. So each use first checks that the file is still ours.
class GuestFd {
 public:
  GuestFd() = default;
  /// Empty on failure, with errno set. A file that it creates is private.
  GuestFd(std::filesystem::path path, int flags);
  GuestFd(const GuestFd&) = delete;
  GuestFd& operator=(GuestFd&& other) noexcept;
  ~GuestFd();

  /// Opens the file again if the program has closed it. Negative on failure.
  [[nodiscard]] int get();
  explicit operator bool() const { return !path_.empty(); }

 private:
  using Identity = std::pair<dev_t, ino_t>;

  void open();
  void forget_if_closed();

  std::filesystem::path path_;
  int flags_ = 0;
  Fd fd_;
  Identity identity_;
};

}  // namespace profrun::sys
