#include "launch/console.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>

#include "sys/fd.hpp"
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

}  // namespace

std::string message_line(std::string_view text) {
  return "profrun: " + sys::printable(text) + "\n";
}

void print_message(std::string_view text) {
  [[maybe_unused]] const bool shown = sys::write_all(STDERR_FILENO, message_line(text));
}

struct Console::Shared {
  std::atomic<size_t> backlog = 0;
  std::array<std::atomic<bool>, 2> closed{};
};

Console::Console() : shared_(std::make_shared<Shared>()), same_file_(streams_share_a_file()) {}

void Console::write(Stream stream, std::string text, Writer writer) {
  const auto index = static_cast<size_t>(stream);
  // Progress lines must not fill memory behind a reader that never returns.
  if (writer == launcher && shared_->backlog > 8 * max_backlog) return;
  Writer& unfinished = mid_line_[same_file_ ? 0 : index];
  if (unfinished != launcher && unfinished != writer) text.insert(0, "\n");
  if (text.empty()) return;
  unfinished = text.back() == '\n' ? launcher : writer;

  shared_->backlog += text.size();
  worker_.post([shared = shared_, index, text = std::move(text)] {
    if (!sys::write_all(static_cast<int>(index) + 1, text) && errno == EPIPE)
      shared->closed[index] = true;
    shared->backlog -= text.size();
  });
}

bool Console::is_closed(Stream stream) const {
  return shared_->closed[static_cast<size_t>(stream)];
}

bool Console::is_congested() const { return shared_->backlog > max_backlog; }

}  // namespace profrun::launch
