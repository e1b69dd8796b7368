#include "stats/disturbances.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <vector>

namespace profrun::stats {
namespace {

constexpr size_t max_evaluations = 4096;
constexpr std::string_view peer_prefix = "peer/";

}  // namespace

void Disturbances::set(const std::string& window, const StepId& first, int64_t last) {
  windows_[window] = {first, last};
  merge();
}

void Disturbances::erase(const std::string& window) {
  if (windows_.erase(window) > 0) merge();
}

void Disturbances::add_peers_window(const StepId& first, int64_t last) {
  const std::string window =
      fmt::format("{}{}/{}/{}-{}", peer_prefix, first.attempt, first.lap, first.step, last);
  if (!windows_.contains(window)) set(window, first, last);
}

void Disturbances::add_peer(const Disturbances& other) {
  for (const auto& [window, steps] : other.windows_) {
    if (!window.starts_with(peer_prefix)) add_peers_window(steps.first, steps.second);
  }
  for (const auto& [key, seconds] : other.evaluations_) add_evaluation(key, Seconds(seconds));
}

bool Disturbances::differs_from(const Disturbances& job, const Horizon& horizon) const {
  const auto up_to_horizon = [&](const Disturbances& of) {
    std::vector<std::pair<StepId, StepId>> stretches;
    for (const auto& [first, last] : of.merged_) {
      if (horizon.id && first <= *horizon.id)
        stretches.emplace_back(first, std::min(last, *horizon.id));
    }
    return stretches;
  };
  const auto was_missed = [&](const auto& evaluation) {
    const uint64_t key = evaluation.first;
    const bool is_forgotten =
        evaluations_.size() == max_evaluations && key < evaluations_.begin()->first;
    return horizon.reaches_evaluation(key) && !evaluations_.contains(key) && !is_forgotten;
  };
  return up_to_horizon(*this) != up_to_horizon(job) ||
         std::ranges::any_of(job.evaluations_, was_missed);
}

bool Disturbances::lacks_windows_of(const Disturbances& job) const {
  Disturbances own;
  own.add_peer(*this);
  return own.merged_ != job.merged_;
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
  if (evaluations_.size() > max_evaluations) evaluations_.erase(evaluations_.begin());
}

StepRecord Disturbances::without_evaluation(StepRecord record) const {
  if (record.has_evaluated) return record;
  float& wait = record.phases[Phase::wait];
  // A barrier after the evaluation may fall at the end of the step before.
  for (auto each = evaluations_.lower_bound(record.key());
       each != evaluations_.end() && each->first <= record.key() + 1; ++each) {
    if (wait < each->second / 2) continue;
    const float waited = std::min({wait, each->second, static_cast<float>(record.time.count())});
    wait -= waited;
    record.time = std::max(record.time - Seconds(waited), Seconds{});
  }
  return record;
}

}  // namespace profrun::stats
