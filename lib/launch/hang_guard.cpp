#include "launch/hang_guard.hpp"

#include <fcntl.h>
#include <fmt/format.h>

#include "launch/attempts.hpp"
#include "protocol/scratch.hpp"
#include "sys/clock.hpp"
#include "sys/files.hpp"
#include "sys/text.hpp"

namespace profrun::launch {

HangGuard::HangGuard(const Job& job, const store::Directory& directory, const stats::Run& run,
                     const Blame& blame, Console& console)
    : log_(directory.stacks_log(job.header.pipe_ranks.front())),
      run_(run),
      blame_(blame),
      console_(console),
      watchdog_(job.hang_timeout),
      collector_(protocol::Scratch{job.header.scratch}.stacks()) {}

std::optional<store::Ending> HangGuard::tick(bool job_is_stopping) {
  // A tick after the answers, so that the device times that went ahead of them have been folded.
  if (const auto suspicion = std::exchange(suspicion_, std::nullopt);
      suspicion && !job_is_stopping && watchdog_.confirm(suspicion->when)) {
    return raise(*suspicion);
  }
  const auto now = sys::monotonic_now();
  const Watchdog::Alarm alarm = job_is_stopping ? Watchdog::Alarm::none : watchdog_.check(now);
  if (alarm != Watchdog::Alarm::none) {
    if (were_workers_started_within(watchdog_.since_last_step(now))) {
      watchdog_.start_over();
    } else {
      collector_.request(
          [this, alarm, now](const RankDumps& dumps) { suspicion_ = {alarm, now, dumps}; });
    }
  }
  collector_.tick();
  return std::nullopt;
}

std::optional<store::Ending> HangGuard::raise(const Suspicion& suspicion) {
  const bool is_hang = suspicion.alarm == Watchdog::Alarm::hang;
  const Diagnosis diagnosis = diagnosis_of(suspicion.dumps);
  const std::string silent =
      fmt::format("no step for {:.1f} s", watchdog_.silence(suspicion.when).count());
  console_.say(silent + (is_hang ? "; stopping the job"
                                 : "; if this is a hang, --hang-timeout would end it"));
  console_.write(Console::Stream::err, text_of(diagnosis, "profrun: "));
  if (!is_hang) return std::nullopt;
  const int rank = diagnosis.odd_rank.value_or(run_.ranks.empty() ? 0 : run_.ranks.begin()->first);
  if (auto raised = blame_.exception_of(rank, run_)) {
    raised->details.push_back(fmt::format("it did not exit, and the job hung, with {}", silent));
    return store::Ending{exit_hang, std::move(raised)};
  }
  return store::Ending{
      exit_hang, store::Failure{.rank = rank,
                                .reason = "hang",
                                .message = fmt::format("the job hung, with {}: {}", silent,
                                                       diagnosis.conclusion),
                                .details = diagnosis.waits,
                                .is_consequence = diagnosis.waits_for_others,
                                .place = diagnosis.place,
                                .gave_up_at = std::chrono::floor<store::Time>(sys::wall_now())}};
}

Diagnosis HangGuard::diagnosis_of(const RankDumps& dumps) const {
  std::map<int, FlightRecord> records;
  for (const auto& [rank, text] : dumps.flight_records) {
    if (auto record = parse_flight_record(text)) records[rank] = std::move(*record);
  }
  return diagnose(dumps.stacks, run_, blame_.conditions(), wait_graph(records));
}

void HangGuard::describe(const std::function<void(std::string)>& reply) {
  collector_.request(
      [this, reply](const RankDumps& dumps) { reply(text_of(diagnosis_of(dumps), "")); });
}

std::string HangGuard::text_of(const Diagnosis& diagnosis, const std::string& prefix) {
  std::string text;
  for (const std::string& line : diagnosis.lines) text += prefix + sys::printable(line) + "\n";
  for (const std::string& line : diagnosis.waits) text += prefix + sys::printable(line) + "\n";
  text += prefix + sys::printable(diagnosis.conclusion) + "\n";
  log_writer_.post([path = log_, text] {
    std::error_code ignored;
    std::filesystem::create_directories(path.parent_path(), ignored);
    const sys::Fd file = sys::open_own_file(path, O_WRONLY | O_APPEND);
    [[maybe_unused]] const bool written = file && sys::write_all(file.get(), text + "\n");
  });
  return text;
}

}  // namespace profrun::launch
