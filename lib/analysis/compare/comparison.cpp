#include "analysis/compare/comparison.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "analysis/compare/judgement.hpp"
#include "analysis/statistics.hpp"
#include "analysis/to_vector.hpp"
#include "analysis/wording.hpp"

namespace profrun::analysis {
namespace {

constexpr size_t min_steps = 10;

using OfStep = std::function<double(const JobStep&)>;
using Figures = std::map<std::string, double> RunDigest::*;

struct Sides {
  Side base;
  Side fresh;

  template <typename OfRun>
  [[nodiscard]] Change change(const std::string& name, const OfRun& of_run) const {
    return change_between(name, to_vector(base, of_run), to_vector(fresh, of_run));
  }

  [[nodiscard]] Change median_step() const {
    return change("median", [](const RunDigest& run) {
      return estimate_of(to_vector(run.steps, &JobStep::time), median);
    });
  }

  /// `unsampled` corrects the mean of a run's sample to the exact mean.
  [[nodiscard]] Change mean_of(const std::string& name, const OfStep& of,
                               const std::function<double(const RunDigest&)>& unsampled) const {
    return change(name, [&](const RunDigest& run) {
      Estimate estimate = estimate_of(to_vector(run.steps, of), mean);
      // Rounded, since the records' floats leave a residue where the true value is zero.
      estimate.value = std::max(std::round((estimate.value + unsampled(run)) * 1e9) / 1e9, 0.0);
      if (run.is_sampled) estimate.variance = estimate.median_variance;
      return estimate;
    });
  }

  [[nodiscard]] std::vector<Change> changes(Figures figures) const {
    std::set<std::string> names;
    for (const Side* side : {&base, &fresh}) {
      for (const RunDigest& run : *side) {
        for (const auto& [name, time] : run.*figures) names.insert(name);
      }
    }
    std::vector<Change> all = to_vector(names, [&](const std::string& name) {
      return change(name, [&](const RunDigest& run) {
        return Estimate{(run.*figures).contains(name) ? (run.*figures).at(name) / run.stretch : 0};
      });
    });
    std::ranges::stable_sort(all, std::greater(),
                             [](const Change& each) { return std::abs(each.growth()); });
    return all;
  }
};

template <typename Value>
OfStep mean_over_ranks(Value value) {
  return [value](const JobStep& step) { return step.mean(value); };
}

std::vector<Change> phase_changes(const Sides& sides) {
  std::vector<Change> phases;
  for (const protocol::PhaseTraits& row : protocol::phase_table) {
    Change phase = sides.mean_of(
        std::string(row.name),
        mean_over_ranks([&](const StepRecord& each) { return each.phases[row.phase]; }),
        [&](const RunDigest& run) { return run.unsampled.phases[row.phase]; });
    if (phase.base > 0 || phase.fresh > 0) phases.push_back(std::move(phase));
  }
  if (phases.empty()) return phases;
  Change rest = sides.mean_of("rest", mean_over_ranks(&StepRecord::rest),
                              [](const RunDigest& run) { return run.unsampled.rest; });
  // Where the phases fill the step, this is only their rounding.
  if (std::max(rest.base, rest.fresh) >= 1e-6) phases.push_back(std::move(rest));
  return phases;
}

std::vector<Change> kernel_changes(Sides sides, std::vector<std::string>& notes) {
  const auto has_none = [](const RunDigest& run) { return run.kernels.empty(); };
  std::erase_if(sides.base, has_none);
  std::erase_if(sides.fresh, has_none);
  if (!sides.base.empty() && !sides.fresh.empty()) return sides.changes(&RunDigest::kernels);
  if (!sides.base.empty() || !sides.fresh.empty()) {
    notes.emplace_back("kernels are not compared: only one side captured any");
  }
  return {};
}

std::vector<Change> wall_time_changes(const Sides& sides) {
  std::vector<Change> changes = {
      sides.change("wall", [](const RunDigest& run) { return Estimate{run.time.wall}; })};
  for (size_t part = 0; const std::string_view name : protocol::names_of<TimeUse>) {
    changes.push_back(sides.change(
        std::string(name), [&](const RunDigest& run) { return Estimate{run.time.parts[part]}; }));
    ++part;
  }
  return changes;
}

/// Empty unless the wall time changed by much, and mostly outside the steps.
std::string wall_time_text(const std::vector<Change>& changes) {
  const Change& wall = changes.front();
  const auto largest =
      std::ranges::max_element(changes.begin() + 1, changes.end(), {},
                               [&](const Change& part) { return part.growth() * wall.growth(); });
  const auto use = static_cast<TimeUse>(largest - changes.begin() - 1);
  if (std::abs(wall.growth()) < std::max(0.1 * wall.base, 1.0) || !wall.is_significant() ||
      use == TimeUse::steps)
    return "";
  return fmt::format("; the wall time went from {} to {}, and its {} from {} to {}",
                     duration_text(wall.base), duration_text(wall.fresh), label_of(use),
                     duration_text(largest->base), duration_text(largest->fresh));
}

/// Drops the runs that have too few steps. If that would leave none, returns a message instead.
std::optional<std::string> drop_short_runs(Side& side, const char* name,
                                           std::vector<std::string>& notes) {
  const auto steps = [](const RunDigest& run) { return run.steps.size(); };
  if (const size_t most = steps(*std::ranges::max_element(side, {}, steps)); most < min_steps) {
    return fmt::format("too few steps: {} has {} in its steady state, and a comparison takes {}",
                       name, most, min_steps);
  }
  for (const RunDigest& run : side) {
    if (steps(run) >= min_steps && run.ended_well) continue;
    notes.push_back(fmt::format(
        "{} run {} {}", name, run.id,
        run.ended_well ? "is left out: it has too few steps" : "failed or is incomplete"));
  }
  std::erase_if(side, [&](const RunDigest& run) { return steps(run) < min_steps; });
  return std::nullopt;
}

std::vector<ChangedSetting> changed_settings(const RunDigest& base, const RunDigest& fresh) {
  std::vector<ChangedSetting> changed;
  for (const auto& [name, value] : base.settings) {
    const auto other = fresh.settings.find(name);
    if (other != fresh.settings.end() && other->second != value)
      changed.push_back({name, value, other->second});
  }
  return changed;
}

/// The findings that all runs of `side` have, and none of `other`.
void note_own_findings(const Side& side, const Side& other, const std::string& name,
                       std::vector<std::string>& notes) {
  for (const Finding& finding : side.front().findings) {
    const auto has_it = [&](const RunDigest& run) {
      return std::ranges::count(run.findings, finding.cause, &Finding::cause) > 0;
    };
    if (std::ranges::all_of(side, has_it) && std::ranges::none_of(other, has_it))
      notes.push_back(fmt::format("only in {}: {}", name, finding.message));
  }
}

std::vector<RunSteps*> steps_of(Side& side) {
  return to_vector(side, [](RunSteps& run) { return &run; });
}

double worst_contention(const Side& side) {
  return std::ranges::max_element(side, {}, &RunDigest::contention)->contention;
}

}  // namespace

Comparison compare(Side base, Side fresh, double threshold) {
  Comparison result{.threshold = threshold};
  result.base_runs = to_vector(base, &RunDigest::id);
  result.fresh_runs = to_vector(fresh, &RunDigest::id);
  result.has_failed_run = !std::ranges::all_of(fresh, &RunDigest::ended_well);
  result.changed = changed_settings(base.front(), fresh.front());
  Sides sides{std::move(base), std::move(fresh)};
  result.wall_time = wall_time_changes(sides);
  // Before any run is rescaled: kernels do not follow the processor's speed.
  result.kernels = kernel_changes(sides, result.notes);
  for (const auto& [side, name] : {std::pair{&sides.base, "BASE"}, {&sides.fresh, "NEW"}}) {
    if (auto problem = drop_short_runs(*side, name, result.notes)) {
      result.message = std::move(*problem);
      return result;
    }
  }
  note_own_findings(sides.fresh, sides.base, "NEW", result.notes);
  note_own_findings(sides.base, sides.fresh, "BASE", result.notes);

  const Change measured = sides.median_step();
  if (measured.base <= 0) {
    result.message = "the steps of BASE take no time";
    return result;
  }
  const Equalized equalized = equalize_speed(steps_of(sides.base), steps_of(sides.fresh));
  result.speed = equalized.speed;
  if (const auto& speed = result.speed) {
    result.notes.push_back(fmt::format(
        "times are at equal processor speed. That varied, and was {} {} for NEW; as measured, the "
        "{}. A change of up to {} in all phases alike cannot be told from it",
        percent_text(std::abs(speed->change)), speed->change < 0 ? "higher" : "lower",
        change_text(measured), percent_text(speed->blind_spot)));
  }
  Change typical = sides.median_step();
  Change average = sides.mean_of("mean", &JobStep::time, [](const RunDigest& run) {
    return run.unsampled_time / run.stretch;
  });
  for (Change* change : {&typical, &average}) {
    change->margin = std::max(change->margin.value_or(0), equalized.uncertainty * change->base);
  }
  result.measured = measured;
  result.median = typical;
  result.mean = average;
  result.phases = phase_changes(sides);
  result.ranges = sides.changes(&RunDigest::ranges);
  std::tie(result.outcome, result.message) =
      judge(result, typical, average, worst_contention(sides.base), worst_contention(sides.fresh));
  result.message += wall_time_text(result.wall_time);
  return result;
}

}  // namespace profrun::analysis
