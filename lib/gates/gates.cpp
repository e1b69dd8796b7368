#include "gates/gates.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "analysis/wording.hpp"
#include "gates/condition.hpp"
#include "report/json/stage.hpp"
#include "report/messages_by_rank.hpp"
#include "sys/text.hpp"

namespace profrun::gates {
namespace {

using protocol::Backend;
using protocol::Stage;
using report::Json;
using report::MessagesByRank;
using report::Traces;

bool wanted_a_window(const store::Header& header) {
  return header.settings.start || header.settings.start_time ||
         (header.exit_after_window && !header.capture_slow);
}

std::optional<std::string> capture_problem(const stats::Run& run, const stats::Rank& rank,
                                           const Traces& traces) {
  const Backend asked = run.header.settings.backend;
  for (const stats::Window& window : rank.windows) {
    const report::TraceOutcome& outcome = report::outcome_of(traces, window);
    if (!outcome.exists || !outcome.problem.empty()) return "lost the trace of a window";
    if (asked != Backend::automatic && window.update.backend != asked) {
      return fmt::format("captured nothing with the {} backend", name_of(asked));
    }
    if (outcome.lacks_kernels || window.update.cupti_taken) return "recorded no kernel in a window";
    if (window.update.dropped > 0) return "lost records of a trace";
  }
  return std::nullopt;
}

void add_rank_problems(const stats::Run& run, int number, const Traces& traces,
                       MessagesByRank& problems) {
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
    const auto non_finite = std::ranges::find_if(
        stats.metrics, [](const auto& each) { return each.second.non_finite > 0; });
    if (non_finite != stats.metrics.end())
      problems.add("had a non-finite " + analysis::name_text(non_finite->first), number);
  }
}

std::vector<std::string> strict_failures(const stats::Run& run, const Traces& traces) {
  MessagesByRank problems;
  for (const auto& [number, rank] : run.ranks) add_rank_problems(run, number, traces, problems);
  if (run.is_whole_job) {
    for (const int rank : run.missing_ranks()) problems.add("left no record", rank);
    for (const int rank : run.header.settings.ranks.listed()) {
      if (wanted_a_window(run.header) && !run.ranks.contains(rank))
        problems.add("captured nothing", rank);
    }
  }
  std::vector<std::string> lines = problems.lines("--strict failed: {} {}");
  if (!run.has_steps() && !run.has_capture_outside_steps())
    lines.insert(lines.begin(), "--strict failed: no step was seen");
  if (run.missing_launchers > 0)
    lines.emplace_back("--strict failed: a launcher's journal is missing");
  return lines;
}

/// One rank's value for a key.
struct Lookup {
  std::optional<double> value;
  std::string other_keys;  ///< Without a value: the keys at the point where the path ended.
};

Lookup look_up(const Json& stage, const std::vector<std::string>& path) {
  const Json* at = &stage;
  const Json* parent = at;
  for (const std::string& name : path) {
    if (!at->is_object() || !at->contains(name)) break;
    parent = std::exchange(at, &(*at)[name]);
    if (&name != &path.back() || at->is_object()) continue;
    // A metric's mean, min and max leave its non-finite values out, but a gate must fail on them.
    const bool omits_non_finite = name != "last" && name != "non_finite" &&
                                  path.front() == "metrics" &&
                                  parent->value("non_finite", int64_t{0}) > 0;
    if (omits_non_finite || *at == "nan" || *at == "inf" || *at == "-inf") return {NAN};
    if (at->is_number()) return {at->get<double>()};
  }
  std::vector<std::string> names;
  if (at->is_object()) {
    for (const auto& item : at->items()) names.push_back(item.key());
  }
  return {std::nullopt, sys::shortened(sys::printable(sys::joined(names, ", ")), 300)};
}

std::optional<std::string> failure_of(const stats::Run& run, const Traces& traces,
                                      const Condition& condition) {
  std::vector<int> failing;
  std::vector<int> non_finite;
  std::optional<double> worst;
  bool has_value = false;
  std::string other_keys;
  for (const auto& [number, rank] : run.ranks) {
    const stats::StageStats* fit = rank.stage(Stage::fit);
    if (fit == nullptr) continue;
    const Lookup found =
        look_up(report::stage_json(report::StageView(run, Stage::fit, *fit), {run, rank, traces}),
                condition.path);
    other_keys = found.other_keys;
    if (!found.value) continue;
    has_value = true;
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
  // In one launcher's view of a job, a missing key may exist on another node's ranks.
  if (has_value || !run.is_whole_job) return std::nullopt;
  return fmt::format("no rank has a number at {}{}", condition.key,
                     other_keys.empty() ? "" : "; there are " + other_keys);
}

}  // namespace

std::vector<std::string> failures(const stats::Run& run, const Traces& traces) {
  if (!run.ending || run.ending->exit_code != 0) return {};
  std::vector<std::string> lines =
      run.header.strict ? strict_failures(run, traces) : std::vector<std::string>();
  for (const std::string& text : run.header.fail_if) {
    std::optional<std::string> failure;
    try {
      failure = failure_of(run, traces, Condition::parse(text));
    } catch (const std::invalid_argument& error) {
      failure = error.what();
    }
    if (failure)
      lines.push_back(fmt::format("--fail-if {} failed: {}", sys::shell_words({text}), *failure));
  }
  return lines;
}

}  // namespace profrun::gates
