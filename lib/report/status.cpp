#include "report/status.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "analysis/findings/diagnosis.hpp"
#include "analysis/hosts.hpp"
#include "analysis/wording.hpp"
#include "report/numbers.hpp"
#include "report/stage_view.hpp"
#include "sys/text.hpp"

namespace profrun::report {
namespace {

using analysis::RankStatus;
using protocol::Stage;
using Ranks = std::vector<RankStatus>;

constexpr size_t max_rank_lines = 8;
constexpr size_t max_findings = 3;
constexpr size_t max_busiest = 3;

RankStatus status_of(const stats::Run& run, int number, const stats::Rank& rank) {
  RankStatus status{.rank = number};
  if (!rank.windows.empty() && rank.windows.back().is_capturing()) {
    status.is_capturing = true;
    status.capturing_since = rank.windows.back().start();
  }
  const stats::StageStats* fit = rank.stage(Stage::fit);
  if (fit == nullptr) return status;
  const StageView view(run, Stage::fit, *fit);
  status.steps = fit->steps;
  status.last_step = fit->last_step;
  status.total = fit->total;
  status.samples_per_second = view.samples_per_second();
  status.consumed_samples = fit->consumed_samples();
  if (!view.is_timed()) return status;
  status.step_time = view.mean().count();
  if (fit->total && *fit->total > fit->last_step) {
    const Seconds pace = view.mean() + fit->evaluation / static_cast<double>(fit->steps);
    status.time_left = pace.count() * static_cast<double>(*fit->total - 1 - fit->last_step);
  }
  return status;
}

std::string progress_text(const RankStatus& rank) {
  std::string text = fmt::format("step {}", rank.last_step);
  if (rank.total) text += fmt::format("/{}", *rank.total - 1);
  if (rank.step_time) text += fmt::format(", {} a step", duration_text(*rank.step_time));
  if (rank.samples_per_second) text += fmt::format(", {:.1f} samples/s", *rank.samples_per_second);
  if (rank.consumed_samples) text += fmt::format(", {} consumed", *rank.consumed_samples);
  if (rank.time_left) text += fmt::format(", {} left", duration_text(*rank.time_left));
  return text;
}

std::string rank_line(const RankStatus& rank) {
  std::string text = fmt::format("rank {}: ", rank.rank);
  if (rank.steps == 0)
    return text + "no training step yet" + (rank.is_capturing ? "; capturing\n" : "\n");
  text += progress_text(rank);
  if (rank.is_capturing) text += fmt::format("; capturing since step {}", rank.capturing_since);
  return text + "\n";
}

/// "ranks 3,4: `what`", or nothing without such ranks.
template <typename Predicate>
std::string line_of(const Ranks& ranks, const Predicate& is_meant, const std::string& what) {
  std::vector<int> numbers;
  for (const RankStatus& rank : ranks) {
    if (is_meant(rank)) numbers.push_back(rank.rank);
  }
  return numbers.empty() ? "" : analysis::ranks_text(numbers) + ": " + what + "\n";
}

std::string training_ranks_text(Ranks training) {
  if (training.empty()) return "";
  std::ranges::stable_sort(training, {}, &RankStatus::last_step);
  const RankStatus& middle = training[training.size() / 2];
  // The launchers answer within a second or two of each other, and count steps as they end.
  const double pace = std::max(middle.step_time.value_or(1), 1e-6);
  const int64_t behind = middle.last_step - 2 - static_cast<int64_t>(2 / pace);
  const auto is_behind = [&](const RankStatus& rank) { return rank.last_step < behind; };
  const auto is_capturing = std::ranges::find_if(training, &RankStatus::is_capturing);
  return "the median rank: " + progress_text(middle) + "\n" +
         line_of(training, is_behind,
                 fmt::format("behind the others, back to step {}", training.front().last_step)) +
         (is_capturing == training.end()
              ? ""
              : line_of(training, std::mem_fn(&RankStatus::is_capturing),
                        fmt::format("capturing since step {}", is_capturing->capturing_since)));
}

/// The ranks whose steps, without their waiting, take a tenth longer than the median rank's.
std::string busiest_text(const stats::Run& run, std::vector<analysis::RankProfile> ranks) {
  const auto busy = [](const analysis::RankProfile& rank) {
    return rank.time - rank.phases.waiting();
  };
  if (ranks.size() < 2) return "";
  std::ranges::stable_sort(ranks, std::greater(), busy);
  const double usual = busy(ranks[ranks.size() / 2]);
  std::vector<std::string> parts;
  for (const analysis::RankProfile& rank : ranks) {
    if (parts.size() == max_busiest || busy(rank) <= 1.1 * usual) break;
    const std::vector<std::string> hosts = analysis::hosts_that_stand_out(run, {rank.rank});
    parts.push_back(fmt::format("rank {}{} {}", rank.rank, hosts.empty() ? "" : " on " + hosts[0],
                                duration_text(busy(rank))));
  }
  if (parts.empty()) return "";
  return fmt::format("most work in a step: {}; the median is {}", sys::joined(parts, ", "),
                     duration_text(usual));
}

}  // namespace

Ranks rank_statuses(const stats::Run& run) {
  Ranks ranks;
  for (const auto& [number, rank] : run.ranks) ranks.push_back(status_of(run, number, rank));
  return ranks;
}

std::string running_text(const store::Header& header) {
  return sys::printable(fmt::format("run {} is running: {}", header.run_id,
                                    sys::shell_words(header.command))) +
         "\n";
}

std::string job_text(const Ranks& ranks, size_t hosts) {
  int64_t steps = 0;
  std::optional<double> slowest;
  for (const RankStatus& rank : ranks) {
    steps = std::max(steps, rank.steps);
    slowest = std::max(slowest, rank.step_time);
  }
  return fmt::format("{} on {}, {}{}\n", sys::counted(std::ssize(ranks), "rank"),
                     sys::counted(static_cast<int64_t>(hosts), "host"),
                     steps > 0 ? sys::counted(steps, "step") : "no steps",
                     slowest ? ", " + duration_text(*slowest) + " a step" : "");
}

std::string ranks_status_text(const Ranks& ranks) {
  std::string text;
  if (ranks.size() <= max_rank_lines) {
    for (const RankStatus& rank : ranks) text += rank_line(rank);
    return text;
  }
  Ranks training = ranks;
  std::erase_if(training, [](const RankStatus& rank) { return rank.steps == 0; });
  text = training_ranks_text(std::move(training));
  for (const bool is_capturing : {false, true}) {
    const auto is_meant = [&](const RankStatus& rank) {
      return rank.steps == 0 && rank.is_capturing == is_capturing;
    };
    text += line_of(ranks, is_meant,
                    is_capturing ? "no training step yet; capturing" : "no training step yet");
  }
  return text;
}

std::string findings_so_far_text(const stats::Run& run) {
  analysis::Diagnosis diagnosis =
      analysis::diagnose(run, [](const stats::Window&) { return nullptr; });
  if (!diagnosis.is_judged) return "";
  // Early in any run, the start-up is most of the wall time.
  std::erase_if(diagnosis.findings,
                [](const analysis::Finding& finding) { return finding.cause.name == "start-up"; });
  diagnosis.findings.resize(std::min(diagnosis.findings.size(), max_findings));
  std::vector<std::string> lines;
  for (const analysis::Finding& finding : diagnosis.findings) {
    lines.push_back("so far: " + finding.message +
                    (finding.hosts.empty() ? "" : "; on " + sys::joined(finding.hosts, ",")));
  }
  if (!diagnosis.all_clear.empty()) lines.push_back("so far: " + diagnosis.all_clear);
  lines.push_back(busiest_text(run, std::move(diagnosis.ranks)));
  std::string text;
  for (const std::string& line : lines) text += line.empty() ? "" : sys::printable(line) + "\n";
  return text;
}

}  // namespace profrun::report
