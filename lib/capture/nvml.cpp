// NVML comes with the driver, and not every toolkit has its header: hence these declarations.

#include "capture/nvml.hpp"

#include <stdexcept>

#include "sys/library.hpp"

namespace profrun::capture {
namespace {

using Device = void*;

struct Memory {
  unsigned long long total;
  unsigned long long free;
  unsigned long long used;
};

template <typename... Arguments>
bool call(const sys::Library& nvml, const char* name, Arguments... arguments) {
  int (*function)(Arguments...) = nullptr;
  return nvml.find(name, function) && function(arguments...) == 0;
}

sys::Library start_nvml() {
  const auto nvml = sys::Library::load("libnvidia-ml.so.1");
  if (!nvml) throw std::runtime_error("libnvidia-ml.so.1 is not installed");
  if (!call(*nvml, "nvmlInit_v2")) throw std::runtime_error("NVML does not start");
  return *nvml;
}

}  // namespace

DeviceReading read_device(const std::string& uuid) {
  static const auto* const nvml = new sys::Library(start_nvml());
  Device device = nullptr;
  const auto find = [&](const char* kind) {
    return call(*nvml, "nvmlDeviceGetHandleByUUID", (kind + uuid).c_str(), &device);
  };
  if (!find("GPU-") && !find("MIG-")) throw std::runtime_error("NVML does not know GPU-" + uuid);

  DeviceReading reading;
  if (Memory memory{}; call(*nvml, "nvmlDeviceGetMemoryInfo", device, &memory)) {
    reading.memory_used = static_cast<int64_t>(memory.used);
    reading.memory_total = static_cast<int64_t>(memory.total);
  }
  if (unsigned power = 0; call(*nvml, "nvmlDeviceGetPowerUsage", device, &power))
    reading.milliwatts = power;
  if (unsigned long long mask = 0;
      call(*nvml, "nvmlDeviceGetCurrentClocksEventReasons", device, &mask) ||
      call(*nvml, "nvmlDeviceGetCurrentClocksThrottleReasons", device, &mask)) {
    reading.clock_events = static_cast<int64_t>(mask & 0xFFFFFFFFU);
  }
  if (unsigned limit = 0, usual = 0;
      call(*nvml, "nvmlDeviceGetEnforcedPowerLimit", device, &limit) &&
      call(*nvml, "nvmlDeviceGetPowerManagementDefaultLimit", device, &usual)) {
    reading.limit_milliwatts = limit;
    reading.default_limit_milliwatts = usual;
  }
  constexpr int multiprocessors = 1;
  if (unsigned now = 0, most = 0;
      call(*nvml, "nvmlDeviceGetClockInfo", device, multiprocessors, &now) &&
      call(*nvml, "nvmlDeviceGetMaxClockInfo", device, multiprocessors, &most)) {
    reading.megahertz = now;
    reading.max_megahertz = most;
  }
  return reading;
}

}  // namespace profrun::capture
