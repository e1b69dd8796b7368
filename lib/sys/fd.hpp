#pragma once

#include <sys/types.h>
#include <unistd.h>

#include <filesystem>
#include <optional>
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

  /// Sends a small plain struct to a fork of this program: whole, or if the pipe is full not at
  /// all.
  template <typename Message>
  void send(const Message& message) const {
    [[maybe_unused]] const ssize_t written = ::write(write.get(), &message, sizeof message);
  }
  template <typename Message>
  [[nodiscard]] std::optional<Message> take() const {
    Message message{};
    return ::read(read.get(), &message, sizeof message) > 0 ? std::optional(message) : std::nullopt;
  }
};

/// Throws std::system_error for errno; its message reads "<what>: <cause>".
[[noreturn]] void throw_errno(const std::string& what);

/// Every descriptor is close-on-exec, so that none leaks into the job.
Fd open_fd(const std::filesystem::path& path, int flags, mode_t mode = 0666);
/// Like open_fd, but gives an empty Fd on failure.
Fd try_open_fd(const std::filesystem::path& path, int flags, mode_t mode = 0666);
Pipe make_pipe(int flags = 0);

/// For a forked helper, which must hold none of its parent's locks and pipes.
void close_all_but(const std::vector<int>& kept);

/// Returns false, with errno set, if not all was written. Waits on a non-blocking descriptor.
[[nodiscard]] bool write_all(int fd, std::string_view bytes);
/// Writes all of the file `from`, from its start. Returns false, with errno set, if that fails.
[[nodiscard]] bool copy_contents(int from, int to);
std::string read_to_end(int fd);
/// Gives fewer bytes at the end of the file, or on an error.
std::string read_at(int fd, off_t offset, size_t size);
/// Gives 0 on an error.
off_t size_of(int fd);

}  // namespace profrun::sys
