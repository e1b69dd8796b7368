#include <span>

#include "analysis/findings/rules.hpp"
#include "analysis/statistics.hpp"
#include "analysis/to_vector.hpp"

namespace profrun::analysis::rules {
namespace {

using Of = MemoryGrowth::Of;
using Points = std::vector<stats::Trend::Point>;

constexpr size_t stretches = 4;

/// One reading for each step, without those of the warm-up and of the shutdown.
Points during_training(const stats::Trend& trend) {
  Points points;
  for (const stats::Trend::Point& point : trend.points()) {
    if (points.empty() || point.position > points.back().position) points.push_back(point);
  }
  if (points.empty()) return points;
  const int64_t first = points.front().position;
  const int64_t last = points.back().position;
  std::erase_if(points, [&](const stats::Trend::Point& point) {
    return point.position <= first + (last - first) / 10 || point.position == last;
  });
  return points;
}

/// Growth is steady if the least reading rises from each quarter of the run to the next. A cache
/// that fills, a single large allocation and workers that start anew each epoch do not do that.
std::optional<MemoryGrowth> steady_growth(const stats::Trend& trend, Of of) {
  const Points points = during_training(trend);
  if (points.size() < 2 * stretches) return std::nullopt;
  std::array<stats::Trend::Point, stretches> floors;
  for (size_t i = 0; i < stretches; ++i) {
    const size_t begin = points.size() * i / stretches;
    floors[i] = std::ranges::min(
        std::span(points).subspan(begin, points.size() * (i + 1) / stretches - begin), {},
        &stats::Trend::Point::value);
  }
  const auto slope = [](const stats::Trend::Point& from, const stats::Trend::Point& to) {
    return (to.value - from.value) / static_cast<double>(to.position - from.position);
  };
  const double usual = slope(floors.front(), floors.back());
  for (size_t i = 1; i < stretches; ++i) {
    if (!(slope(floors[i - 1], floors[i]) > std::max(usual / 3, 0.0))) return std::nullopt;
  }
  const stats::Trend::Point& last = points.back();
  const MemoryGrowth growth{of, floors.front().value, last.value,
                            Seconds(last.time - floors.front().time).count(),
                            last.position - floors.front().position};
  const double least = of == Of::descriptors ? min_grown_descriptors : min_grown_bytes;
  const double risen =
      std::min(growth.last - growth.first, usual * static_cast<double>(growth.steps));
  return risen >= least && growth.time > 0 ? std::optional(growth) : std::nullopt;
}

const stats::Trend& trend_of(const stats::MemoryStats& memory, Of of) {
  if (of == Of::rank) return memory.resident;
  if (of == Of::workers) return memory.workers;
  return of == Of::gpu ? memory.gpu_allocated : memory.descriptors;
}

std::optional<double> room_left(const stats::Rank& rank, const MemoryGrowth& growth) {
  if (growth.of == Of::descriptors)
    return static_cast<double>(rank.memory.descriptor_limit) - growth.last;
  if (growth.of != Of::gpu) return rank.limits.memory_left;
  if (!rank.device.total_memory) return std::nullopt;
  return static_cast<double>(*rank.device.total_memory) -
         rank.facts.gpu_peak_allocated_bytes.value_or(growth.last);
}

double rate_of(const MemoryGrowth& growth) { return (growth.last - growth.first) / growth.time; }

/// For each batch that was the largest so far, the share of the run that came before it. None
/// unless the backward pass grew too: a graph also grows from kept losses that are summed.
std::vector<double> larger_batches(const JobProfile& job) {
  const std::vector<double> backward = to_vector(job.steps, [](const JobStep& step) {
    return step.mean([](const StepRecord& record) { return record.phases[Phase::backward]; });
  });
  const size_t quarter = backward.size() / stretches;
  if (quarter == 0 || median(std::span(backward).last(quarter)) <
                          (1 + min_cost) * median(std::span(backward).first(quarter)))
    return {};
  std::vector<double> shares;
  double largest = 0;
  for (size_t i = 0; i < job.steps.size(); ++i) {
    const double size = job.steps[i].mean(&StepRecord::batch_size);
    if (size > largest)
      shares.push_back(static_cast<double>(i) / static_cast<double>(job.steps.size()));
    largest = std::max(largest, size);
  }
  return shares;
}

/// Whether most of the growth came within a reading of a batch that was the largest so far.
bool is_due_to_batches(const stats::Trend& trend, const std::vector<double>& larger) {
  const Points points = during_training(trend);
  const auto share_at = [&](size_t index) {
    const int64_t first = trend.points().front().position;
    return static_cast<double>(points[std::min(index, points.size() - 1)].position - first) /
           static_cast<double>(trend.points().back().position - first);
  };
  double explained = 0;
  for (size_t i = 1; i < points.size(); ++i) {
    const auto next = std::ranges::lower_bound(larger, share_at(std::max<size_t>(i, 2) - 2));
    if (next != larger.end() && *next <= share_at(i + 1))
      explained += points[i].value - points[i - 1].value;
  }
  return 2 * explained > points.back().value - points.front().value;
}

std::optional<MemoryGrowth> leak_of(const stats::MemoryStats& memory, Of of,
                                    const std::vector<double>& larger) {
  const stats::Trend& trend = trend_of(memory, of);
  const std::optional<MemoryGrowth> growth = steady_growth(trend, of);
  return growth && (of == Of::descriptors || !is_due_to_batches(trend, larger)) ? growth
                                                                                : std::nullopt;
}

/// Compiling and capturing take memory too, for as long as they go on.
bool is_growth_explained(const Input& input, const stats::Rank& rank) {
  const stats::StageStats* fit = rank.stage(protocol::Stage::fit);
  int64_t captured = 0;
  for (const stats::Window& window : rank.windows) captured += window.end() - window.start();
  return fit == nullptr || 2 * captured > fit->steps ||
         rank.clock.compile_in_steps.count() > input.time.parts[TimeUse::steps];
}

}  // namespace

/// Growth costs no time until it ends the job. Its cost is the share of the memory that it makes
/// up.
Matches memory_growth(const Input& input) {
  constexpr double day = 86'400;
  const std::vector<double> larger = larger_batches(input.job);
  Matches matches;
  for (const Of of : {Of::rank, Of::workers, Of::gpu, Of::descriptors}) {
    std::map<int, MemoryGrowth> by_rank;
    for (const auto& [number, rank] : input.run.ranks) {
      if (of == Of::rank && is_growth_explained(input, rank)) continue;
      if (const auto growth = leak_of(rank.memory, of, larger)) by_rank[number] = *growth;
    }
    if (by_rank.empty()) continue;
    auto [worst, growth] = *std::ranges::max_element(
        by_rank, {}, [](const auto& each) { return rate_of(each.second); });
    const stats::Rank& rank = input.run.ranks.at(worst);
    std::vector<int> ranks;
    double rate = 0;  // The ranks of a host share its memory.
    for (const auto& [number, each] : by_rank) {
      ranks.push_back(number);
      const bool shares_limit =
          (of == Of::rank || of == Of::workers) && input.run.ranks.at(number).host == rank.host;
      if (number == worst || shares_limit) rate += rate_of(each);
    }
    if (const auto room = room_left(rank, growth)) growth.time_left = std::max(*room, 0.0) / rate;
    growth.is_cgroups_limit = rank.limits.is_cgroups_limit;
    const double cost = 1 - growth.first / growth.last;
    if (cost >= min_cost || growth.time_left.value_or(day) < day)
      matches.push_back({ranks, cost, growth});
  }
  return matches;
}

}  // namespace profrun::analysis::rules
