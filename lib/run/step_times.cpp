#include "run/step_times.hpp"

#include <algorithm>
#include <vector>

namespace profrun::run {
namespace {

constexpr size_t max_recent = 1024;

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

bool Disturbances::cover(int64_t step) const {
  const auto after = merged_.upper_bound(step);
  return after != merged_.begin() && step <= std::prev(after)->second;
}

bool Disturbances::any_before(int64_t step) const {
  return !merged_.empty() && merged_.begin()->first < step;
}

void StepTimes::add(int64_t step, Seconds time, bool is_first, const Disturbances& disturbances) {
  if (recent_.size() == max_recent) {
    sort_into(settled_, recent_.front(), disturbances);
    recent_.pop_front();
  }
  recent_.push_back({step, time, is_first});
}

StepTimes::Split StepTimes::split(const Disturbances& disturbances) const {
  Split all = settled_;
  for (const Sample& sample : recent_) sort_into(all, sample, disturbances);
  return all;
}

void StepTimes::sort_into(Split& split, const Sample& sample, const Disturbances& disturbances) {
  if (sample.is_first || disturbances.cover(sample.step)) {
    (sample.is_first ? split.first : split.capturing).add(sample.time);
    split.others.add(sample.time);
    return;
  }
  split.steady.add(sample.time);
  if (disturbances.any_before(sample.step)) split.later.add(sample.time);
}

}  // namespace profrun::run
