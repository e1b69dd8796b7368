#include "steps/metric_names.hpp"

#include <algorithm>

namespace profrun::steps {
namespace {

constexpr size_t max_optimizers = 16;

/// `parameters` of the first must be sorted. A model that is built anew, as for each fold, has the
/// old one's shapes, and the old optimizer may not have been collected yet.
bool is_same_model(const Model& one, const Model& other) {
  return one.hash_of_shapes == other.hash_of_shapes ||
         std::ranges::any_of(other.parameters, [&](Id parameter) {
           return std::ranges::binary_search(one.parameters, parameter);
         });
}

}  // namespace

std::optional<MetricNames::Names> MetricNames::of(Id optimizer) const {
  for (const Entry& entry : entries_) {
    if (entry.is_in_use && entry.optimizer == optimizer) return entry.names;
  }
  return std::nullopt;
}

bool MetricNames::needs_model(Id optimizer, bool has_loss) const {
  // Further optimizers on the same loss add no metrics.
  return !of(optimizer) && (has_loss || std::ranges::none_of(entries_, &Entry::is_in_use));
}

void MetricNames::assign(Id optimizer, Model model, bool has_loss) {
  std::ranges::sort(model.parameters);
  auto entry = std::ranges::find(entries_, optimizer, &Entry::optimizer);
  if (entry == entries_.end()) {
    entry = std::ranges::find_if(entries_, [&](const Entry& each) {
      return !each.is_in_use && (each.optimizer == Id::none || is_same_model(model, each.model));
    });
  }
  if (entry == entries_.end()) {
    if ((!entries_.empty() && !has_loss) || entries_.size() == max_optimizers) return;
    const std::string suffix = entries_.empty() ? "" : "_" + std::to_string(entries_.size());
    entry = entries_.insert(entry, {{"lr" + suffix, "loss" + suffix}});
  }
  entry->optimizer = optimizer;
  entry->model = std::move(model);
  entry->is_in_use = true;
}

void MetricNames::on_optimizer_built() {
  for (Entry& entry : entries_) entry.is_in_use = false;
}

void MetricNames::on_optimizer_gone(Id optimizer) {
  for (Entry& entry : entries_) {
    if (entry.optimizer == optimizer) entry.optimizer = Id::none;
  }
}

}  // namespace profrun::steps
