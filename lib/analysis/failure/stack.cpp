#include "analysis/failure/stack.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <optional>
#include <sstream>

#include "analysis/wording.hpp"
#include "protocol/rank_set.hpp"

namespace profrun::analysis {
namespace {

constexpr size_t max_callers = 8;
constexpr size_t max_message_bytes = 4096;

/// As in: File "train.py", line 7 in main. A traceback has a comma after the number, and no
/// function for a SyntaxError.
std::optional<Frame> parse_frame(const std::string& line) {
  constexpr std::string_view opening = "  File \"";
  const size_t file_end = line.rfind("\", line ");
  if (!line.starts_with(opening) || file_end == std::string::npos || file_end < opening.size())
    return std::nullopt;
  const size_t digits = file_end + 8;
  const size_t function = line.find(" in ", file_end);
  const auto number =
      protocol::parse_whole(line.substr(digits, line.find_first_of(", ", digits) - digits));
  return Frame{line.substr(opening.size(), file_end - opening.size()),
               function == std::string::npos ? "<module>" : line.substr(function + 4),
               static_cast<int>(number.value_or(0))};
}

/// The frames below the heading that begins at or before `from`.
Stack parse_thread(const std::string& dump, size_t from) {
  if (from == std::string::npos) return {};
  std::istringstream lines(dump.substr(from));
  Stack stack;
  std::string line;
  std::getline(lines, line);
  while (std::getline(lines, line) && line.starts_with("  ")) {
    const auto frame = parse_frame(line);
    if (frame && !is_profruns(*frame)) stack.push_back(*frame);
  }
  return stack;
}

}  // namespace

Stack parse_stack(const std::string& dump, uint64_t thread) {
  // The heading begins "Thread" or "Current thread".
  return parse_thread(dump, dump.find(fmt::format("hread 0x{:016x}", thread)));
}

Stack parse_current_stack(const std::string& dump) {
  Stack stack = parse_thread(dump, dump.find("Current thread 0x"));
  // The newest thread comes first.
  return stack.empty() ? parse_thread(dump, dump.rfind("hread 0x")) : stack;
}

RaisedException parse_traceback(const std::string& text) {
  const size_t last = text.rfind("Traceback (most recent call last):\n");
  std::istringstream lines(last == std::string::npos ? text
                                                     : text.substr(text.find('\n', last) + 1));
  RaisedException raised;
  for (std::string line; std::getline(lines, line);) {
    if (!raised.message.empty() || (!line.starts_with(' ') && line != "...")) {
      if (raised.message.size() < max_message_bytes) raised.message += line + "\n";
    } else if (const auto frame = parse_frame(line); frame && !is_profruns(*frame)) {
      raised.stack.push_back(*frame);
    }
  }
  std::ranges::reverse(raised.stack);
  return raised;
}

const Frame& user_frame(const Stack& stack) {
  const auto own = std::ranges::find_if(stack, is_users);
  return own != stack.end() ? *own : stack.front();
}

store::FailurePlace place_of(const Stack& stack) {
  const Frame& innermost = user_frame(stack);
  store::FailurePlace place{innermost};
  for (const Frame& frame : stack) {
    if (&frame > &innermost && is_users(frame) && place.callers.size() < max_callers)
      place.callers.push_back(frame);
  }
  return place;
}

std::string short_place_text(sampler::Frame frame) {
  if (is_users(frame)) frame.file.erase(0, frame.file.rfind('/') + 1);
  return place_text(frame);
}

bool has_frame(const Stack& stack, std::string_view path, std::string_view function) {
  return std::ranges::any_of(stack, [&](const Frame& frame) {
    return frame.is_in(path) && (function.empty() || frame.short_function() == function);
  });
}

}  // namespace profrun::analysis
