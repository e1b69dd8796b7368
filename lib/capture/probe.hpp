#pragma once

#include <string>
#include <vector>

namespace profrun::capture {

struct DriverFacts {
  int version = 0;  ///< Of CUDA, such as 13000.
  std::vector<std::string> gpus;
};

/// Asks the driver in a child process, since initializing it would spoil this one for fork.
/// Throws std::runtime_error with the cause.
DriverFacts probe_driver();

}  // namespace profrun::capture
