#include "launch/publisher.hpp"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "launch/archive.hpp"
#include "launch/console.hpp"
#include "sys/process.hpp"

namespace profrun::launch {
namespace {

void give_way_to_the_job() {
  ::setpriority(PRIO_PROCESS, 0, 19);
  // Many kernels share the CPUs out between sessions first, and each rank is a session. Ours gets
  // about a tenth of a rank's share: with less, a busy host would hold reports back for minutes.
  if (::setsid() < 0) return;
  const sys::Fd group = sys::try_open_fd("/proc/self/autogroup", O_WRONLY);
  [[maybe_unused]] const bool lowered = group && sys::write_all(group.get(), "10");
}

}  // namespace

void Publisher::tick(const run::Run& run) {
  if (!requested_ || child_ != 0) return;
  try {
    child_ = sys::fork_with([&] {
      give_way_to_the_job();
      reporter_.publish(run);
      return 0;
    });
  } catch (const std::system_error&) {
    // The reports at the end will have this window too.
    child_ = 0;
  }
  requested_ = false;
}

void Publisher::on_exit(pid_t pid) {
  if (pid == child_) child_ = 0;
}

int Publisher::finish(const run::Run& run, bool journal_is_whole) {
  if (child_ != 0) ::waitpid(child_, nullptr, 0);
  try {
    restore_journal(claim_);
    if (!journal_is_whole) write_sequel(claim_, scratch_);
    journal_is_whole = true;
  } catch (const std::exception& error) {
    journal_is_whole = false;
    print_message(std::string("the journal is incomplete: ") + error.what());
  }
  // The job is over, so there is nothing left to shield: each trace still gets its own process.
  return reporter_.conclude(run, journal_is_whole);
}

}  // namespace profrun::launch
