#include "capture/backend.hpp"
#include "sys/process.hpp"

namespace profrun::capture {

std::optional<std::string> nsight_tool() {
  if (sys::environment("NSYS_PROFILING_SESSION_ID")) return "nsys";
  if (sys::environment("NV_NSIGHT_INJECTION_TRANSPORT_TYPE")) return "ncu";
  return std::nullopt;
}

}  // namespace profrun::capture
