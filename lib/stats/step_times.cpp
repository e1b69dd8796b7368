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
  settle_all_but(max_recent - 1, disturbances);
  recent_.push_back(record);
}

void StepTimes::settle_all_but(size_t steps, const Disturbances& disturbances) {
  for (; recent_.size() > steps; recent_.pop_front()) {
    const StepRecord oldest = disturbances.without_evaluation(recent_.front());
    classify(settled_, oldest, disturbances);
    if (is_steady(oldest, disturbances)) settled_steady_.add(oldest);
    horizon_.extend({oldest.id(), oldest.key()});
  }
}

void StepTimes::thin(size_t steps, const Disturbances& disturbances) {
  settle_all_but(steps, disturbances);
  settled_steady_.thin(steps);
}

void StepTimes::freeze(size_t steps, const Disturbances& disturbances) {
  settle_all_but(0, disturbances);
  settled_steady_.thin(steps);
  settled_.steady.freeze();
  settled_.others.freeze();
}

StepTimes::Split StepTimes::split(const Disturbances& disturbances) const {
  Split all = settled_;
  for (const StepRecord& record : recent_)
    classify(all, disturbances.without_evaluation(record), disturbances);
  return all;
}

std::shared_ptr<const SteadySteps> StepTimes::steady_steps(const Disturbances& disturbances) const {
  if (recent_.empty()) return {std::shared_ptr<void>(), &settled_steady_};
  const auto all = std::make_shared<SteadySteps>(settled_steady_);
  for (const StepRecord& record : recent_) {
    if (is_steady(record, disturbances)) all->add(disturbances.without_evaluation(record));
  }
  return all;
}

}  // namespace profrun::stats
