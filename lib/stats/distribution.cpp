#include "stats/distribution.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include <boost/histogram/axis/regular.hpp>
#include <boost/histogram/histogram.hpp>
#include <boost/histogram/unlimited_storage.hpp>

namespace profrun::stats {
namespace {

constexpr size_t max_exact = 1024;

}  // namespace

/// Bins are 0.4% wide, from a nanosecond to the protocol's longest duration.
struct Distribution::Histogram {
  using Axis = boost::histogram::axis::regular<double, boost::histogram::axis::transform::log>;
  boost::histogram::histogram<std::tuple<Axis>> bins{std::tuple(Axis(10400, 1e-9, 1.001e9))};

  void add(double seconds) { bins(std::max(seconds, 1e-12)); }
};

Distribution::Distribution() = default;
Distribution::Distribution(Distribution&&) noexcept = default;
Distribution& Distribution::operator=(Distribution&&) noexcept = default;
Distribution::~Distribution() = default;

Distribution::Distribution(const Distribution& other)
    : tally_(other.tally_),
      min_(other.min_),
      max_(other.max_),
      exact_(other.exact_),
      histogram_(other.histogram_ ? std::make_unique<Histogram>(*other.histogram_) : nullptr) {}

void Distribution::add(Seconds time) {
  tally_.add(time);
  min_ = std::min(min_, time);
  max_ = std::max(max_, time);
  if (!histogram_ && exact_.size() == max_exact) {
    histogram_ = std::make_unique<Histogram>();
    for (const double earlier : std::exchange(exact_, {})) histogram_->add(earlier);
  }
  if (histogram_) {
    histogram_->add(time.count());
  } else {
    exact_.push_back(time.count());
  }
}

Seconds Distribution::percentile(int percent) const {
  const int64_t rank = std::max<int64_t>(1, (tally_.count * percent + 99) / 100);
  if (!histogram_) {
    std::vector<double> values = exact_;
    std::ranges::nth_element(values, values.begin() + rank - 1);
    return Seconds(values[static_cast<size_t>(rank - 1)]);
  }
  const auto& axis = histogram_->bins.axis();
  double seen = 0;
  for (int bin = -1; bin < axis.size(); ++bin) {
    seen += static_cast<double>(histogram_->bins.at(bin));
    if (seen < static_cast<double>(rank)) continue;
    return bin < 0 ? min_ : std::clamp(Seconds(axis.value(bin + 0.5)), min_, max_);
  }
  return max_;
}

}  // namespace profrun::stats
