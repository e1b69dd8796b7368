#include "analysis/findings/non_finite.hpp"

#include <fmt/format.h>

#include "analysis/wording.hpp"
#include "sys/text.hpp"

namespace profrun::analysis {
namespace {

struct Onset {
  stats::Moment when;
  const std::string* name;
  const stats::MetricStats* metric;
};

/// Training steps whose results are not numbers were spent for nothing.
double share_of(const stats::Moment& when, const stats::MetricStats& metric) {
  if (when.stage != protocol::Stage::fit) return 0;
  return static_cast<double>(metric.non_finite) /
         static_cast<double>(metric.finite + metric.non_finite);
}

std::optional<Onset> onset_on(const stats::Rank& rank, double least_share) {
  std::optional<Onset> first;
  for (const auto& [stage, stats] : rank.stages) {
    for (const auto& [name, metric] : stats.metrics) {
      const auto& when = metric.first_non_finite;
      if (!when || share_of(*when, metric) < least_share) continue;
      if (!first || *when < first->when) first = {*when, &name, &metric};
    }
  }
  return first;
}

std::optional<Finding> first_with(const stats::Run& run, double least_share) {
  std::optional<Onset> first;
  std::vector<int> ranks;
  for (const auto& [number, rank] : run.ranks) {
    const std::optional<Onset> own = onset_on(rank, least_share);
    if (!own || (first && own->when > first->when)) continue;
    if (!first || own->when < first->when) {
      first = own;
      ranks.clear();
    }
    ranks.push_back(number);
  }
  if (!first) return std::nullopt;
  const bool in_training = first->when.stage == protocol::Stage::fit;
  const int64_t broken = first->metric->non_finite;
  const int64_t values = first->metric->finite + broken;
  return Finding{
      Cause::non_finite, ranks, share_of(first->when, *first->metric),
      fmt::format("{} became NaN or infinite at {}step {}, first on {}; in all, {} of its {} there",
                  name_text(*first->name),
                  in_training ? "" : std::string(name_of(first->when.stage)) + " ",
                  first->when.step, ranks_text(ranks), broken, sys::counted(values, "value")),
      "Run up to that step again under torch.autograd.detect_anomaly(), and check its batch, the "
      "learning rate and the loss scale."};
}

}  // namespace

Findings non_finite(const stats::Run& run) {
  const std::optional<Finding> first = first_with(run, 0);
  if (!first) return {};
  const std::optional<Finding> worse = first_with(run, 2 * first->cost + least_cost);
  return worse && worse->message != first->message ? Findings{*first, *worse} : Findings{*first};
}

}  // namespace profrun::analysis
