#include "analysis/places/places.hpp"

#include <algorithm>
#include <ranges>

namespace profrun::analysis {
namespace {

constexpr size_t max_places = 5;
constexpr size_t max_hot_spots = 20;
constexpr size_t max_callers = 16;

/// A library's function is worth naming if it has this share of a line's time.
constexpr double min_inside_share = 0.15;

using Function = std::pair<std::string_view, std::string_view>;  ///< Its file, and its name.
using NodeTimes = std::map<NodeId, double>;

struct Line {
  double seconds = 0;  ///< Less that of any samples that it is compared with.
  NodeTimes stacks;
};
using Lines = std::map<sampler::FrameId, Line>;

double sum_of(const NodeTimes& seconds) {
  double sum = 0;
  for (const auto& [node, time] : seconds) sum += time;
  return sum;
}

NodeId heaviest(const NodeTimes& seconds) {
  return std::ranges::max_element(seconds, {}, [](const auto& each) { return each.second; })->first;
}

Lines lines_of(const StackTraits& traits, const StackTimes& times) {
  Lines lines;
  for (const auto& [stack, seconds] : times.seconds) {
    if (stack == 0) continue;
    Line& line = lines[traits.tree()[traits.place_of(stack)].frame];
    line.seconds += seconds;
    line.stacks[stack] = seconds;
  }
  return lines;
}

/// The functions of packages that the user's line has called, the innermost first.
std::vector<std::pair<Function, NodeId>> callees_of(const StackTraits& traits, NodeId stack) {
  std::vector<std::pair<Function, NodeId>> callees;
  const NodeId user = traits[stack].user;
  for (NodeId node = stack; user != 0 && node != user; node = traits.tree()[node].parent) {
    const sampler::Frame& frame = traits.tree().frame_of(node);
    if (traits[node].package == node && (traits.innermost(node).traits & forwarding) == 0)
      callees.push_back({{frame.file, frame.function}, node});
  }
  return callees;
}

/// Gives each of a line's stacks to its innermost function that has a fair share of the line's
/// time. The result has the nodes of each such function, the costliest function first.
std::vector<NodeTimes> functions_inside(const StackTraits& traits, const NodeTimes& stacks) {
  std::map<Function, double> totals;
  for (const auto& [stack, seconds] : stacks) {
    std::set<Function> seen;
    for (const auto& [function, node] : callees_of(traits, stack))
      totals[function] += seen.insert(function).second ? seconds : 0;
  }
  const double least = min_inside_share * sum_of(stacks);
  std::map<Function, NodeTimes> groups;
  for (const auto& [stack, seconds] : stacks) {
    const auto callees = callees_of(traits, stack);
    const auto found = std::ranges::find_if(
        callees, [&](const auto& each) { return totals[each.first] >= least; });
    if (found != callees.end()) groups[found->first][found->second] += seconds;
  }
  std::vector<NodeTimes> sorted;
  for (auto& [function, nodes] : groups) {
    if (sum_of(nodes) >= least / 3) sorted.push_back(std::move(nodes));
  }
  std::ranges::stable_sort(sorted, std::greater(), sum_of);
  return sorted;
}

/// One place, or for a line that is a wrapper, one for each function inside it.
void add_places(Places& places, const StackTraits& traits, const Line& line, double share) {
  NodeTimes by_place;
  for (const auto& [stack, seconds] : line.stacks) by_place[traits.place_of(stack)] += seconds;
  const NodeId node = heaviest(by_place);
  Place place{traits.tree().frame_of(node), share};
  for (NodeId caller = traits.caller_of(node); caller != 0 && place.callers.size() < max_callers;
       caller = traits.caller_of(caller)) {
    place.callers.push_back(traits.tree().frame_of(caller));
  }
  if (const store::SourceLine* source = traits.source_of(node))
    std::tie(place.text, place.cell) = std::tie(source->text, source->cell);

  const std::vector<NodeTimes> functions = functions_inside(traits, line.stacks);
  const double all = sum_of(line.stacks);
  double in_libraries = 0;
  for (const NodeTimes& function : functions) in_libraries += sum_of(function);
  if (2 * in_libraries < all) return places.push_back(place);
  place.is_wrapper = traits.spans_training(node) || traits[heaviest(line.stacks)].calls(fetching);
  for (const NodeTimes& function : functions) {
    place.inside = traits.tree().frame_of(heaviest(function));
    if (!place.is_wrapper) return places.push_back(place);
    place.share = share * sum_of(function) / all;
    places.push_back(place);
  }
}

/// Leaves out the lines that are small beside the first, by the factor `least`.
Places ranked(const StackTraits& traits, const Lines& lines, double share_per_second, size_t limit,
              double least) {
  std::vector<const Line*> sorted;
  for (const auto& [frame, line] : lines) {
    if (line.seconds > 0) sorted.push_back(&line);
  }
  std::ranges::stable_sort(sorted, std::greater(), &Line::seconds);
  Places places;
  for (const Line* line : sorted | std::views::take(limit)) {
    if (line->seconds < least * sorted.front()->seconds) break;
    add_places(places, traits, *line, line->seconds * share_per_second);
  }
  std::ranges::stable_sort(places, std::greater(), &Place::share);
  places.resize(std::min(places.size(), limit));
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
