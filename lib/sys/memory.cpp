#include "sys/memory.hpp"

#include <sys/resource.h>

#include <algorithm>

#include "sys/files.hpp"

namespace profrun::sys {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kibibyte = 1024;

std::string text_of(const fs::path& path) { return read_file(path).value_or(""); }

}  // namespace

int64_t resident_memory() {
  return kernel_field(text_of("/proc/self/status"), "VmRSS:").value_or(0) * kibibyte;
}

std::optional<ResidentMemory> resident_memory_of(pid_t pid) {
  const std::string status = text_of("/proc/" + std::to_string(pid) + "/status");
  const std::optional<int64_t> now = kernel_field(status, "VmRSS:");
  if (!now) return std::nullopt;
  const auto bytes = [&](const char* name) {
    return kernel_field(status, name).value_or(0) * kibibyte;
  };
  return ResidentMemory{*now * kibibyte - bytes("RssFile:"),
                        std::max(bytes("VmHWM:"), *now * kibibyte), bytes("RssShmem:")};
}

int64_t private_memory_of(pid_t pid) {
  const std::string sums = text_of("/proc/" + std::to_string(pid) + "/smaps_rollup");
  // A page of shared memory is private too, as long as one process alone has touched it.
  if (const auto written = kernel_field(sums, "Private_Dirty:"))
    return std::min(*written, kernel_field(sums, "Pss_Anon:").value_or(*written)) * kibibyte;
  const ResidentMemory resident = resident_memory_of(pid).value_or(ResidentMemory{});
  return resident.now - resident.shared;
}

int64_t host_shared_memory() {
  return kernel_field(text_of("/proc/meminfo"), "\nShmem:").value_or(0) * kibibyte;
}

SharedLimit shared_memory_limit() {
  const std::string host = text_of("/proc/meminfo");
  const auto available = kernel_field(host, "MemAvailable:");
  const MemoryLimit of_cgroup = cgroup_memory_limit();
  if (!available || of_cgroup.left < *available * kibibyte) return {of_cgroup, true};
  return {{kernel_field(host, "MemTotal:").value_or(0) * kibibyte, *available * kibibyte}, false};
}

int64_t memory_left(int64_t sharers) {
  int64_t least = shared_memory_limit().left / sharers;
  const std::string status = text_of("/proc/self/status");
  for (const auto& [resource, name] : {std::pair{RLIMIT_AS, "VmSize:"}, {RLIMIT_DATA, "VmData:"}}) {
    if (rlimit limit{}; ::getrlimit(resource, &limit) == 0 && limit.rlim_cur < INT64_MAX) {
      least = std::min(least, static_cast<int64_t>(limit.rlim_cur) -
                                  kernel_field(status, name).value_or(0) * kibibyte);
    }
  }
  return least;
}

}  // namespace profrun::sys
