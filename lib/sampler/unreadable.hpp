#pragma once

#include <stdexcept>

namespace profrun::sampler {

/// A Python whose stacks can never be read. what() is a lower-case clause that names the cause.
struct Unreadable : std::runtime_error {
  using std::runtime_error::runtime_error;
};

}  // namespace profrun::sampler
