#include "report/failure_text.hpp"

#include <fmt/format.h>

#include "analysis/hosts.hpp"
#include "analysis/wording.hpp"

namespace profrun::report {
namespace {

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

std::vector<std::string> failure_lines(const store::Failure& failure) {
  std::vector<std::string> lines = {failure.message};
  lines.insert(lines.end(), failure.details.begin(), failure.details.end());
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
