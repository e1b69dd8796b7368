#include "analysis/findings/parts.hpp"

#include <algorithm>
#include <functional>

#include "analysis/wording.hpp"

namespace profrun::analysis {
namespace {

constexpr const char* outside_phases = "time outside the phases";

double excess(const Difference& part) { return part.here - part.elsewhere; }

double mean_over(const JobProfile& job, const std::vector<size_t>& ranks,
                 const std::function<double(const RankProfile&)>& value) {
  double sum = 0;
  for (const size_t rank : ranks) sum += value(job.ranks[rank]);
  return sum / static_cast<double>(ranks.size());
}

Parts parts_of(const JobProfile& job, const std::vector<size_t>& ranks) {
  Parts parts{.rest = mean_over(job, ranks, &RankProfile::rest)};
  for (size_t i = 0; i < parts.phases.size(); ++i) {
    parts.phases[i] =
        mean_over(job, ranks, [&](const RankProfile& rank) { return rank.phases[i]; });
  }
  return parts;
}

/// The range of the program's that differs most, if it accounts for half of `part`.
std::optional<Difference> own_range(const Difference& part, const JobProfile& job,
                                    const std::vector<size_t>& here,
                                    const std::vector<size_t>& elsewhere) {
  Difference own;
  for (const auto& entry : job.ranks[here.front()].stats->ranges) {
    const std::string& name = entry.first;
    if (protocol::from_name<Phase>(name)) continue;
    const auto time = [&](const RankProfile& rank) { return rank.range(name); };
    const Difference range{name_text(name), mean_over(job, here, time),
                           mean_over(job, elsewhere, time)};
    if (excess(range) > excess(own)) own = range;
  }
  return excess(own) > std::max(excess(part) / 2, 0.0) ? std::optional(own) : std::nullopt;
}

}  // namespace

void Parts::add(const Turn& turn, double weight) {
  for (size_t i = 0; i < phases.size(); ++i) phases[i] += weight * turn.phases[i];
  rest += weight * turn.rest();
}

Difference largest_difference(const Parts& here, const Parts& elsewhere, Among among) {
  Difference largest{"work", here.rest, elsewhere.rest};
  bool has_phases = false;
  for (size_t i = 0; i < here.phases.size(); ++i) {
    const auto phase = static_cast<Phase>(i);
    if (phase == Phase::wait || here.phases[i] <= 0) continue;
    has_phases = true;
    const bool is_work =
        phase == Phase::forward || phase == Phase::backward || phase == Phase::optimizer;
    const Difference part{std::string(name_of(phase)), here.phases[i], elsewhere.phases[i]};
    if ((is_work || among == Among::busy) && excess(part) > excess(largest)) largest = part;
  }
  if (has_phases && largest.name == "work") largest.name = outside_phases;
  return largest;
}

Difference largest_difference(const JobProfile& job, const std::vector<size_t>& here,
                              const std::vector<size_t>& elsewhere) {
  const Difference phase =
      largest_difference(parts_of(job, here), parts_of(job, elsewhere), Among::work);
  return protocol::from_name<Phase>(phase.name)
             ? phase
             : own_range(phase, job, here, elsewhere).value_or(phase);
}

std::optional<Difference> range_behind(const Difference& phase, const JobProfile& job,
                                       const std::vector<size_t>& here,
                                       const std::vector<size_t>& elsewhere) {
  return protocol::from_name<Phase>(phase.name) ? own_range(phase, job, here, elsewhere)
                                                : std::nullopt;
}

}  // namespace profrun::analysis
