#include "stats/pending_steps.hpp"

namespace profrun::stats {
namespace {

/// More steps than an agent lets its host run ahead of the GPU.
constexpr size_t max_pending = 32'768;

}  // namespace

std::optional<PendingStep> PendingSteps::add(int64_t ticket, const PendingStep& step) {
  const auto [known, is_new] = by_ticket_.try_emplace(ticket, step);
  if (!is_new) return std::exchange(known->second, step);
  if (by_ticket_.size() <= max_pending) return std::nullopt;
  return by_ticket_.extract(by_ticket_.begin()).mapped();
}

std::optional<PendingStep> PendingSteps::take_metric(int64_t ticket) {
  const auto found = by_ticket_.find(ticket);
  if (found == by_ticket_.end() || found->second.metrics == 0) return std::nullopt;
  const PendingStep step = found->second;
  if (--found->second.metrics == 0 && !step.host_record) by_ticket_.erase(found);
  return step;
}

std::optional<PendingStep> PendingSteps::take_time(int64_t ticket) {
  const auto found = by_ticket_.find(ticket);
  if (found == by_ticket_.end() || !found->second.host_record) return std::nullopt;
  const PendingStep step = found->second;
  found->second.host_record.reset();
  if (step.metrics == 0) by_ticket_.erase(found);
  return step;
}

void PendingSteps::forget(protocol::Stage stage) {
  std::erase_if(by_ticket_, [&](const auto& entry) { return entry.second.id.stage == stage; });
}

}  // namespace profrun::stats
