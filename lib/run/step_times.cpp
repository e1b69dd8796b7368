#include "run/step_times.hpp"

#include <algorithm>
#include <vector>

namespace profrun::run {
namespace {

constexpr size_t max_recent = 1024;

bool is_steady(const StepSample& sample, const Disturbances& disturbances) {
  return !sample.is_first && !disturbances.cover(sample.step);
}

void sort_into(StepTimes::Split& split, const StepSample& sample,
               const Disturbances& disturbances) {
  if (!is_steady(sample, disturbances)) {
    (sample.is_first ? split.first : split.capturing).add(sample.time);
    split.others.add(sample.time);
    return;
  }
  split.steady.add(sample.time);
  if (disturbances.any_before(sample.step)) split.later.add(sample.time);
}

}  // namespace

void Disturbances::set(const std::string& window, int64_t first, int64_t last) {
  windows_[window] = {first, last};
  merge();
}

void Disturbances::erase(const std::string& window) {
  if (windows_.erase(window) > 0) merge();
}

void Disturbances::merge() {
  std::vector<std::pair<int64_t, int64_t>> all;
  all.reserve(windows_.size());
  for (const auto& [id, steps] : windows_) all.push_back(steps);
  std::ranges::sort(all);
  merged_.clear();
  for (const auto& [first, last] : all) {
    if (merged_.empty() || first > merged_.rbegin()->second) merged_[first] = last;
    merged_.rbegin()->second = std::max(merged_.rbegin()->second, last);
  }
}

bool Disturbances::any_before(int64_t step) const {
  return !merged_.empty() && merged_.begin()->first < step;
}

bool Disturbances::any_within(int64_t first, int64_t last) const {
  const auto after = merged_.upper_bound(last);
  return after != merged_.begin() && first <= std::prev(after)->second;
}

void StepTimes::add(const StepSample& sample, const Disturbances& disturbances) {
  if (recent_.size() == max_recent) {
    sort_into(settled_, recent_.front(), disturbances);
    if (is_steady(recent_.front(), disturbances)) settled_steady_.add(recent_.front());
    recent_.pop_front();
  }
  recent_.push_back(sample);
}

StepTimes::Split StepTimes::split(const Disturbances& disturbances) const {
  Split all = settled_;
  for (const StepSample& sample : recent_) sort_into(all, sample, disturbances);
  return all;
}

SteadySteps StepTimes::steady_steps(const Disturbances& disturbances) const {
  SteadySteps all = settled_steady_;
  for (const StepSample& sample : recent_) {
    if (is_steady(sample, disturbances)) all.add(sample);
  }
  return all;
}

}  // namespace profrun::run
