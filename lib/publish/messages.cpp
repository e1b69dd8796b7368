#include "publish/messages.hpp"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "sys/fd.hpp"
#include "sys/process.hpp"
#include "sys/text.hpp"

namespace profrun::publish {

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

std::string message_line(std::string_view text) {
  return "profrun: " + sys::printable(text) + "\n";
}

void leave_termination_message(const std::vector<std::string>& lines) {
  // Kubernetes keeps the last 4,096 bytes, or fewer in a pod of many containers.
  constexpr size_t most_bytes = 2048;
  const sys::Fd file = sys::try_open_fd("/dev/termination-log", O_WRONLY | O_APPEND | O_NONBLOCK);
  std::string text;
  for (const std::string& line : lines) {
    const std::string next = message_line(sys::shortened(sys::printable(line), 400));
    if (text.size() + next.size() <= most_bytes) text += next;
  }
  [[maybe_unused]] const bool is_left = file && sys::write_all(file.get(), text);
}

bool takes_escapes() {
  return ::isatty(STDERR_FILENO) != 0 && !sys::environment("NO_COLOR") &&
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

}  // namespace profrun::publish
