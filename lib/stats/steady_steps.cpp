#include "stats/steady_steps.hpp"

#include <algorithm>
#include <functional>

#include "protocol/sampling.hpp"

namespace profrun::stats {
namespace {

constexpr size_t max_sample = 1024;
constexpr size_t max_slowest = 5;

uint64_t hash_of(const StepRecord& step) { return protocol::sampling_hash(step.key()); }

void lower_limit(SteadySteps& steps, uint64_t limit) {
  steps.hash_limit = limit;
  std::erase_if(steps.sample, [&](const StepRecord& kept) { return hash_of(kept) > limit; });
}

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

  const uint64_t hash = hash_of(step);
  while (sample.size() == max_sample && hash <= hash_limit) lower_limit(*this, hash_limit / 2);
  if (hash <= hash_limit) sample.push_back(step);
}

void SteadySteps::thin(size_t kept) {
  if (sample.size() > kept) {
    std::vector<uint64_t> hashes(sample.size());
    std::ranges::transform(sample, hashes.begin(), hash_of);
    const auto last_kept = hashes.begin() + static_cast<ptrdiff_t>(kept) - 1;
    std::ranges::nth_element(hashes, last_kept);
    lower_limit(*this, *last_kept);
  }
  sample.shrink_to_fit();
}

double SteadySteps::mean(Gauge gauge) const {
  const auto row = std::ranges::find(gauges, gauge, &GaugeTraits::gauge) - gauges.begin();
  return gauge_totals.at(static_cast<size_t>(row)) / static_cast<double>(count);
}

}  // namespace profrun::stats
