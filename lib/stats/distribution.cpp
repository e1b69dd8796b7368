#include "stats/distribution.hpp"

#include <algorithm>
#include <utility>

#include <boost/histogram/axis/regular.hpp>

namespace profrun::stats {
namespace {

constexpr size_t max_exact = 1024;
constexpr int percents = 100;

/// Bins are 0.4% wide, from a nanosecond to the protocol's longest duration.
const auto& axis() {
  using Axis = boost::histogram::axis::regular<double, boost::histogram::axis::transform::log>;
  static const Axis bins(10400, 1e-9, 1.001e9);
  return bins;
}

}  // namespace

void Distribution::add(Seconds time) {
  tally_.add(time);
  min_ = std::min(min_, time);
  max_ = std::max(max_, time);
  if (bins_.empty() && exact_.size() < max_exact) return exact_.push_back(time.count());
  for (const double earlier : std::exchange(exact_, {})) add_to_bin(earlier);
  add_to_bin(time.count());
}

void Distribution::add_to_bin(double seconds) {
  const int index = axis().index(std::max(seconds, 1e-12));
  auto bin = std::ranges::lower_bound(bins_, index, {}, &std::pair<int, int64_t>::first);
  if (bin == bins_.end() || bin->first != index) bin = bins_.emplace(bin, index, 0);
  ++bin->second;
}

void Distribution::freeze() {
  if (exact_.size() + 2 * bins_.size() <= percents) return;
  std::ranges::sort(exact_);
  std::vector<Seconds> all;
  all.reserve(percents);
  for (int percent = 1; percent <= percents; ++percent) {
    all.push_back(exact_.empty() ? percentile(percent)
                                 : Seconds(exact_.at(static_cast<size_t>(rank_of(percent) - 1))));
  }
  percentiles_ = std::move(all);
  exact_ = decltype(exact_)();
  bins_ = decltype(bins_)();
}

int64_t Distribution::rank_of(int percent) const {
  return std::max<int64_t>(1, (tally_.count * percent + 99) / 100);
}

Seconds Distribution::percentile(int percent) const {
  if (!percentiles_.empty()) return percentiles_.at(static_cast<size_t>(percent - 1));
  const int64_t rank = rank_of(percent);
  if (!exact_.empty()) {
    std::vector<double> values = exact_;
    std::ranges::nth_element(values, values.begin() + rank - 1);
    return Seconds(values[static_cast<size_t>(rank - 1)]);
  }
  int64_t seen = 0;
  for (const auto& [index, count] : bins_) {
    seen += count;
    if (seen < rank || index == axis().size()) continue;
    return index < 0 ? min_ : std::clamp(Seconds(axis().value(index + 0.5)), min_, max_);
  }
  return max_;
}

}  // namespace profrun::stats
