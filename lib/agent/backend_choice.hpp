#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include "capture/backend.hpp"
#include "protocol/settings.hpp"

namespace profrun::agent {

struct StartedBackend {
  protocol::Backend kind = protocol::Backend::host;
  std::unique_ptr<capture::Backend> backend;  ///< Null for `host`.
  std::string reason;
  bool retry = false;  ///< Another may start at a later step.
  bool is_cupti_taken = false;
  bool is_device_blocked = false;
};

/// Starts the backend that the settings ask for, or else falls back: on `torch` if that has CUPTI,
/// and otherwise on `host`.
StartedBackend start_backend(const protocol::Settings& settings, capture::DeviceWait& device,
                             const std::filesystem::path& torch_trace);

}  // namespace profrun::agent
