#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace profrun::analysis {

struct StackFrame {
  std::string file;
  int line = 0;
  std::string function;
  auto operator<=>(const StackFrame&) const = default;

  [[nodiscard]] bool is_in(std::string_view path) const {
    return file.find(path) != std::string::npos;
  }
};

/// The innermost frame comes first.
using Stack = std::vector<StackFrame>;

/// One thread's frames from a dump of Python's faulthandler, without profrun's own.
Stack parse_stack(const std::string& dump, uint64_t thread);

/// The innermost frame of the user's own code, or else the innermost. The stack must not be empty.
const StackFrame& user_frame(const Stack& stack);

}  // namespace profrun::analysis
