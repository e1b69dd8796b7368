#include "stats/memory_stats.hpp"

#include <algorithm>

namespace profrun::stats {

void Trend::add(const Point& point) {
  constexpr int64_t max_points = 96;
  // The last point is only the latest reading, until it is far enough from the one before.
  const size_t size = points_.size();
  if (size > 1 && points_[size - 1].time - points_[size - 2].time < least_gap_) points_.pop_back();
  points_.push_back(point);
  if (std::ssize(points_) <= max_points) return;
  least_gap_ = std::max((point.time - points_.front().time) / (max_points / 2), store::Time(1));
  std::vector<Point> kept = {points_.front()};
  for (const Point& each : points_) {
    if (each.time - kept.back().time >= least_gap_ && std::ssize(kept) < max_points / 2)
      kept.push_back(each);
  }
  if (kept.back().time != point.time) kept.push_back(point);
  points_ = std::move(kept);
}

void Trend::thin(size_t count) {
  if (points_.size() <= count) return;
  std::vector<Point> kept(count);
  for (size_t i = 0; i < count; ++i) kept[i] = points_[i * (points_.size() - 1) / (count - 1)];
  points_ = std::move(kept);
}

void MemoryStats::add(const store::RankMemory& reading, store::Time time, int64_t position) {
  resident.add({time, position, static_cast<double>(reading.resident)});
  workers.add({time, position, static_cast<double>(reading.workers)});
  descriptors.add({time, position, static_cast<double>(reading.descriptors)});
  peak_resident = std::max(peak_resident.value_or(0), reading.peak_resident);
  peak_workers = std::max(peak_workers.value_or(0), reading.workers);
  peak_descriptors = std::max(peak_descriptors.value_or(0), reading.descriptors);
  descriptor_limit = reading.descriptor_limit;
}

}  // namespace profrun::stats
