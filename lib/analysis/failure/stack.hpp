#pragma once

#include <string>
#include <vector>

#include "analysis/places/frame_traits.hpp"
#include "store/failure.hpp"

namespace profrun::analysis {

using sampler::Frame;

/// The innermost frame comes first.
using Stack = std::vector<Frame>;

/// One thread's frames from a dump of Python's faulthandler, without profrun's own.
Stack parse_stack(const std::string& dump, uint64_t thread);

/// From such a dump, the thread that made it if that runs Python, and otherwise the main thread.
Stack parse_current_stack(const std::string& dump);

/// The last exception of a traceback as Python prints it. Where that repeats the traceback of a
/// loader's worker or of a spawned rank, the stack is theirs.
struct RaisedException {
  Stack stack;
  std::string message;  ///< From the exception's name on, with all its lines.
};
RaisedException parse_traceback(const std::string& text);

/// The innermost frame of the user's own code, or else the innermost. The stack must not be empty.
const Frame& user_frame(const Stack& stack);
/// The stack must not be empty.
store::FailurePlace place_of(const Stack& stack);

/// As place_text(), but a file of the user's has its name alone.
std::string short_place_text(sampler::Frame frame);

/// Whether any frame is of `function`, or of any if that is empty, in a file whose path has `path`.
bool has_frame(const Stack& stack, std::string_view path, std::string_view function = {});

}  // namespace profrun::analysis
