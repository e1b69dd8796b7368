#include "run/steady_steps.hpp"

#include <algorithm>
#include <bit>
#include <functional>

namespace profrun::run {
namespace {

constexpr size_t max_sample = 1024;
constexpr size_t max_slowest = 5;

/// SplitMix64.
uint64_t scrambled(uint64_t key) {
  key += 0x9E3779B97F4A7C15U;
  key = (key ^ (key >> 30U)) * 0xBF58476D1CE4E5B9U;
  key = (key ^ (key >> 27U)) * 0x94D049BB133111EBU;
  return key ^ (key >> 31U);
}

}  // namespace

bool SteadySteps::is_sampled(uint64_t key, unsigned halvings) {
  return static_cast<unsigned>(std::countl_zero(scrambled(key))) >= halvings;
}

void SteadySteps::add(const StepSample& step) {
  ++count;
  time += step.time.count();
  for (size_t i = 0; i < phases.size(); ++i) phases[i] += step.phases[i];
  running += step.running;
  if (!step.beside_us) contended += step.queued;

  if (slowest.size() < max_slowest || step.time > slowest.back().time) {
    if (slowest.size() == max_slowest) slowest.pop_back();
    slowest.insert(std::ranges::upper_bound(slowest, step.time, std::greater(), &StepSample::time),
                   step);
  }

  while (sample.size() == max_sample && is_sampled(step.key(), halvings)) {
    ++halvings;
    std::erase_if(sample,
                  [&](const StepSample& kept) { return !is_sampled(kept.key(), halvings); });
  }
  if (is_sampled(step.key(), halvings)) sample.push_back(step);
}

}  // namespace profrun::run
