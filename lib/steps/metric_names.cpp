#include "steps/metric_names.hpp"

#include <algorithm>

namespace profrun::steps {
namespace {

constexpr size_t max_optimizers = 16;

}  // namespace

std::optional<MetricNames::Names> MetricNames::of(Id optimizer) const {
  for (const Entry& entry : entries_) {
    if (entry.is_in_use && entry.optimizer == optimizer) return entry.names;
  }
  return std::nullopt;
}

bool MetricNames::needs_names(Id optimizer, bool has_loss) const {
  // Further optimizers on the same loss add no metrics.
  return !of(optimizer) && (has_loss || std::ranges::none_of(entries_, &Entry::is_in_use));
}

void MetricNames::assign(Id optimizer, bool has_loss, bool may_begin_trial) {
  auto entry = std::ranges::find(entries_, optimizer, &Entry::optimizer);
  // An optimizer that seemed replaced has come back, so the newer one works beside it.
  if (entry == entries_.end()) entry = std::ranges::find(entries_, optimizer, &Entry::replaced);
  if (entry == entries_.end()) {
    entry = std::ranges::find_if(entries_, [&](const Entry& each) {
      const bool is_probes = &each != entries_.data();
      return !each.is_in_use &&
             (each.optimizer == Id::none || may_begin_trial || !has_new_model_ || is_probes);
    });
  }
  if (entry == entries_.end()) {
    if ((!entries_.empty() && !has_loss) || entries_.size() == max_optimizers) return;
    const std::string suffix = entries_.empty() ? "" : "_" + std::to_string(entries_.size());
    entry = entries_.insert(entry, {{"lr" + suffix, "loss" + suffix}});
  }
  if (entry->optimizer != optimizer)
    entry->replaced = entry->replaced == optimizer ? Id::none : entry->optimizer;
  entry->optimizer = optimizer;
  entry->is_in_use = true;
}

void MetricNames::on_optimizer_built(bool has_new_model) {
  has_new_model_ = has_new_model;
  for (Entry& entry : entries_) entry.is_in_use = false;
}

void MetricNames::on_optimizer_gone(Id optimizer) {
  for (Entry& entry : entries_) {
    if (entry.optimizer == optimizer) entry.optimizer = Id::none;
    if (entry.replaced == optimizer) entry.replaced = Id::none;
  }
}

}  // namespace profrun::steps
