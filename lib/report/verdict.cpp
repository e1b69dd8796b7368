#include "report/verdict.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <numeric>

#include "report/failure_text.hpp"
#include "report/messages_by_rank.hpp"
#include "report/numbers.hpp"
#include "report/stage_view.hpp"
#include "report/throughput.hpp"
#include "sys/text.hpp"

namespace profrun::report {
namespace {

using protocol::Stage;

/// That of the slowest rank, unless another has counted the FLOPs in a window, or alone has the
/// tokens, as the first stage of a pipeline does.
Throughput job_throughput(const stats::Run& run, const stats::Rank& slowest, const Traces& traces) {
  const auto worth = [](const Throughput& each) {
    return std::pair(each.flops_source == Throughput::Source::operators,
                     each.tokens_per_second.has_value());
  };
  Throughput best(run, slowest, traces);
  for (const auto& [number, rank] : run.ranks) {
    if (rank.windows.empty() && number != run.ranks.begin()->first) continue;
    if (const Throughput other(run, rank, traces); worth(other) > worth(best)) best = other;
  }
  return best;
}

/// The step count of the first stage that has steps, and the step time of its slowest rank.
std::string steps_and_speed(const stats::Run& run, const Traces& traces) {
  for (size_t index = 0; index < protocol::names_of<Stage>.size(); ++index) {
    const auto stage = static_cast<Stage>(index);
    int64_t steps = 0;
    std::optional<StageView> slowest;
    const stats::Rank* slowest_rank = nullptr;
    for (const auto& [number, rank] : run.ranks) {
      const stats::StageStats* stats = rank.stage(stage);
      if (stats == nullptr) continue;
      steps = std::max(steps, stats->steps);
      StageView view(run, stage, *stats);
      if (!view.is_timed() || (slowest && view.mean() <= slowest->mean())) continue;
      slowest.emplace(std::move(view));
      slowest_rank = &rank;
    }
    if (steps == 0) continue;
    std::string text =
        sys::counted(steps, stage == Stage::fit ? "step" : fmt::format("{} step", name_of(stage)));
    if (!slowest) return text;
    text += fmt::format(", {} a step (p95 {})", duration_text(slowest->mean()),
                        duration_text(slowest->times.typical().percentile(95)));
    if (const auto rate = slowest->samples_per_second()) {
      text += fmt::format(", {:.{}f} samples/s", *rate, *rate < 100 ? 2 : 0);
    }
    return text + job_throughput(run, *slowest_rank, traces).short_text();
  }
  return "no steps";
}

}  // namespace

std::string headline(const stats::Run& run, const Traces& traces) {
  MessagesByRank captured;
  for (const auto& [number, rank] : run.ranks) {
    for (const stats::Window& window : rank.windows) {
      if (window.is_lost() || window.is_open()) continue;
      captured.add(extent_text(window), number);
    }
  }
  std::vector<std::string> windows = captured.lines("{1} on {0}");
  if (windows.size() > 3) windows = {sys::counted(std::ssize(windows), "window")};
  return fmt::format("{}, {}{}", sys::counted(std::ssize(run.ranks), "rank"),
                     steps_and_speed(run, traces),
                     windows.empty() ? "" : "; captured " + sys::joined(windows, ", "));
}

std::string wall_time_line(const analysis::TimeAccount& time) {
  if (!time.is_split()) return "";
  std::vector<std::string> parts;
  for (size_t index = 0; index < time.parts.size(); ++index) {
    if (time.parts[index] < 0.01 * time.wall) continue;
    parts.push_back(fmt::format("{} {}", analysis::label_of(static_cast<stats::TimeUse>(index)),
                                duration_text(time.parts[index])));
  }
  return fmt::format("wall time {}: {}", duration_text(time.wall), sys::joined(parts, ", "));
}

std::string step_split_line(const analysis::PhaseSums& step) {
  const double time = std::reduce(step.phases.begin(), step.phases.end(), step.rest);
  if (step.rest >= 0.995 * time) return "";
  std::vector<std::string> parts;
  const auto add = [&](std::string_view name, double part) {
    if (part >= 0.005 * time)
      parts.push_back(fmt::format("{} {}", name, analysis::percent_text(part / time)));
  };
  for (const protocol::PhaseTraits& row : protocol::phase_table)
    add(row.name, step.phases[row.phase]);
  add("outside the phases", step.rest);
  return "a step: " + sys::joined(parts, ", ");
}

std::vector<analysis::Findings> findings_by_basis(analysis::Findings findings) {
  if (findings.empty()) return {};
  const bool first_basis = findings.front().is_of_wall_time;
  const auto others = std::ranges::stable_partition(
      findings, [&](const analysis::Finding& each) { return each.is_of_wall_time == first_basis; });
  std::vector<analysis::Findings> groups = {{findings.begin(), others.begin()}};
  if (!others.empty()) groups.emplace_back(others.begin(), others.end());
  return groups;
}

std::string basis_heading(const analysis::Findings& group) {
  return group.front().is_of_wall_time ? "outside the steps, as shares of the wall time:"
                                       : "within the steps, as shares of their time:";
}

std::vector<Block> finding_blocks(const analysis::Diagnosis& diagnosis) {
  const auto capitalized = [](std::string text) {
    text[0] = static_cast<char>(std::toupper(static_cast<unsigned char>(text[0])));
    return text;
  };
  std::vector<std::string> sentences;
  for (const std::string& text : {diagnosis.all_clear, diagnosis.top_place}) {
    if (!text.empty()) sentences.push_back(capitalized(text) + ".");
  }
  std::vector<Block> blocks;
  for (const analysis::Findings& group : findings_by_basis(diagnosis.findings)) {
    if (!blocks.empty()) blocks.emplace_back(capitalized(basis_heading(group)));
    blocks.emplace_back(FindingList{group, "", diagnosis.is_judged});
  }
  if (blocks.empty()) blocks.emplace_back(FindingList{.is_judged = diagnosis.is_judged});
  std::get<FindingList>(blocks.back()).all_clear = sys::joined(sentences, " ");
  return blocks;
}

std::vector<std::string> closing_lines(const Assessment& assessment) {
  const stats::Run& run = assessment.run;
  if (!run.ending) return {};
  if (run.ending->failure) return failure_lines(run);
  std::vector<std::string> lines = assessment.failed_gates;
  if (!run.has_steps() && run.ending->complete && !run.has_capture_outside_steps())
    lines.push_back("no steps were seen: " + why_no_steps(run));
  return lines;
}

std::vector<Block> lead_blocks(const Assessment& assessment) {
  std::vector<Block> blocks = finding_blocks(assessment.diagnosis);
  blocks.insert(blocks.begin(), Alert{closing_lines(assessment)});
  return blocks;
}

}  // namespace profrun::report
