#include "protocol/settings.hpp"

#include <algorithm>

namespace profrun::protocol {
namespace {

struct Flag {
  const char* option;
  bool Settings::* value;
  bool with_torch;  ///< Whether the torch backend supports the option.
  bool with_cuda;
};

constexpr std::array<Flag, 5> flags = {{
    {"record-shapes", &Settings::record_shapes, true, true},
    {"nvtx-ranges", &Settings::nvtx_ranges, false, true},
    {"with-stack", &Settings::with_stack, true, false},
    {"with-flops", &Settings::with_flops, true, false},
    {"profile-memory", &Settings::profile_memory, true, false},
}};

}  // namespace

std::string Settings::key_of(std::string_view name) {
  std::string key(name);
  std::ranges::replace(key, '_', '-');
  return key;
}

std::vector<std::string> unsupported_options(const Settings& settings, Backend backend) {
  std::vector<std::string> warnings;
  for (const Flag& flag : flags) {
    const bool is_supported = (backend == Backend::torch && flag.with_torch) ||
                              (backend == Backend::cuda && flag.with_cuda);
    if (!(settings.*flag.value) || is_supported) continue;
    warnings.push_back("--" + std::string(flag.option) + " has no effect with the " +
                       std::string(name_of(backend)) + " backend; it needs --backend " +
                       (flag.with_torch ? "torch" : "cuda"));
  }
  return warnings;
}

}  // namespace profrun::protocol
