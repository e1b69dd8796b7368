// NVML comes with the driver, and not every toolkit has its header: hence these declarations.

#include "agent/nvml.hpp"

#include <array>
#include <stdexcept>
#include <utility>

#include "sys/clock.hpp"
#include "sys/library.hpp"

namespace profrun::agent {
namespace {

using Device = void*;

struct Memory {
  unsigned long long total;
  unsigned long long free;
  unsigned long long used;
};

struct Violation {
  unsigned long long reference_time;
  unsigned long long nanoseconds;
};

template <typename... Arguments>
bool call_nvml(const sys::Library& nvml, const char* name, Arguments... arguments) {
  int (*function)(Arguments...) = nullptr;
  return nvml.find(name, function) && function(arguments...) == 0;
}

sys::Library start_nvml() {
  const auto nvml = sys::Library::load("libnvidia-ml.so.1");
  if (!nvml) throw std::runtime_error("libnvidia-ml.so.1 is not installed");
  if (!call_nvml(*nvml, "nvmlInit_v2")) throw std::runtime_error("NVML does not start");
  return *nvml;
}

struct Event {
  Device device;
  unsigned long long type;
  unsigned long long data;
  std::array<unsigned, 2> instance;
};

/// NVML keeps events only for a set that exists, so the first reading of a device makes that.
std::vector<protocol::Device> take_xids(const sys::Library& nvml, Device device) {
  constexpr unsigned long long xid_events = 0x8;
  static void* events = nullptr;
  static Device registered = nullptr;
  if (std::exchange(registered, device) != device &&
      (events != nullptr || call_nvml(nvml, "nvmlEventSetCreate", &events))) {
    call_nvml(nvml, "nvmlDeviceRegisterEvents", device, xid_events, events);
  }
  std::vector<protocol::Device> xids;
  for (Event event{}; events != nullptr && xids.size() < 16 &&
                      call_nvml(nvml, "nvmlEventSetWait_v2", events, &event, 0U);)
    xids.push_back({.xid = static_cast<int64_t>(event.data)});
  return xids;
}

}  // namespace

void NvmlDevice::add_counted(protocol::Device& reading, const Counters& now) {
  // NVML updates its counters only every 20 to 100 ms.
  constexpr std::chrono::milliseconds least_interval{500};
  const std::chrono::duration<double> interval = now.time - last_.time;
  if (interval < least_interval) return;
  const Counters before = std::exchange(last_, now);
  const auto rate = [&](std::optional<uint64_t> first, std::optional<uint64_t> last) {
    return first && last && *last > *first ? static_cast<double>(*last - *first) / interval.count()
                                           : 0;
  };
  if (const double milliwatts = rate(before.millijoules, now.millijoules); milliwatts > 0)
    reading.milliwatts = static_cast<int64_t>(milliwatts);
  constexpr std::array<int64_t, 2> reasons = {0x4, 0x20};
  constexpr double half_of_the_time = 0.5e9;
  for (size_t i = 0; i < reasons.size(); ++i) {
    if (rate(before.throttled.at(i), now.throttled.at(i)) >= half_of_the_time)
      reading.clock_events = reading.clock_events.value_or(0) | reasons.at(i);
  }
}

std::vector<protocol::Device> NvmlDevice::read() {
  static const auto* const nvml = new sys::Library(start_nvml());
  const auto find = [&](const char* kind) {
    Device found = nullptr;
    return call_nvml(*nvml, "nvmlDeviceGetHandleByUUID", (kind + uuid_).c_str(), &found) ? found
                                                                                         : nullptr;
  };
  if (handle_ == nullptr) handle_ = find("GPU-");
  if (handle_ == nullptr) handle_ = find("MIG-");
  if (handle_ == nullptr) throw std::runtime_error("NVML does not know GPU-" + uuid_);
  Device device = handle_;
  std::vector<protocol::Device> events = take_xids(*nvml, device);
  protocol::Device reading;

  constexpr int uncorrected = 1;
  constexpr int since_driver_load = 0;
  if (unsigned long long errors = 0; call_nvml(*nvml, "nvmlDeviceGetTotalEccErrors", device,
                                               uncorrected, since_driver_load, &errors))
    reading.ecc_errors = static_cast<int64_t>(errors);
  if (Memory memory{}; call_nvml(*nvml, "nvmlDeviceGetMemoryInfo", device, &memory)) {
    reading.memory_used = static_cast<int64_t>(memory.used);
    reading.memory_total = static_cast<int64_t>(memory.total);
  }
  if (unsigned power = 0; call_nvml(*nvml, "nvmlDeviceGetPowerUsage", device, &power))
    reading.milliwatts = power;
  if (unsigned long long mask = 0;
      call_nvml(*nvml, "nvmlDeviceGetCurrentClocksEventReasons", device, &mask) ||
      call_nvml(*nvml, "nvmlDeviceGetCurrentClocksThrottleReasons", device, &mask)) {
    reading.clock_events = static_cast<int64_t>(mask & 0xFFFFFFFFU);
  }
  if (unsigned limit = 0, usual = 0;
      call_nvml(*nvml, "nvmlDeviceGetEnforcedPowerLimit", device, &limit) &&
      call_nvml(*nvml, "nvmlDeviceGetPowerManagementDefaultLimit", device, &usual)) {
    reading.limit_milliwatts = limit;
    reading.default_limit_milliwatts = usual;
  }
  constexpr int multiprocessors = 1;
  if (unsigned now = 0, most = 0;
      call_nvml(*nvml, "nvmlDeviceGetClockInfo", device, multiprocessors, &now) &&
      call_nvml(*nvml, "nvmlDeviceGetMaxClockInfo", device, multiprocessors, &most)) {
    reading.megahertz = now;
    reading.max_megahertz = most;
  }
  Counters counters{.time = sys::monotonic_now()};
  if (unsigned long long energy = 0;
      call_nvml(*nvml, "nvmlDeviceGetTotalEnergyConsumption", device, &energy))
    counters.millijoules = energy;
  for (const int policy : {0, 1}) {
    if (Violation violation{};
        call_nvml(*nvml, "nvmlDeviceGetViolationStatus", device, policy, &violation))
      counters.throttled.at(policy) = violation.nanoseconds;
  }
  add_counted(reading, counters);
  events.insert(events.begin(), reading);
  return events;
}

}  // namespace profrun::agent
