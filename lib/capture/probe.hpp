#pragma once

#include <optional>
#include <string>
#include <vector>

/// What is installed on this machine, as the launcher asks for `doctor` and `-n gpu`.
namespace profrun::capture {

struct DriverInfo {
  int version = 0;  ///< The CUDA version, such as 13000.
  std::vector<std::string> gpus;
};

/// Asks the driver in a child process, since a process that has initialized CUDA cannot safely
/// fork. Throws std::runtime_error with the cause.
DriverInfo query_driver();

/// The libcupti that a process without its own would load. None of its functions is called: without
/// a CUDA context they may crash.
std::optional<std::string> find_cupti_file(std::optional<int> driver_major);

}  // namespace profrun::capture
