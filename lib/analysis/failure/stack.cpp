#include "analysis/failure/stack.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <optional>
#include <sstream>

#include "protocol/rank_set.hpp"

namespace profrun::analysis {
namespace {

/// As in: File "train.py", line 7 in main
std::optional<StackFrame> parse_frame(const std::string& line) {
  constexpr std::string_view opening = "  File \"";
  const size_t file_end = line.rfind("\", line ");
  const size_t function = line.find(" in ", file_end);
  if (!line.starts_with(opening) || function == std::string::npos) return std::nullopt;
  const auto number = protocol::parse_whole(line.substr(file_end + 8, function - file_end - 8));
  return StackFrame{line.substr(opening.size(), file_end - opening.size()),
                    static_cast<int>(number.value_or(0)), line.substr(function + 4)};
}

}  // namespace

Stack parse_stack(const std::string& dump, uint64_t thread) {
  std::istringstream lines(dump);
  Stack stack;
  // The heading begins "Thread" or "Current thread".
  const std::string heading = fmt::format("hread 0x{:016x}", thread);
  bool found = false;
  for (std::string line; std::getline(lines, line);) {
    if (found && !line.starts_with("  ")) break;
    found = found || line.find(heading) != std::string::npos;
    const auto frame = found ? parse_frame(line) : std::nullopt;
    if (frame && !frame->is_in("/profrun/_")) stack.push_back(*frame);
  }
  return stack;
}

const StackFrame& user_frame(const Stack& stack) {
  const auto own = std::ranges::find_if(stack, [](const StackFrame& frame) {
    return !frame.is_in("/lib/python") && !frame.is_in("-packages/") &&
           !frame.file.starts_with("<frozen");
  });
  return own != stack.end() ? *own : stack.front();
}

}  // namespace profrun::analysis
