#include "stats/series.hpp"

#include <algorithm>
#include <cmath>

namespace profrun::stats {
namespace {

constexpr int64_t max_bins = 512;

}  // namespace

void Series::Bin::operator+=(const Bin& other) {
  sum += other.sum;
  count += other.count;
  min = std::min(min, other.min);
  max = std::max(max, other.max);
  has_non_finite = has_non_finite || other.has_non_finite;
}

void Series::add(int64_t position, double value) {
  constexpr double largest = std::numeric_limits<float>::max();
  const double clamped = std::clamp(value, -largest, largest);
  at(position) += std::isfinite(value) ? Bin{clamped, 1, false, static_cast<float>(clamped),
                                             static_cast<float>(clamped)}
                                       : Bin{.has_non_finite = true};
}

void Series::operator+=(const Series& other) {
  while (shift_ < other.shift_) widen();
  for (size_t bin = 0; bin < other.bins_.size(); ++bin) at(other.start(bin)) += other.bins_[bin];
}

void Series::thin(size_t count) {
  while (bins_.size() > count) widen();
}

Series::Bin& Series::at(int64_t position) {
  const auto index = [&] { return position >> shift_; };
  const auto end = [&] { return first_ + static_cast<int64_t>(bins_.size()); };
  if (bins_.empty()) first_ = index();
  while (std::max(end(), index() + 1) - std::min(first_, index()) > max_bins) widen();
  if (index() < first_) {
    bins_.insert(bins_.begin(), static_cast<size_t>(first_ - index()), Bin{});
    first_ = index();
  }
  if (index() >= end()) bins_.resize(static_cast<size_t>(index() - first_ + 1));
  return bins_[static_cast<size_t>(index() - first_)];
}

void Series::widen() {
  const auto odd = static_cast<size_t>(first_ % 2);
  std::vector<Bin> wider((bins_.size() + odd + 1) / 2);
  for (size_t bin = 0; bin < bins_.size(); ++bin) wider[(bin + odd) / 2] += bins_[bin];
  if (!bins_.empty()) bins_ = std::move(wider);
  first_ /= 2;
  ++shift_;
}

}  // namespace profrun::stats
