#include "sys/cgroup.hpp"

#include <cstdlib>
#include <sstream>

#include "sys/files.hpp"
#include "sys/process.hpp"

namespace profrun::sys {
namespace {

namespace fs = std::filesystem;

/// Of the first file that exists. The two versions name theirs differently.
std::string text_in(const fs::path& folder, const char* version_2, const char* version_1) {
  const std::optional<std::string> text = read_file(folder / version_2);
  return text ? *text : read_file(folder / version_1).value_or("");
}

/// The folders of this process's cgroup for a controller and of those above it, the innermost
/// first. A container often has only its own, at the top of the mount.
std::vector<fs::path> cgroup_folders(const std::string& controller) {
  if (const auto folder = environment("PROFRUN_CGROUP_DIR")) return {*folder};
  std::vector<fs::path> folders;
  // Each line is id:controllers:path, and version 2 names no controllers.
  std::istringstream lines(read_file("/proc/self/cgroup").value_or(""));
  for (std::string id, names, path; std::getline(lines, id, ':') &&
                                    std::getline(lines, names, ':') && std::getline(lines, path);) {
    if (!names.empty() && ("," + names + ",").find("," + controller + ",") == std::string::npos)
      continue;
    const fs::path mount = fs::path("/sys/fs/cgroup") / (names.empty() ? "" : controller);
    for (fs::path group = path;; group = group.parent_path()) {
      folders.push_back(mount / group.relative_path());
      if (!group.has_relative_path()) break;
    }
  }
  return folders;
}

}  // namespace

std::optional<int64_t> kernel_field(const std::string& text, const std::string& name) {
  const size_t at = ("\n" + text).find("\n" + name);
  if (at == std::string::npos) return std::nullopt;
  const char* begin = text.c_str() + at + name.size();
  char* end = nullptr;
  const int64_t number = std::strtoll(begin, &end, 10);
  return end != begin ? std::optional(number) : std::nullopt;
}

MemoryLimit cgroup_memory_limit() {
  MemoryLimit tightest;
  for (const fs::path& folder : cgroup_folders("memory")) {
    // Without a limit, version 2 says "max" and version 1 nearly 2^63.
    const auto limit = kernel_field(text_in(folder, "memory.max", "memory.limit_in_bytes"), "");
    if (!limit || *limit >= INT64_MAX / 2) continue;
    const std::string stat = read_file(folder / "memory.stat").value_or("");
    int64_t left =
        *limit -
        kernel_field(text_in(folder, "memory.current", "memory.usage_in_bytes"), "").value_or(0);
    // Version 1 counts the cgroups below only in its totals.
    for (const std::string name : {"active_file ", "inactive_file "})
      left += kernel_field(stat, "total_" + name).value_or(kernel_field(stat, name).value_or(0));
    if (left < tightest.left) tightest = {*limit, left};
  }
  return tightest;
}

std::optional<int64_t> count_oom_kills() {
  for (const fs::path& folder : cgroup_folders("memory")) {
    if (const auto kills =
            kernel_field(text_in(folder, "memory.events", "memory.oom_control"), "oom_kill "))
      return kills;
  }
  if (environment("PROFRUN_CGROUP_DIR")) return std::nullopt;
  return kernel_field(read_file("/proc/vmstat").value_or(""), "oom_kill ");
}

std::optional<CpuQuota> cgroup_cpu_quota() {
  std::optional<CpuQuota> smallest;
  for (const fs::path& folder : cgroup_folders("cpu")) {
    // Version 2 has the period in the same file. Without a quota it says "max", and version 1 -1.
    double quota = 0;
    double period = 0;
    std::istringstream(text_in(folder, "cpu.max", "cpu.cfs_quota_us")) >> quota >> period;
    if (quota <= 0) continue;
    if (period <= 0)
      std::istringstream(read_file(folder / "cpu.cfs_period_us").value_or("")) >> period;
    if (period <= 0 || (smallest && smallest->cores <= quota / period)) continue;
    const std::string stat = read_file(folder / "cpu.stat").value_or("");
    smallest = {quota / period, kernel_field(stat, "nr_periods ").value_or(0),
                kernel_field(stat, "nr_throttled ").value_or(0)};
  }
  return smallest;
}

}  // namespace profrun::sys
