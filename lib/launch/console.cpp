#include "launch/console.hpp"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>

#include "sys/fd.hpp"
#include "sys/process.hpp"
#include "sys/text.hpp"

namespace profrun::launch {
namespace {

constexpr size_t max_backlog = size_t{16} << 20U;

bool streams_share_a_file() {
  struct stat out{};
  struct stat err{};
  return ::fstat(STDOUT_FILENO, &out) == 0 && ::fstat(STDERR_FILENO, &err) == 0 &&
         out.st_dev == err.st_dev && out.st_ino == err.st_ino;
}

/// A lone command writes to our streams directly, and its progress bar may be in mid-line. Gives
/// text that starts a new line only in that case. On a pipe that cannot be known.
std::string fresh_line(int fd) {
  // These spaces wrap unless they start in the first column.
  if (winsize size{}; ::ioctl(fd, TIOCGWINSZ, &size) == 0 && size.ws_col > 0) {
    return std::string(size.ws_col, ' ') + "\r";
  }
  struct stat file{};
  if (::fstat(fd, &file) != 0 || !S_ISREG(file.st_mode) || file.st_size == 0) return "";
  const sys::Fd reader = sys::try_open_fd("/proc/self/fd/" + std::to_string(fd), O_RDONLY);
  const std::string last = sys::read_at(reader.get(), file.st_size - 1, 1);
  return last.empty() || last == "\n" ? "" : "\n";
}

}  // namespace

std::string message_line(std::string_view text) {
  return "profrun: " + sys::printable(text) + "\n";
}

bool takes_escapes() {
  return ::isatty(STDERR_FILENO) != 0 && sys::environment("NO_COLOR").value_or("").empty() &&
         sys::environment("TERM").value_or("dumb") != "dumb";
}

void print_message(std::string_view text, Tone tone) {
  std::string line = message_line(text);
  if (tone != Tone::plain && takes_escapes()) {
    line.insert(line.size() - 1, "\033[0m")
        .insert(line.find(' ') + 1, tone == Tone::failure ? "\033[1;31m" : "\033[1;33m");
  }
  [[maybe_unused]] const bool shown =
      sys::write_all(STDERR_FILENO, fresh_line(STDERR_FILENO) + line);
}

struct Console::Shared {
  std::atomic<size_t> backlog = 0;
  std::array<std::atomic<bool>, 2> closed{};
};

Console::Console(bool job_shares_streams)
    : shared_(std::make_shared<Shared>()),
      job_shares_streams_(job_shares_streams),
      same_file_(streams_share_a_file()) {}

void Console::write(Stream stream, std::string text, Writer writer) {
  const auto index = static_cast<size_t>(stream);
  // Progress lines must not fill memory behind a reader that never returns.
  if (writer == launcher && shared_->backlog > 8 * max_backlog) return;
  Writer& unfinished = mid_line_[same_file_ ? 0 : index];
  if (unfinished != launcher && unfinished != writer) text.insert(0, "\n");
  if (text.empty()) return;
  unfinished = text.back() == '\n' ? launcher : writer;

  shared_->backlog += text.size();
  const bool needs_fresh_line = writer == launcher && job_shares_streams_;
  worker_.post([shared = shared_, index, needs_fresh_line, text = std::move(text)] {
    const int fd = static_cast<int>(index) + 1;
    if (!sys::write_all(fd, needs_fresh_line ? fresh_line(fd) + text : text) && errno == EPIPE) {
      shared->closed[index] = true;
    }
    shared->backlog -= text.size();
  });
}

bool Console::is_closed(Stream stream) const {
  return shared_->closed[static_cast<size_t>(stream)];
}

bool Console::is_congested() const { return shared_->backlog > max_backlog; }

}  // namespace profrun::launch
