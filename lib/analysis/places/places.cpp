#include "analysis/places/places.hpp"

#include <algorithm>

namespace profrun::analysis {
namespace {

constexpr size_t max_places = 5;
constexpr size_t max_hot_spots = 20;
constexpr size_t max_callers = 16;

struct Line {
  double seconds = 0;
  NodeId commonest = 0;
  double seconds_of_commonest = 0;
};
using Lines = std::map<sampler::FrameId, Line>;

Lines lines_of(const StackTraits& traits, const StackTimes& times) {
  std::map<NodeId, double> by_place;
  for (const auto& [stack, seconds] : times.seconds) {
    if (stack != 0) by_place[traits.place_of(stack)] += seconds;
  }
  Lines lines;
  for (const auto& [place, seconds] : by_place) {
    Line& line = lines[traits.tree()[place].frame];
    if (seconds > line.seconds_of_commonest) line = {line.seconds, place, seconds};
    line.seconds += seconds;
  }
  return lines;
}

/// Leaves out the lines that are small beside the first, by the factor `least`.
Places ranked(const StackTraits& traits, const Lines& lines, double share_per_second, size_t limit,
              double least) {
  std::vector<Line> sorted;
  for (const auto& [frame, line] : lines) {
    if (line.seconds > 0) sorted.push_back(line);
  }
  std::ranges::stable_sort(sorted, std::greater(), &Line::seconds);
  Places places;
  for (const Line& line : sorted) {
    if (places.size() == limit || line.seconds < least * sorted.front().seconds) break;
    Place& place = places.emplace_back(
        Place{traits.tree().frame_of(line.commonest), line.seconds * share_per_second});
    for (NodeId caller = traits.caller_of(line.commonest);
         caller != 0 && place.callers.size() < max_callers; caller = traits.caller_of(caller)) {
      place.callers.push_back(traits.tree().frame_of(caller));
    }
  }
  return places;
}

}  // namespace

void StackTimes::add(const StackTimes& other, double factor) {
  for (const auto& [stack, time] : other.seconds) seconds[stack] += factor * time;
  total += {factor * other.total.count, factor * other.total.seconds};
}

Places places_of(const StackTraits& traits, const StackTimes& times, double whole) {
  if (times.total.seconds <= 0) return {};
  return ranked(traits, lines_of(traits, times), whole / times.total.seconds, max_places, 0.05);
}

Places places_of_excess(const StackTraits& traits, const StackTimes& more, const StackTimes& less,
                        double whole) {
  Lines lines = lines_of(traits, more);
  for (const auto& [frame, line] : lines_of(traits, less)) lines[frame].seconds -= line.seconds;
  double excess = 0;
  for (const auto& [frame, line] : lines) excess += std::max(line.seconds, 0.0);
  return excess > 0 ? ranked(traits, lines, whole / excess, max_places, 0.2) : Places();
}

Places hot_spots(const StackTraits& traits, const stats::StackSamples& samples,
                 std::optional<int> rank) {
  const auto is_main = [](const stats::SampleKey& key) { return key.role == stats::Role::main; };
  StackTimes times;
  if (rank) {
    times.add_if(samples, *rank, is_main);
  } else {
    for (const auto& [number, table] : samples.ranks) times.add_if(samples, number, is_main);
  }
  if (times.total.seconds <= 0) return {};
  return ranked(traits, lines_of(traits, times), 1 / times.total.seconds, max_hot_spots, 0);
}

}  // namespace profrun::analysis
