#include "sys/pid_namespace.hpp"

#include <sys/stat.h>

#include <cstdlib>

#include "sys/files.hpp"
#include "sys/process.hpp"

namespace profrun::sys {
namespace {

namespace fs = std::filesystem;

int64_t namespace_of(const fs::path& process) {
  struct stat status{};
  return ::stat((process / "ns/pid").c_str(), &status) == 0 ? static_cast<int64_t>(status.st_ino)
                                                            : 0;
}

/// The id that a process has in its own namespace: 2 for "NSpid:\t4711\t2".
std::optional<pid_t> innermost_id(const fs::path& process) {
  const std::string status = read_file(process / "status").value_or("");
  const size_t line = status.find("\nNSpid:");
  if (line == std::string::npos) return std::nullopt;
  const size_t last = status.rfind('\t', status.find('\n', line + 1));
  return static_cast<pid_t>(std::strtol(status.c_str() + last, nullptr, 10));
}

}  // namespace

int64_t own_pid_namespace() { return namespace_of("/proc/self"); }

std::optional<pid_t> outer_pid(int64_t pid_namespace, pid_t inner) {
  if (pid_namespace == 0 || pid_namespace == own_pid_namespace()) return inner;
  for (const Process& each : descendants()) {
    const fs::path folder = "/proc/" + std::to_string(each.pid);
    if (namespace_of(folder) == pid_namespace && innermost_id(folder) == inner) return each.pid;
  }
  return std::nullopt;
}

std::optional<pid_t> outer_thread_id(pid_t process, pid_t inner) {
  for (const fs::path& task : list_directory("/proc/" + std::to_string(process) + "/task")) {
    const pid_t outer = std::stoi(task.filename());
    if (innermost_id(task).value_or(outer) == inner) return outer;
  }
  return std::nullopt;
}

}  // namespace profrun::sys
