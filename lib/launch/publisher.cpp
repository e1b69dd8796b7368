#include "launch/publisher.hpp"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <thread>

#include "launch/journaler.hpp"
#include "sys/clock.hpp"
#include "sys/process.hpp"

namespace profrun::launch {
namespace {

constexpr std::chrono::seconds warn_after_during_job{120};
constexpr std::chrono::seconds warn_after_at_end{10};

void lower_priority() {
  ::setpriority(PRIO_PROCESS, 0, 19);
  // Many kernels share the CPUs out between sessions first, and each rank is a session. Ours gets
  // about a tenth of a rank's share: with less, a busy host would hold reports back for minutes.
  if (::setsid() < 0) return;
  const sys::Fd group = sys::try_open_fd("/proc/self/autogroup", O_WRONLY);
  [[maybe_unused]] const bool lowered = group && sys::write_all(group.get(), "10");
}

}  // namespace

void Publisher::tick() {
  if (child_ == 0 && std::exchange(requested_, false)) {
    try {
      child_ = sys::fork_with([&] {
        lower_priority();
        context_.reporter.publish(run_);
        return 0;
      });
    } catch (const std::system_error&) {
      // The reports at the end will have this window too.
      child_ = 0;
    }
    forked_at_ = sys::monotonic_now();
  }
  const bool is_busy = child_ != 0;
  if (std::exchange(was_busy_, is_busy) != is_busy) context_.intake.add(store::Reporting{is_busy});
  const bool is_late = is_busy && sys::monotonic_now() - forked_at_ > warn_after_during_job;
  if (is_late && !std::exchange(has_reported_delay_, true))
    console_.say(delay_message(warn_after_during_job));
}

std::string Publisher::delay_message(std::chrono::seconds waited) const {
  return "traces and reports are still being written to " + context_.claim.directory.root.string() +
         " after " + std::to_string(waited.count()) +
         " s; if that disk has stalled, they wait in " + context_.scratch.root.string();
}

void Publisher::on_reaped(pid_t pid) {
  if (pid == child_) child_ = 0;
}

int Publisher::finish(bool journal_is_whole) {
  const auto is_done = std::make_shared<std::atomic<bool>>(false);
  sys::Worker().post([is_done, message = delay_message(warn_after_at_end)] {
    std::this_thread::sleep_for(warn_after_at_end);
    if (!*is_done) print_message(message);
  });
  if (child_ != 0) ::waitpid(child_, nullptr, 0);
  try {
    restore_journal(context_.claim);
    if (!journal_is_whole)
      write_recovered_journal(context_.claim, context_.scratch, context_.job.secrets);
    journal_is_whole = true;
  } catch (const std::exception& error) {
    journal_is_whole = false;
    print_message(std::string("the journal is incomplete: ") + error.what());
  }
  // No fork is needed, since the job is over. Each trace is still read in a process of its own.
  const int gate = context_.reporter.conclude(run_, journal_is_whole);
  *is_done = true;
  return gate;
}

}  // namespace profrun::launch
