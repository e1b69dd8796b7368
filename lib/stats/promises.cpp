#include "stats/promises.hpp"

namespace profrun::stats {
namespace {

/// More than an agent lets its host run ahead.
constexpr size_t max_promises = 32'768;

}  // namespace

std::optional<Promises::Promise> Promises::add(int64_t ticket, const Promise& promise) {
  const auto [known, is_new] = by_ticket_.try_emplace(ticket, promise);
  if (!is_new) return std::exchange(known->second, promise);
  if (by_ticket_.size() <= max_promises) return std::nullopt;
  return by_ticket_.extract(by_ticket_.begin()).mapped();
}

std::optional<Promises::Promise> Promises::take_metric(int64_t ticket) {
  const auto found = by_ticket_.find(ticket);
  if (found == by_ticket_.end() || found->second.metrics == 0) return std::nullopt;
  const Promise promise = found->second;
  if (--found->second.metrics == 0 && !promise.host_sample) by_ticket_.erase(found);
  return promise;
}

std::optional<Promises::Promise> Promises::take_time(int64_t ticket) {
  const auto found = by_ticket_.find(ticket);
  if (found == by_ticket_.end() || !found->second.host_sample) return std::nullopt;
  const Promise promise = found->second;
  found->second.host_sample.reset();
  if (promise.metrics == 0) by_ticket_.erase(found);
  return promise;
}

void Promises::forget(protocol::Stage stage) {
  std::erase_if(by_ticket_, [&](const auto& entry) { return entry.second.id.stage == stage; });
}

}  // namespace profrun::stats
