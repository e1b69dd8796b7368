#include "report/gates.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "report/condition.hpp"
#include "report/grouped.hpp"
#include "report/numbers.hpp"
#include "report/stage_json.hpp"
#include "sys/text.hpp"

namespace profrun::report {
namespace {

using protocol::Backend;
using protocol::Stage;

bool wanted_a_window(const store::Header& header) {
  return header.settings.start || (header.exit_after_window && !header.capture_slow);
}

std::optional<std::string> capture_problem(const stats::Run& run, const stats::Rank& rank,
                                           const Traces& traces) {
  const Backend asked = run.header.settings.backend;
  for (const stats::Window& window : rank.windows) {
    const TraceOutcome& outcome = outcome_of(traces, window);
    if (!outcome.exists || !outcome.problem.empty()) return "lost the trace of a window";
    if (asked != Backend::automatic && window.update.backend != asked) {
      return fmt::format("captured nothing with the {} backend", name_of(asked));
    }
    if (window.update.dropped > 0) return "lost records of a trace";
  }
  return std::nullopt;
}

void add_rank_problems(const stats::Run& run, int number, const Traces& traces, Grouped& problems) {
  const stats::Rank& rank = run.ranks.at(number);
  const bool has_capture = std::ranges::any_of(rank.windows, [&](const stats::Window& window) {
    return !run.header.settings.start ||
           (window.meets_schedule(run.header.settings) && window.end() > window.start());
  });
  if (wanted_a_window(run.header) && run.header.settings.ranks.contains(number) && !has_capture) {
    problems.add("captured nothing", number);
  }
  if (const auto problem = capture_problem(run, rank, traces)) problems.add(*problem, number);
  if (rank.dropped_events > 0) problems.add("lost events that could not be delivered", number);
  if (rank.rejected_lines() > 0) problems.add("lost events in bad lines on the pipe", number);
  for (const auto& [stage, stats] : rank.stages) {
    const auto broken = std::ranges::find_if(
        stats.metrics, [](const auto& each) { return each.second.non_finite > 0; });
    if (broken != stats.metrics.end())
      problems.add("had a non-finite " + analysis::name_text(broken->first), number);
  }
}

std::vector<std::string> strict_failures(const stats::Run& run, const Traces& traces) {
  Grouped problems;
  for (const auto& [number, rank] : run.ranks) add_rank_problems(run, number, traces, problems);
  if (run.is_whole_job) {
    for (const int rank : run.missing_ranks()) problems.add("left no record", rank);
    for (const int rank : run.header.settings.ranks.listed()) {
      if (wanted_a_window(run.header) && !run.ranks.contains(rank))
        problems.add("captured nothing", rank);
    }
  }
  std::vector<std::string> lines = problems.lines("--strict failed: {} {}");
  if (!run.has_steps()) lines.insert(lines.begin(), "--strict failed: no step was seen");
  if (run.missing_launchers > 0)
    lines.emplace_back("--strict failed: a launcher's journal is missing");
  return lines;
}

/// One rank's value for a key.
struct Lookup {
  std::optional<double> value;
  std::string known;  ///< If there is none: what there is, where the path ended.
};

Lookup look_up(const Json& stage, const std::vector<std::string>& path) {
  const Json* at = &stage;
  const Json* above = at;
  for (const std::string& name : path) {
    if (!at->is_object() || !at->contains(name)) break;
    above = std::exchange(at, &(*at)[name]);
    if (&name != &path.back() || at->is_object()) continue;
    // A metric's mean, min and max leave its non-finite values out. A gate must not.
    const bool hides = name != "last" && name != "non_finite" && path.front() == "metrics" &&
                       above->value("non_finite", int64_t{0}) > 0;
    if (hides || *at == "nan" || *at == "inf" || *at == "-inf") return {NAN};
    if (at->is_number()) return {at->get<double>()};
  }
  std::vector<std::string> names;
  if (at->is_object()) {
    for (const auto& item : at->items()) names.push_back(item.key());
  }
  return {std::nullopt, sys::shortened(sys::printable(sys::joined(names, ", ")), 300)};
}

std::optional<std::string> failure_of(const stats::Run& run, const Condition& condition) {
  std::vector<int> failing;
  std::vector<int> non_finite;
  std::optional<double> worst;
  bool is_known = false;
  std::string known;
  for (const auto& [number, rank] : run.ranks) {
    const stats::StageStats* fit = rank.stage(Stage::fit);
    if (fit == nullptr) continue;
    const Lookup found = look_up(stage_json(StageView(run, Stage::fit, *fit)), condition.path);
    known = found.known;
    if (!found.value) continue;
    is_known = true;
    if (std::isnan(*found.value)) {
      non_finite.push_back(number);
    } else if (condition.holds(*found.value)) {
      failing.push_back(number);
      if (!worst || (*found.value > *worst) == condition.is_above) worst = found.value;
    }
  }
  if (!non_finite.empty())
    return condition.key + " is not finite on " + analysis::ranks_text(non_finite);
  if (worst) {
    return fmt::format("{} {} {:.6g} on {}", condition.key, failing.size() == 1 ? "is" : "reaches",
                       *worst, analysis::ranks_text(failing));
  }
  // Another node's ranks may have it.
  if (is_known || !run.is_whole_job) return std::nullopt;
  return fmt::format("no rank has a number at {}{}", condition.key,
                     known.empty() ? "" : "; there are " + known);
}

}  // namespace

std::vector<std::string> check_gates(const stats::Run& run, const Traces& traces) {
  std::vector<std::string> lines =
      run.header.strict ? strict_failures(run, traces) : std::vector<std::string>();
  for (const std::string& text : run.header.fail_if) {
    std::optional<std::string> failure;
    try {
      failure = failure_of(run, Condition::parse(text));
    } catch (const std::invalid_argument& error) {
      failure = error.what();
    }
    if (failure)
      lines.push_back(fmt::format("--fail-if {} failed: {}", sys::shell_words({text}), *failure));
  }
  return lines;
}

}  // namespace profrun::report
