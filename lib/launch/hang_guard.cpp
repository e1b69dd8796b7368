#include "launch/hang_guard.hpp"

#include <fmt/format.h>

#include <fstream>

#include "protocol/scratch.hpp"
#include "sys/clock.hpp"
#include "sys/text.hpp"

namespace profrun::launch {

HangGuard::HangGuard(const Job& job, const run::Directory& directory, const run::Run& run,
                     const Blame& blame, Console& console)
    : log_(directory.stacks_log(job.header.pipe_ranks.front())),
      run_(run),
      blame_(blame),
      console_(console),
      watchdog_(job.hang_timeout),
      collector_(protocol::Scratch{job.header.scratch}.stacks()) {}

std::optional<run::Ending> HangGuard::tick(bool job_is_stopping) {
  const auto now = sys::monotonic_now();
  const Watchdog::Alarm alarm = job_is_stopping ? Watchdog::Alarm::none : watchdog_.check(now);
  if (alarm != Watchdog::Alarm::none) {
    collector_.request([this, alarm, silence = watchdog_.silence(now)](const Stacks& stacks) {
      raise(stacks, alarm == Watchdog::Alarm::hang, silence);
    });
  }
  collector_.tick();
  return std::exchange(ending_, std::nullopt);
}

void HangGuard::raise(const Stacks& stacks, bool is_hang, Watchdog::Duration silence) {
  const Diagnosis diagnosis = diagnose(stacks, run_, blame_.conditions());
  const std::string silent = fmt::format("no step for {:.1f} s", silence.count());
  console_.say(silent + (is_hang ? "; stopping the job"
                                 : "; if this is a hang, --hang-timeout would end it"));
  console_.write(Console::Stream::err, text_of(diagnosis, "profrun: "));
  if (!is_hang) return;
  const int rank = diagnosis.odd_rank.value_or(run_.ranks.empty() ? 0 : run_.ranks.begin()->first);
  if (auto raised = blame_.exception_of(rank, run_)) {
    raised->details.push_back(fmt::format("it did not exit, and the job hung, with {}", silent));
    ending_ = {exit_hang, std::move(raised)};
    return;
  }
  ending_ = {exit_hang, run::Failure{.rank = rank,
                                     .reason = "hang",
                                     .message = fmt::format("the job hung, with {}: {}", silent,
                                                            diagnosis.conclusion),
                                     .is_consequence = diagnosis.waits_for_others,
                                     .place = diagnosis.place}};
}

void HangGuard::describe(const std::function<void(std::string)>& reply) {
  collector_.request([this, reply](const Stacks& stacks) {
    reply(text_of(diagnose(stacks, run_, blame_.conditions()), ""));
  });
}

std::string HangGuard::text_of(const Diagnosis& diagnosis, const std::string& prefix) {
  std::string text;
  for (const std::string& line : diagnosis.lines) text += prefix + sys::printable(line) + "\n";
  text += prefix + sys::printable(diagnosis.conclusion) + "\n";
  log_writer_.post([path = log_, text] {
    std::error_code ignored;
    std::filesystem::create_directories(path.parent_path(), ignored);
    std::ofstream(path, std::ios::app) << text << "\n";
  });
  return text;
}

}  // namespace profrun::launch
