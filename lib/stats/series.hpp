#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <vector>

#include "sys/fields.hpp"

namespace profrun::stats {

/// A value over the steps, for charts, in bounded memory. Bins double in width as the run grows,
/// and keep their extremes, so that no spike is lost.
class Series {
 public:
  struct Bin {
    double sum = 0;
    uint64_t count : 63 = 0;  ///< How many values were finite.
    bool has_non_finite : 1 = false;
    float min = std::numeric_limits<float>::infinity();
    float max = -std::numeric_limits<float>::infinity();

    void operator+=(const Bin& other);
    [[nodiscard]] double mean() const { return sum / static_cast<double>(count); }
  };

  void add(int64_t position, double value);
  void operator+=(const Series& other);
  /// Widens the bins until there are no more than `count`, which is at least 2.
  void thin(size_t count);

  [[nodiscard]] const std::vector<Bin>& bins() const { return bins_; }
  /// The position at which a bin begins.
  [[nodiscard]] int64_t start(size_t bin) const {
    return (first_ + static_cast<int64_t>(bin)) * width();
  }
  [[nodiscard]] int64_t width() const { return int64_t{1} << shift_; }

 private:
  Bin& at(int64_t position);
  void widen();

  std::vector<Bin> bins_;
  int64_t first_ = 0;  ///< The start of the first bin, in bin widths.
  unsigned shift_ = 0;
  PROFRUN_FIELDS(bins_, first_, shift_)
};

}  // namespace profrun::stats
