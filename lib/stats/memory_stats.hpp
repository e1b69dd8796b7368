#pragma once

#include <optional>
#include <vector>

#include "store/readings.hpp"
#include "store/record.hpp"

namespace profrun::stats {

/// The readings of one quantity over a rank's latest attempt, thinned evenly in time.
class Trend {
 public:
  struct Point {
    store::Time time{};
    int64_t position = 0;  ///< How far training had got, as in FoldedStep.
    double value = 0;
  };

  void add(const Point& point);
  /// Keeps `count` of the readings, evenly spaced, with the first and the last.
  void thin(size_t count);
  /// In order of time. The last is the latest reading.
  [[nodiscard]] const std::vector<Point>& points() const { return points_; }

 private:
  std::vector<Point> points_;
  store::Time least_gap_{};
  PROFRUN_FIELDS(points_, least_gap_)
};

struct MemoryStats {
  Trend resident;
  Trend workers;
  Trend descriptors;
  Trend gpu_allocated;
  std::optional<int64_t> peak_resident;
  std::optional<int64_t> peak_workers;
  std::optional<int64_t> peak_descriptors;
  int64_t descriptor_limit = 0;

  void add(const store::RankMemory& reading, store::Time time, int64_t position);
  /// A new process starts low again, and its predecessor's growth says nothing of it.
  void forget_trends() { resident = workers = descriptors = gpu_allocated = {}; }
  PROFRUN_FIELDS(resident, workers, descriptors, gpu_allocated, peak_resident, peak_workers,
                 peak_descriptors, descriptor_limit)
};

}  // namespace profrun::stats
