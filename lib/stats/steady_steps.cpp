#include "stats/steady_steps.hpp"

#include <algorithm>
#include <functional>

#include "protocol/sampling.hpp"

namespace profrun::stats {
namespace {

using protocol::is_sampled;

constexpr size_t max_sample = 1024;
constexpr size_t max_slowest = 5;

}  // namespace

void SteadySteps::add(const StepRecord& step) {
  ++count;
  time += step.time.count();
  for (size_t i = 0; i < phases.size(); ++i) phases[i] += step.phases[i];
  if (!step.has_untimed_waits) {
    ++fully_timed_count;
    for (size_t i = 0; i < phases.size(); ++i) fully_timed_phases[i] += step.phases[i];
  }
  for (size_t i = 0; i < gauges.size(); ++i) gauge_totals[i] += step.*gauges[i].gauge;
  if (!step.during_reporting) contended += step.queued;

  if (slowest.size() < max_slowest || step.time > slowest.back().time) {
    if (slowest.size() == max_slowest) slowest.pop_back();
    slowest.insert(std::ranges::upper_bound(slowest, step.time, std::greater(), &StepRecord::time),
                   step);
  }

  while (sample.size() == max_sample && is_sampled(step.key(), halvings)) {
    ++halvings;
    std::erase_if(sample,
                  [&](const StepRecord& kept) { return !is_sampled(kept.key(), halvings); });
  }
  if (is_sampled(step.key(), halvings)) sample.push_back(step);
}

double SteadySteps::mean(Gauge gauge) const {
  const auto row = std::ranges::find(gauges, gauge, &GaugeTraits::gauge) - gauges.begin();
  return gauge_totals.at(static_cast<size_t>(row)) / static_cast<double>(count);
}

}  // namespace profrun::stats
