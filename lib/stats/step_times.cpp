#include "stats/step_times.hpp"

#include <algorithm>
#include <vector>

namespace profrun::stats {
namespace {

constexpr size_t max_recent = 1024;

bool is_steady(const StepRecord& sample, const Disturbances& disturbances) {
  return !sample.is_first && !disturbances.cover(sample.id());
}

void sort_into(StepTimes::Split& split, const StepRecord& sample,
               const Disturbances& disturbances) {
  if (!is_steady(sample, disturbances)) {
    (sample.is_first ? split.first : split.capturing).add(sample.time);
    split.others.add(sample.time);
    return;
  }
  split.steady.add(sample.time);
  if (disturbances.any_before(sample.id())) split.later.add(sample.time);
}

}  // namespace

void Disturbances::set(const std::string& window, const StepId& first, int64_t last) {
  windows_[window] = {first, last};
  merge();
}

void Disturbances::erase(const std::string& window) {
  if (windows_.erase(window) > 0) merge();
}

void Disturbances::merge() {
  std::vector<std::pair<StepId, StepId>> all;
  all.reserve(windows_.size());
  for (const auto& [id, steps] : windows_)
    all.emplace_back(steps.first, steps.first.with_step(steps.second));
  std::ranges::sort(all);
  merged_.clear();
  for (const auto& [first, last] : all) {
    if (merged_.empty() || first > merged_.rbegin()->second) merged_[first] = last;
    merged_.rbegin()->second = std::max(merged_.rbegin()->second, last);
  }
}

bool Disturbances::cover(const StepId& step) const {
  const auto after = merged_.upper_bound(step);
  return after != merged_.begin() && step <= std::prev(after)->second;
}

bool Disturbances::any_before(const StepId& step) const {
  return !merged_.empty() && merged_.begin()->first < step;
}

bool Disturbances::any_within(int64_t first, int64_t last) const {
  return std::ranges::any_of(merged_, [&](const auto& stretch) {
    return stretch.first.step <= last && first <= stretch.second.step;
  });
}

void Disturbances::add_evaluation(uint64_t key, Seconds time) {
  float& longest = evaluations_[key];
  longest = std::max(longest, static_cast<float>(time.count()));
  if (evaluations_.size() > 4 * max_recent) evaluations_.erase(evaluations_.begin());
}

StepRecord Disturbances::without_evaluation(StepRecord sample) const {
  if (sample.has_evaluated) return sample;
  float& wait = sample.phases[Phase::wait];
  // A barrier after the evaluation may fall at the end of the step before.
  for (auto each = evaluations_.lower_bound(sample.key());
       each != evaluations_.end() && each->first <= sample.key() + 1; ++each) {
    if (wait < each->second / 2) continue;
    const float theirs = std::min({wait, each->second, static_cast<float>(sample.time.count())});
    wait -= theirs;
    sample.time = std::max(sample.time - Seconds(theirs), Seconds{});
  }
  return sample;
}

void StepTimes::add(const StepRecord& sample, const Disturbances& disturbances) {
  if (recent_.size() == max_recent) {
    const StepRecord oldest = disturbances.without_evaluation(recent_.front());
    sort_into(settled_, oldest, disturbances);
    if (is_steady(oldest, disturbances)) settled_steady_.add(oldest);
    recent_.pop_front();
  }
  recent_.push_back(sample);
}

StepTimes::Split StepTimes::split(const Disturbances& disturbances) const {
  Split all = settled_;
  for (const StepRecord& sample : recent_)
    sort_into(all, disturbances.without_evaluation(sample), disturbances);
  return all;
}

SteadySteps StepTimes::steady_steps(const Disturbances& disturbances) const {
  SteadySteps all = settled_steady_;
  for (const StepRecord& sample : recent_) {
    if (is_steady(sample, disturbances)) all.add(disturbances.without_evaluation(sample));
  }
  return all;
}

}  // namespace profrun::stats
