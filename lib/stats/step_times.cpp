#include "stats/step_times.hpp"

namespace profrun::stats {
namespace {

constexpr size_t max_recent = 1024;

bool is_steady(const StepRecord& record, const Disturbances& disturbances) {
  return !record.is_first && !disturbances.cover(record.id());
}

void classify(StepTimes::Split& split, const StepRecord& record, const Disturbances& disturbances) {
  if (!is_steady(record, disturbances)) {
    (record.is_first ? split.first : split.capturing).add(record.time);
    split.others.add(record.time);
    return;
  }
  split.steady.add(record.time);
  if (disturbances.any_before(record.id())) split.later.add(record.time);
}

}  // namespace

void StepTimes::add(const StepRecord& record, const Disturbances& disturbances) {
  if (recent_.size() == max_recent) {
    const StepRecord oldest = disturbances.without_evaluation(recent_.front());
    classify(settled_, oldest, disturbances);
    if (is_steady(oldest, disturbances)) settled_steady_.add(oldest);
    recent_.pop_front();
  }
  recent_.push_back(record);
}

StepTimes::Split StepTimes::split(const Disturbances& disturbances) const {
  Split all = settled_;
  for (const StepRecord& record : recent_)
    classify(all, disturbances.without_evaluation(record), disturbances);
  return all;
}

SteadySteps StepTimes::steady_steps(const Disturbances& disturbances) const {
  SteadySteps all = settled_steady_;
  for (const StepRecord& record : recent_) {
    if (is_steady(record, disturbances)) all.add(disturbances.without_evaluation(record));
  }
  return all;
}

}  // namespace profrun::stats
