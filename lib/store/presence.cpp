#include "store/presence.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <algorithm>
#include <sstream>
#include <thread>

#include "sys/clock.hpp"
#include "sys/files.hpp"
#include "sys/pid_namespace.hpp"
#include "sys/process.hpp"
#include "sys/worker.hpp"

namespace profrun::store {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

fs::path running_file(const fs::path& journal) {
  return Directory::live_snapshot(journal).replace_extension(".running");
}

fs::path ending_file(const fs::path& journal) {
  return Directory::live_snapshot(journal).replace_extension(".ending");
}

/// Equal for two processes that can see each other in /proc.
const std::string& machine() {
  static const std::string name = fmt::format(
      "{}/{}", sys::read_file("/proc/sys/kernel/random/boot_id").value_or("").substr(0, 36),
      sys::own_pid_namespace());
  return name;
}

/// Empty if the process has died.
std::string signature_of(pid_t pid) {
  const std::optional<sys::Process> process = sys::read_process(pid);
  return process ? fmt::format("{} {} {:.2f}", machine(), pid, process->started.count()) : "";
}

std::string signatures_in(const fs::path& file) {
  return sys::read_at(sys::try_open_fd(file, O_RDONLY | O_NOFOLLOW | O_NONBLOCK).get(), 0, 4096);
}

/// None unless they are of this machine.
std::optional<Liveness> liveness_of_processes(const std::string& signatures) {
  if (!signatures.starts_with(machine() + " ")) return std::nullopt;
  int alive = 0;
  int dead = 0;
  std::istringstream lines(signatures);
  for (std::string line; std::getline(lines, line) && line.starts_with(machine());)
    ++(signature_of(static_cast<pid_t>(std::strtol(&line[machine().size()], nullptr, 10))) == line
           ? alive
           : dead);
  // Whichever of a launcher's two processes outlives the other saves the run, and then ends.
  return alive == 0 ? Liveness::ended : dead > 0 ? Liveness::unsettled : Liveness::running;
}

void append_to(const fs::path& path, std::string_view text) {
  const sys::Fd file = sys::open_file_nofollow(path, O_WRONLY | O_APPEND | O_NONBLOCK);
  [[maybe_unused]] const bool written = file && sys::write_all(file.get(), text);
}

}  // namespace

LivenessJudge::LivenessJudge(FileTime now) : began_(now), began_here_(sys::monotonic_now()) {}

LivenessJudge LivenessJudge::after(const fs::path& own_journal) {
  std::error_code error;
  const FileTime now = fs::last_write_time(ending_file(own_journal), error);
  return error ? LivenessJudge() : LivenessJudge(now);
}

std::optional<LivenessJudge::FileTime::duration> LivenessJudge::age_of(const fs::path& file) const {
  // Network file systems and gcsfuse would answer from a cache.
  struct statx status{};
  if (::statx(AT_FDCWD, file.c_str(), AT_STATX_FORCE_SYNC, STATX_MTIME, &status) != 0)
    return std::nullopt;
  const FileTime written = FileTime::clock::from_sys(std::chrono::sys_seconds(
                               std::chrono::seconds(status.stx_mtime.tv_sec))) +
                           std::chrono::nanoseconds(status.stx_mtime.tv_nsec);
  return began_ + (sys::monotonic_now() - began_here_) - written;
}

Liveness LivenessJudge::of_signers(const fs::path& file) const {
  if (const auto known = liveness_of_processes(signatures_in(file))) return *known;
  const auto waited = sys::monotonic_now() - began_here_;
  const auto age = age_of(file);
  if (!age || *age > longest_silence) return Liveness::ended;
  // A time in the future proves nothing, since that file's clock is not the judge's.
  if (*age < -2s) return waited > longest_silence ? Liveness::ended : Liveness::unsettled;
  return *age < waited ? Liveness::running : Liveness::unsettled;
}

Liveness LivenessJudge::of_launcher(const fs::path& journal) const {
  // In the order in which a launcher goes through them.
  if (age_of(running_file(journal))) {
    if (const Liveness state = of_signers(running_file(journal)); state != Liveness::ended)
      return state;
  } else if (!age_of(ending_file(journal)) && is_locked(journal)) {
    return Liveness::running;
  }
  return std::min(of_signers(ending_file(journal)), Liveness::unsettled);
}

bool is_locked(const fs::path& journal) {
  const sys::Fd file = sys::try_open_fd(journal, O_RDONLY | O_NONBLOCK);
  return file && ::flock(file.get(), LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK;
}

bool is_live(const fs::path& journal) {
  return LivenessJudge().of_launcher(journal) != Liveness::ended;
}

std::string signature() { return signature_of(::getpid()) + "\n"; }

void touch(const fs::path& file) {
  ::utimensat(AT_FDCWD, file.c_str(), nullptr, AT_SYMLINK_NOFOLLOW);
}

void presence::sign(const fs::path& journal) { append_to(running_file(journal), signature()); }

void presence::begin_ending(const fs::path& journal) {
  append_to(ending_file(journal), signatures_in(running_file(journal)));
  ::unlink(running_file(journal).c_str());
}

void presence::withdraw(const fs::path& journal) {
  ::unlink(running_file(journal).c_str());
  ::unlink(ending_file(journal).c_str());
}

bool presence::is_any_running(const Directory& directory, const LivenessJudge& judge) {
  const auto deadline = sys::monotonic_now() + longest_silence + 2s;
  for (;; std::this_thread::sleep_for(100ms)) {
    Liveness most = Liveness::ended;
    std::error_code error;
    // Not list_directory(): the first file usually decides, and a large job has thousands.
    for (fs::directory_iterator file(directory.live(), error), end;
         !error && file != end && most != Liveness::running; file.increment(error)) {
      if (file->path().extension() != ".running") continue;
      most = std::max(most, judge.of_launcher(directory.events() / (file->path().stem().string() +
                                                                    std::string(journal_suffix))));
    }
    if (most != Liveness::unsettled || sys::monotonic_now() > deadline)
      return most != Liveness::ended;
  }
}

Heartbeat::Heartbeat(const fs::path& journal) {
  sys::Worker().post(
      [is_stopped = is_stopped_, running = running_file(journal), ending = ending_file(journal)] {
        for (std::this_thread::sleep_for(2s); !*is_stopped; std::this_thread::sleep_for(2s)) {
          touch(running);
          touch(ending);
        }
      });
}

}  // namespace profrun::store
