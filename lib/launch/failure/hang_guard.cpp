#include "launch/failure/hang_guard.hpp"

#include <fmt/format.h>

#include "launch/ingest/journal_clock.hpp"
#include "publish/messages.hpp"

namespace profrun::launch {

HangGuard::HangGuard(const System& system, const Job& job, const store::Directory& directory,
                     const stats::Run& run, const analysis::Blame& blame, Handlers handlers)
    : system_(system),
      log_(std::make_shared<BoundedLog>(directory.stacks_log(job.header), job.header.launchers)),
      secrets_(job.secrets),
      run_(run),
      blame_(blame),
      handlers_(std::move(handlers)),
      watchdog_(job.hang_timeout),
      start_watchdog_(job.start_timeout, system_.now()) {}

void HangGuard::on_step(const stats::FoldedStep& step) {
  start_watchdog_.on_step();
  watchdog_.on_step(system_.now(), step.event.duration.value_or(protocol::Seconds{}),
                    step.is_first);
}

void HangGuard::on_device_time(const stats::DeviceTimedStep& step) {
  if (const auto& duration = step.time.duration)
    watchdog_.on_device_step(system_.now() - step.time.ago, *duration);
}

void HangGuard::on_stall(int rank, bool on) {
  watchdog_.on_own_stall(rank, on ? std::optional(system_.now()) : std::nullopt);
}

void HangGuard::on_activity() { watchdog_.on_activity(system_.now()); }

void HangGuard::on_suspension() {
  on_activity();
  start_watchdog_.on_suspension(system_.now());
}

void HangGuard::on_attempt_end(int rank, bool was_the_last) {
  on_stall(rank, false);
  // A launcher below us needs time to stop the other ranks.
  on_activity();
  // What follows the last rank is no hang: a restart, the command's next program, or an upload.
  if (was_the_last) watchdog_.start_over();
}

std::optional<store::Ending> HangGuard::tick(bool job_is_stopping, Watchdog::Duration standstill) {
  // Confirmed a tick after the stacks came, so that the device times sent before them are folded.
  if (const auto alarm = std::exchange(unconfirmed_, std::nullopt);
      alarm && !job_is_stopping &&
      (alarm->is_of_start ? !start_watchdog_.is_over() : watchdog_.confirm(alarm->when))) {
    return raise(*alarm);
  }
  const auto now = system_.now();
  const Watchdog::Alarm alarm = job_is_stopping ? Watchdog::Alarm::none : watchdog_.check(now);
  if (alarm != Watchdog::Alarm::none) {
    if (process_tree::were_torchrun_workers_started_within(watchdog_.since_last_step(now))) {
      watchdog_.start_over();
    } else {
      handlers_.collect(
          [this, alarm, now](const auto& evidence) { unconfirmed_ = {alarm, now, evidence}; });
    }
  }
  if (const Watchdog::Alarm late = start_watchdog_.check(now, standstill);
      late != Watchdog::Alarm::none && !job_is_stopping)
    handlers_.collect(
        [this, late, now](const auto& evidence) { unconfirmed_ = {late, now, evidence, true}; });
  return std::nullopt;
}

store::Silence HangGuard::silence_at(Watchdog::Duration now) const {
  return {start_watchdog_.is_over() ? watchdog_.silence(now) : start_watchdog_.silence(now),
          !start_watchdog_.is_over()};
}

std::optional<store::Silence> HangGuard::silence() const {
  const auto now = system_.now();
  const store::Silence silence = silence_at(now);
  const bool is_unusual =
      silence.is_since_launch ? silence.length > std::chrono::seconds(1) : watchdog_.is_silent(now);
  return is_unusual ? std::optional(silence) : std::nullopt;
}

bool HangGuard::is_stalled() const {
  return start_watchdog_.is_over() ? watchdog_.is_stalled(system_.now())
                                   : start_watchdog_.is_stalled();
}

std::optional<store::Ending> HangGuard::raise(const UnconfirmedAlarm& alarm) {
  const bool is_hang = alarm.kind == Watchdog::Alarm::hang;
  const analysis::HangDiagnosis diagnosis = analysis::diagnose_hang(alarm.evidence, run_);
  // A command that runs no Python may never be meant to take a step.
  if (!is_hang && alarm.is_of_start && !diagnosis.has_stacks) return std::nullopt;
  const store::Silence silence = silence_at(alarm.when);
  log(diagnosis);
  print(analysis::silence_text(silence) +
            (is_hang ? "; stopping the job"
                     : fmt::format("; if this is a hang, --{}-timeout would end it",
                                   alarm.is_of_start ? "start" : "hang")),
        diagnosis);
  if (!is_hang) return std::nullopt;
  return store::Ending{exit_hang, analysis::hang_failure(diagnosis, silence, blame_, run_,
                                                         journal_time(system_.now()))};
}

void HangGuard::diagnose(const std::function<void(const analysis::HangDiagnosis&)>& handler) {
  handlers_.collect([this, handler](const analysis::HangEvidence& evidence) {
    const analysis::HangDiagnosis diagnosis = analysis::diagnose_hang(evidence, run_);
    log(diagnosis);
    handler(diagnosis);
  });
}

void HangGuard::print(const std::string& heading, const analysis::HangDiagnosis& diagnosis) {
  handlers_.print(publish::message_line(heading) + text_of(diagnosis, "profrun: "));
}

void HangGuard::log(const analysis::HangDiagnosis& diagnosis) {
  std::string text = text_of(diagnosis);
  secrets_.mask(text);
  log_writer_.post([log = log_, text] { log->append(text + "\n"); });
}

}  // namespace profrun::launch
