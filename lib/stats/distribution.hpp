#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "protocol/event.hpp"

namespace profrun::stats {

using protocol::Seconds;

/// A number of durations, and their sum.
struct Tally {
  int64_t count = 0;
  Seconds total{};

  void add(Seconds time) {
    ++count;
    total += time;
  }
  void operator+=(const Tally& other) {
    count += other.count;
    total += other.total;
  }
  [[nodiscard]] Seconds mean() const { return total / static_cast<double>(count); }
};

/// Durations in bounded memory. Percentiles are exact for the first 1,024, then within 0.2%.
class Distribution {
 public:
  Distribution();
  Distribution(const Distribution& other);
  Distribution(Distribution&&) noexcept;
  Distribution& operator=(Distribution&&) noexcept;
  ~Distribution();

  void add(Seconds time);

  [[nodiscard]] const Tally& tally() const { return tally_; }
  [[nodiscard]] Seconds max() const { return max_; }
  /// By the nearest-rank method. The distribution must not be empty.
  [[nodiscard]] Seconds percentile(int percent) const;

 private:
  struct Histogram;

  Tally tally_;
  Seconds min_ = Seconds::max();
  Seconds max_{};
  std::vector<double> exact_;
  std::unique_ptr<Histogram> histogram_;
};

}  // namespace profrun::stats
