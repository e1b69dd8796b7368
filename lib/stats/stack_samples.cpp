#include "stats/stack_samples.hpp"

#include <algorithm>
#include <numeric>
#include <random>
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

void SampleTable::thin(size_t count, unsigned seed) {
  if (weights_.size() <= count) return;
  // Each role has a budget, since idle threads and workers would outweigh the main thread.
  std::map<Role, double> totals;
  for (const auto& [key, weight] : weights_) totals[key.role] += weight.seconds;
  /// Light samples are pooled, and one of them, drawn by weight, stands for the pool.
  struct Pool {
    SampleKey drawn;
    double seconds = 0;
  };
  std::map<SampleKey, Pool> pools;  // By the key without its stack.
  std::minstd_rand random(seed + 1);
  for (const auto& [key, weight] : std::exchange(weights_, {})) {
    const double budget = static_cast<double>(count) / (key.role == Role::main ? 1 : 4);
    const double least = totals[key.role] / budget;
    if (weight.seconds >= least) {
      weights_[key] += weight;
      continue;
    }
    Pool& pool = pools[{0, key.role, key.part, key.gil, key.phase}];
    pool.seconds += weight.seconds;
    if (std::generate_canonical<double, 30>(random) * pool.seconds <= weight.seconds)
      pool.drawn = key;
    // A pool counts as one sample, which is what its evidence is worth.
    if (pool.seconds >= least) weights_[pool.drawn] += {1, std::exchange(pool.seconds, 0)};
  }
  for (const auto& [state, pool] : pools) {
    if (pool.seconds > 0) weights_[pool.drawn] += {1, pool.seconds};
  }
}

int64_t SamplesByStep::bin_of(int64_t step) const {
  return std::max<int64_t>(step - first_step_.value_or(0), 0) >> shift_;
}

void SamplesByStep::widen() {
  for (auto& [stack, bins] : stacks_) {
    Bins wider{};
    for (size_t bin = 0; bin < bins.size(); ++bin) wider[bin / 2] += bins[bin];
    bins = wider;
  }
  ++shift_;
}

void SamplesByStep::add(NodeId stack, int64_t step, double seconds) {
  first_step_ = first_step_.value_or(step);
  while (bin_of(step) >= bin_count) widen();
  stacks_[stack][static_cast<size_t>(bin_of(step))] += static_cast<float>(seconds);
  thin(max_entries);
}

void SamplesByStep::add(const SamplesByStep& other, const std::vector<NodeId>& ids) {
  if (!other.first_step_) return;
  first_step_ = first_step_.value_or(*other.first_step_);
  while (shift_ < other.shift_) widen();
  const int64_t width = int64_t{1} << other.shift_;
  for (const auto& [stack, bins] : other.stacks_) {
    for (int64_t middle = *other.first_step_ + width / 2; const float seconds : bins) {
      if (seconds > 0) add(ids.at(stack), middle, seconds);
      middle += width;
    }
  }
}

void SamplesByStep::thin(size_t count) {
  const auto total = [](const Bins& bins) { return std::reduce(bins.begin(), bins.end()); };
  while (stacks_.size() > count) {
    for (const auto& [rare, bins] : extract_lightest(stacks_, total)) {
      Bins& unknown = stacks_[0];
      std::ranges::transform(unknown, bins, unknown.begin(), std::plus());
    }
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

void StackSamples::add(const store::SourceLine& line) {
  if (lines.size() < sampler::Frames::capacity) lines.try_emplace({line.file, line.line}, line);
}

void StackSamples::add(const StackSamples& other) {
  std::vector<bool> is_used(other.tree.size());
  for (const auto& [stack, bins] : other.by_step.stacks()) is_used.at(stack) = true;
  for (const auto& [rank, table] : other.ranks) {
    for (const auto& [key, weight] : table) is_used.at(key.stack) = true;
  }
  for (auto node = static_cast<NodeId>(other.tree.size() - 1); node > 0; --node) {
    if (is_used[node]) is_used[other.tree[node].parent] = true;
  }
  std::vector<sampler::CallTree::Position> positions(other.tree.size());
  std::vector<NodeId> ids(other.tree.size());
  std::vector<sampler::FrameId> frames(other.tree.frames.size());
  for (NodeId node = 1; node < other.tree.size(); ++node) {
    const auto [parent, frame] = other.tree[node];
    if (!is_used[node]) continue;
    if (frames[frame] == 0) frames[frame] = tree.frames.intern(other.tree.frames[frame]);
    positions[node] = tree.child(positions[parent], frames[frame]);
    ids[node] = positions[node].node;
  }
  for (const auto& [rank, table] : other.ranks) {
    SampleTable& own = ranks[rank];
    for (const auto& [key, weight] : table)
      own.add({ids[key.stack], key.role, key.part, key.gil, key.phase}, weight);
  }
  by_step.add(other.by_step, ids);
  for (const auto& [key, line] : other.lines) add(line);
  for (const std::string& problem : other.problems) {
    if (problems.size() < max_problems) problems.insert(problem);
  }
}

}  // namespace profrun::stats
