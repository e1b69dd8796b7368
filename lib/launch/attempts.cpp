#include "launch/attempts.hpp"

#include <unistd.h>

#include <algorithm>
#include <ctime>
#include <sstream>

#include "launch/family.hpp"
#include "sys/files.hpp"

namespace profrun::launch {
namespace {

using Seconds = std::chrono::duration<double>;

/// None if the process is gone.
std::optional<Seconds> age_of(pid_t pid) {
  const std::string stat = sys::read_file("/proc/" + std::to_string(pid) + "/stat").value_or("");
  // The name, which may hold spaces, is field 2. The start is field 22, in ticks since the boot.
  std::istringstream fields(stat.substr(stat.rfind(')') + 1));
  std::string skipped;
  for (int field = 3; field < 22; ++field) fields >> skipped;
  double ticks = 0;
  timespec now{};
  if (!(fields >> ticks) || ::clock_gettime(CLOCK_BOOTTIME, &now) != 0) return std::nullopt;
  return std::chrono::seconds(now.tv_sec) + std::chrono::nanoseconds(now.tv_nsec) -
         Seconds(ticks / static_cast<double>(::sysconf(_SC_CLK_TCK)));
}

}  // namespace

std::optional<int> Attempts::on_death(pid_t pid) {
  const auto life =
      std::ranges::find(lives_, pid, [](const auto& each) { return each.second.pid; });
  if (life == lives_.end()) return std::nullopt;
  return lives_.extract(life).key();
}

std::optional<int> Attempts::on_exit_report(pid_t pid) {
  const bool is_unwatched = std::ranges::any_of(
      lives_, [&](const auto& each) { return each.second.pid == pid && !each.second.is_watched; });
  return is_unwatched ? on_death(pid) : std::nullopt;
}

bool were_workers_started_within(Seconds time) {
  bool any = false;
  for (const sys::Process& member : family::members()) {
    if (!sys::environment_of(member.pid, "TORCHELASTIC_RESTART_COUNT")) continue;
    const std::optional<Seconds> age = age_of(member.pid);
    if (age >= time) return false;
    any = any || age;
  }
  return any;
}

}  // namespace profrun::launch
