#include "stats/stack_samples.hpp"

#include <algorithm>
#include <numeric>
#include <vector>

namespace profrun::stats {
namespace {

constexpr size_t max_entries = 2048;

/// Takes the lightest quarter out of a full table.
template <typename Table, typename Weigh>
Table extract_lightest(Table& table, const Weigh& weigh) {
  std::vector<typename Table::iterator> entries;
  entries.reserve(table.size());
  for (auto each = table.begin(); each != table.end(); ++each) entries.push_back(each);
  std::ranges::stable_sort(entries, {}, [&](const auto& each) { return weigh(each->second); });
  Table lightest;
  for (size_t i = 0; i < entries.size() / 4; ++i) lightest.insert(table.extract(entries[i]));
  return lightest;
}

}  // namespace

void SampleTable::add(const SampleKey& key, const SampleWeight& weight) {
  weights_[key] += weight;
  if (weights_.size() <= max_entries) return;
  for (const auto& [rare, its_weight] :
       extract_lightest(weights_, [](const SampleWeight& each) { return each.seconds; })) {
    weights_[{0, rare.role, rare.part, rare.gil, rare.phase}] += its_weight;
  }
}

int64_t SamplesByStep::bin_of(int64_t step) const {
  return std::max<int64_t>(step - first_step_.value_or(0), 0) >> shift_;
}

void SamplesByStep::add(NodeId stack, int64_t step, double seconds) {
  first_step_ = first_step_.value_or(step);
  for (; bin_of(step) >= bin_count; ++shift_) {
    for (auto& [each, bins] : stacks_) {
      Bins wider{};
      for (size_t bin = 0; bin < bins.size(); ++bin) wider[bin / 2] += bins[bin];
      bins = wider;
    }
  }
  stacks_[stack][static_cast<size_t>(bin_of(step))] += static_cast<float>(seconds);
  if (stacks_.size() <= max_entries) return;
  const auto total = [](const Bins& bins) { return std::reduce(bins.begin(), bins.end()); };
  for (const auto& [rare, bins] : extract_lightest(stacks_, total)) {
    Bins& unknown = stacks_[0];
    std::ranges::transform(unknown, bins, unknown.begin(), std::plus());
  }
}

std::map<NodeId, double> SamplesByStep::between(int64_t first, int64_t last) const {
  std::map<NodeId, double> seconds;
  for (const auto& [stack, bins] : stacks_) {
    for (int64_t bin = bin_of(first); bin <= std::min(bin_of(last), bin_count - 1); ++bin)
      seconds[stack] += bins[static_cast<size_t>(bin)];
  }
  return seconds;
}

}  // namespace profrun::stats
