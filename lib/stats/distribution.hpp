#pragma once

#include <cstdint>
#include <utility>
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
  PROFRUN_FIELDS(count, total)
};

/// Durations in bounded memory. Percentiles are exact for the first 1,024, then within 0.2%.
class Distribution {
 public:
  void add(Seconds time);
  /// Keeps the percentiles in place of the durations, if that is smaller. Add nothing afterwards.
  void freeze();

  [[nodiscard]] const Tally& tally() const { return tally_; }
  [[nodiscard]] Seconds max() const { return max_; }
  /// By the nearest-rank method, for 1 to 100. The distribution must not be empty.
  [[nodiscard]] Seconds percentile(int percent) const;

 private:
  void add_to_bin(double seconds);
  /// How many durations are at or below that percentile.
  [[nodiscard]] int64_t rank_of(int percent) const;

  Tally tally_;
  Seconds min_ = Seconds::max();
  Seconds max_{};
  // Only one of these three is in use.
  std::vector<double> exact_;
  std::vector<std::pair<int, int64_t>> bins_;  ///< The index and count of each that is not empty.
  std::vector<Seconds> percentiles_;
  PROFRUN_FIELDS(tally_, min_, max_, exact_, bins_, percentiles_)
};

}  // namespace profrun::stats
