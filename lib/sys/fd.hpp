#pragma once

#include <sys/types.h>

#include <filesystem>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace profrun::sys {

/// Owns a file descriptor.
class Fd {
 public:
  Fd() = default;
  explicit Fd(int fd) : fd_(fd) {}
  Fd(Fd&& other) noexcept : fd_(other.release()) {}
  Fd& operator=(Fd&& other) noexcept;
  ~Fd();

  [[nodiscard]] int get() const { return fd_; }
  int release() { return std::exchange(fd_, -1); }
  explicit operator bool() const { return fd_ >= 0; }

 private:
  int fd_ = -1;
};

struct Pipe {
  Fd read;
  Fd write;
};

/// Throws std::system_error for errno; its message reads "<what>: <cause>".
[[noreturn]] void throw_errno(const std::string& what);

/// Every descriptor is close-on-exec, so that none leaks into the job.
Fd open_fd(const std::filesystem::path& path, int flags, mode_t mode = 0666);
/// Like open_fd, but gives an empty Fd on failure.
Fd try_open_fd(const std::filesystem::path& path, int flags, mode_t mode = 0666);
Pipe make_pipe();
/// Gives the descriptor a high number. If the program closes all descriptors, its next files then
/// do not reuse our number, and we do not write into them.
Fd move_to_high_fd(Fd fd);

/// For a forked helper, which must hold none of its parent's locks and pipes.
void close_all_but(const std::vector<int>& kept);

/// Returns false, with errno set, if not all was written. Waits on a non-blocking descriptor.
[[nodiscard]] bool write_all(int fd, std::string_view bytes);
std::string read_to_end(int fd);
/// Gives fewer bytes at the end of the file, or on an error.
std::string read_at(int fd, off_t offset, size_t size);
/// Gives 0 on an error.
off_t size_of(int fd);

}  // namespace profrun::sys
