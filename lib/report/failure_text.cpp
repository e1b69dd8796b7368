#include "report/failure_text.hpp"

#include <fmt/format.h>
#include <sys/wait.h>

#include <sstream>

#include "analysis/failure/hang.hpp"
#include "analysis/hosts.hpp"
#include "analysis/wording.hpp"
#include "sys/process.hpp"

namespace profrun::report {
namespace {

std::string end_text(const store::ProcessEnd& end, store::FailureKind kind) {
  const std::string who = end.rank ? fmt::format("rank {}", *end.rank) : "the command";
  const std::string when = end.step               ? fmt::format(" at step {}", *end.step)
                           : end.lacks_first_step ? " before its first step ended"
                                                  : "";
  if (end.stop_signal) return who + " was stopped by " + sys::signal_name(*end.stop_signal) + when;
  if (!end.error.empty()) return who + " failed" + when + ": " + end.error;
  if (!end.wait_status) return who + " ended abruptly" + when;
  const int status = *end.wait_status;
  if (!WIFSIGNALED(status))
    return fmt::format("{} exited with status {}{}", who, WEXITSTATUS(status), when);
  const bool lacked_memory = kind == store::FailureKind::memory && WTERMSIG(status) == SIGKILL;
  return who + " was killed by " + sys::signal_name(WTERMSIG(status)) + when +
         (lacked_memory ? "; it ran out of memory" : "");
}

std::string event_text(const store::Failure& failure) {
  if (!failure.absent_ranks.empty())
    return "a collective timed out because " + analysis::ranks_text(failure.absent_ranks) +
           " did not come to it";
  if (failure.end) return end_text(*failure.end, failure.cause.kind);
  if (failure.silence)
    return "the job hung, with " + analysis::silence_text(*failure.silence) + ": " +
           failure.conclusion;
  return failure.message.empty() ? failure.conclusion : failure.message;
}

std::string heading_of(const store::Cause& cause) {
  std::string text = fmt::format("cause: {}", protocol::name_of(cause.kind));
  if (!cause.ranks.empty()) text += ", on " + analysis::ranks_text(cause.ranks);
  if (cause.where.empty()) return text;
  const store::FailurePlace& place = cause.where.front();
  return text + ", at " + analysis::place_text(place.frame) +
         (place.source.empty() ? "" : ": " + place.source);
}

/// If ranks failed because they lost their peers: the hosts whose journals just stop.
std::vector<std::string> vanished_hosts(const stats::Run& run, const store::Failure& failure) {
  if (!failure.is_consequence && failure.cause.kind != store::FailureKind::network) return {};
  std::vector<int> ranks;
  for (const auto& [number, rank] : run.ranks) {
    if (!rank.has_whole_journal && run.damaged_journals.empty()) ranks.push_back(number);
  }
  return analysis::hosts_that_stand_out(run, ranks);
}

}  // namespace

std::string message_of(const store::Failure& failure) {
  const std::optional<store::WindowStall>& stall = failure.window_stall;
  if (!stall || !failure.gave_up_at) return event_text(failure);
  return fmt::format(
      "{}; {}profrun itself caused this: it held rank {} up for {}{:.1f} s to open or close a "
      "window. Capture fewer steps, or raise the timeout",
      event_text(failure),
      failure.reason == store::FailureReason::signal ? "if that was a collective's timeout, " : "",
      stall->rank, stall->ended ? "" : "over ",
      protocol::Seconds(stall->ended.value_or(*failure.gave_up_at) - stall->began).count());
}

std::vector<std::string> details_of(const store::Failure& failure) {
  std::vector<std::string> lines = failure.details;
  if (failure.end) {
    if (!failure.absent_ranks.empty()) lines.push_back(end_text(*failure.end, failure.cause.kind));
    std::istringstream traceback(failure.end->traceback);
    for (std::string line; std::getline(traceback, line);) lines.push_back("  " + line);
    if (failure.silence)
      lines.push_back("it did not exit, and the job hung, with " +
                      analysis::silence_text(*failure.silence));
    if (!failure.later_ranks.empty())
      lines.push_back(fmt::format("{} ended as a consequence of rank {}'s failure",
                                  protocol::RankSet::of(failure.later_ranks).phrase(),
                                  failure.end->rank.value_or(failure.rank)));
  }
  lines.insert(lines.end(), failure.waits.begin(), failure.waits.end());
  return lines;
}

std::vector<std::string> failure_lines(const store::Failure& failure) {
  std::vector<std::string> lines = details_of(failure);
  lines.insert(lines.begin(), message_of(failure));
  const store::Cause& cause = failure.cause;
  if (cause.kind == store::FailureKind::unknown && cause.where.empty() && cause.explanation.empty())
    return lines;
  lines.push_back(heading_of(cause));
  for (const std::string& line : cause.explanation) lines.push_back("  " + line);
  if (cause.retry_could_help)
    lines.emplace_back(*cause.retry_could_help ? "  A retry could help."
                                               : "  A retry is unlikely to help.");
  return lines;
}

std::vector<std::string> failed_hosts(const stats::Run& run) {
  if (!run.ending || !run.ending->failure) return {};
  const store::Failure& failure = *run.ending->failure;
  if (std::vector<std::string> hosts = vanished_hosts(run, failure); !hosts.empty()) return hosts;
  // A scheduler stops all nodes, whichever noticed first.
  if (failure.is_consequence || failure.cause.kind == store::FailureKind::preempted) return {};
  return analysis::hosts_that_stand_out(run, failure.cause.ranks);
}

std::vector<std::string> failure_lines(const stats::Run& run) {
  if (!run.ending || !run.ending->failure) return {};
  using enum store::FailureKind;
  const store::Failure& failure = *run.ending->failure;
  std::vector<std::string> lines = failure_lines(failure);
  const store::FailureKind kind = failure.cause.kind;
  const std::vector<std::string> hosts = failed_hosts(run);
  if (hosts.empty()) return lines;
  if (vanished_hosts(run, failure).empty()) {
    lines.push_back("  " + analysis::hosts_sentence(hosts, kind != code && kind != out_of_step));
  } else {
    lines.push_back("  Peers were lost whose journal has no ending, as when a node dies. " +
                    analysis::hosts_sentence(hosts, true));
  }
  return lines;
}

}  // namespace profrun::report
