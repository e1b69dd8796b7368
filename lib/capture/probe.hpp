#pragma once

#include <optional>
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

/// The libcupti that a process without its own would get. It is not called, as it may crash.
std::optional<std::string> find_cupti_file(std::optional<int> driver_major);

}  // namespace profrun::capture
