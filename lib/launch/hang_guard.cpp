#include "launch/hang_guard.hpp"

#include <fcntl.h>
#include <fmt/format.h>

#include "launch/process_tree.hpp"
#include "launch/wall_time.hpp"
#include "protocol/scratch.hpp"
#include "sys/files.hpp"
#include "sys/text.hpp"

namespace profrun::launch {

HangGuard::HangGuard(const Job& job, const store::Directory& directory, const stats::Run& run,
                     const analysis::Blame& blame, Console& console)
    : log_(directory.stacks_log(job.header.pipe_ranks.front())),
      run_(run),
      blame_(blame),
      console_(console),
      watchdog_(job.hang_timeout),
      collector_(protocol::Scratch{job.header.scratch}.stacks()) {}

void HangGuard::on_step(const stats::FoldedStep& step) {
  watchdog_.on_step(sys::monotonic_now(), step.event.duration.value_or(protocol::Seconds{}),
                    step.is_first);
}

void HangGuard::on_device_time(const stats::DeviceTimedStep& step) {
  if (const auto& duration = step.time.duration)
    watchdog_.on_device_step(sys::monotonic_now() - step.time.ago, *duration);
}

void HangGuard::on_stall(int rank, bool on) {
  watchdog_.on_own_stall(rank, on ? std::optional(sys::monotonic_now()) : std::nullopt);
}

void HangGuard::on_activity() { watchdog_.on_activity(sys::monotonic_now()); }

void HangGuard::on_attempt_end(int rank, bool was_the_last) {
  on_stall(rank, false);
  // A launcher below us needs time to stop the other ranks.
  on_activity();
  // What follows the last rank is no hang: a restart, the command's next program, or an upload.
  if (was_the_last) watchdog_.start_over();
}

std::optional<store::Ending> HangGuard::tick(bool job_is_stopping) {
  // Confirmed a tick after the stacks came, so that the device times sent before them are folded.
  if (const auto alarm = std::exchange(unconfirmed_, std::nullopt);
      alarm && !job_is_stopping && watchdog_.confirm(alarm->when)) {
    return raise(*alarm);
  }
  const auto now = sys::monotonic_now();
  const Watchdog::Alarm alarm = job_is_stopping ? Watchdog::Alarm::none : watchdog_.check(now);
  if (alarm != Watchdog::Alarm::none) {
    if (process_tree::were_torchrun_workers_started_within(watchdog_.since_last_step(now))) {
      watchdog_.start_over();
    } else {
      collector_.request(
          [this, alarm, now](const auto& evidence) { unconfirmed_ = {alarm, now, evidence}; });
    }
  }
  collector_.tick();
  return std::nullopt;
}

std::optional<store::Ending> HangGuard::raise(const UnconfirmedAlarm& alarm) {
  const bool is_hang = alarm.kind == Watchdog::Alarm::hang;
  const analysis::HangDiagnosis diagnosis = diagnose(alarm.evidence);
  const std::string silence =
      fmt::format("no step for {:.1f} s", watchdog_.silence(alarm.when).count());
  console_.say(silence + (is_hang ? "; stopping the job"
                                  : "; if this is a hang, --hang-timeout would end it"));
  console_.write(STDERR_FILENO, log(diagnosis, "profrun: "));
  if (!is_hang) return std::nullopt;
  return store::Ending{exit_hang,
                       analysis::hang_failure(diagnosis, silence, blame_, run_, wall_time())};
}

analysis::HangDiagnosis HangGuard::diagnose(analysis::HangEvidence evidence) const {
  evidence.conditions = blame_.conditions(sys::is_suspended);
  return analysis::diagnose_hang(evidence, run_);
}

void HangGuard::describe(const std::function<void(std::string)>& reply) {
  collector_.request([this, reply](const auto& evidence) { reply(log(diagnose(evidence), "")); });
}

std::string HangGuard::log(const analysis::HangDiagnosis& diagnosis, const std::string& prefix) {
  std::string text;
  for (const std::string& line : diagnosis.lines) text += prefix + sys::printable(line) + "\n";
  for (const std::string& line : diagnosis.waits) text += prefix + sys::printable(line) + "\n";
  text += prefix + sys::printable(diagnosis.conclusion) + "\n";
  log_writer_.post([path = log_, text] {
    std::error_code ignored;
    std::filesystem::create_directories(path.parent_path(), ignored);
    const sys::Fd file = sys::open_file_nofollow(path, O_WRONLY | O_APPEND);
    [[maybe_unused]] const bool written = file && sys::write_all(file.get(), text + "\n");
  });
  return text;
}

}  // namespace profrun::launch
