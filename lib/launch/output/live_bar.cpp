#include "launch/output/live_bar.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <cerrno>

#include "protocol/rank_set.hpp"
#include "sys/process.hpp"
#include "sys/text.hpp"

namespace profrun::launch {
namespace {

/// Never too few: any character of three bytes or more counts as a wide one.
size_t rows_of(std::string_view line, size_t columns) {
  const auto wide = std::ranges::count_if(line, [](unsigned char byte) { return byte >= 0xE0; });
  const size_t cells = sys::width(line) + static_cast<size_t>(wide);
  return std::max<size_t>((cells + columns - 1) / columns, 1);
}

}  // namespace

bool LiveBar::may_be_on(int stream, const std::filesystem::path& file) {
  return ::isatty(stream) != 0 && ::access(file.c_str(), F_OK) == 0 &&
         sys::environment("TERM").value_or("dumb") != "dumb";
}

LiveBar::LiveBar(const std::filesystem::path& file)
    : file_(sys::try_open_fd(file, O_RDONLY)),
      is_at_rest_(::flock(file_.get(), LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK) {}

// A fork of the launcher may hold the descriptor too.
LiveBar::~LiveBar() { ::flock(file_.get(), LOCK_UN); }

std::optional<std::string> LiveBar::insertion_of(std::string_view lines, int stream) const {
  winsize screen{};
  const auto rows_above = protocol::parse_whole(sys::read_at(file_.get(), 0, 16));
  if (!rows_above || !lines.ends_with('\n') || ::ioctl(stream, TIOCGWINSZ, &screen) != 0 ||
      screen.ws_col == 0)
    return std::nullopt;
  std::string text;
  for (size_t end = 0; (end = lines.find('\n')) != std::string_view::npos;
       lines.remove_prefix(end + 1)) {
    const std::string_view line = lines.substr(0, end);
    const size_t rows = rows_of(line, screen.ws_col);
    if (rows + static_cast<size_t>(*rows_above) >= screen.ws_row) return std::nullopt;
    // Scroll until there is room below, and save the cursor where the bar will have it.
    for (size_t row = 0; row < rows; ++row) text += "\033D";
    text += fmt::format("\0337\033[{}A\r\033[{}L{}\n\0338", rows + static_cast<size_t>(*rows_above),
                        rows, line);
  }
  return text;
}

}  // namespace profrun::launch
