#include "analysis/non_finite.hpp"

#include <fmt/format.h>

#include "analysis/wording.hpp"
#include "sys/text.hpp"

namespace profrun::analysis {
namespace {

struct Onset {
  run::Moment when;
  const std::string* name;
  const run::MetricStats* metric;
};

std::optional<Onset> onset_on(const run::Rank& rank) {
  std::optional<Onset> first;
  for (const auto& [stage, stats] : rank.stages) {
    for (const auto& [name, metric] : stats.metrics) {
      const auto& when = metric.first_non_finite;
      if (when && (!first || *when < first->when)) first = {*when, &name, &metric};
    }
  }
  return first;
}

}  // namespace

std::optional<Finding> non_finite(const run::Run& run) {
  std::optional<Onset> first;
  std::vector<int> ranks;
  for (const auto& [number, rank] : run.ranks) {
    const std::optional<Onset> own = onset_on(rank);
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
  // Training steps whose results are not numbers were spent for nothing.
  return Finding{
      Cause::non_finite, ranks,
      in_training ? static_cast<double>(broken) / static_cast<double>(values) : 0,
      fmt::format("{} became NaN or infinite at {}step {}, first on {}; in all, {} of its {} there",
                  name_text(*first->name),
                  in_training ? "" : std::string(name_of(first->when.stage)) + " ",
                  first->when.step, ranks_text(ranks), broken, sys::counted(values, "value")),
      "Run up to that step again under torch.autograd.detect_anomaly(), and check its batch, the "
      "learning rate and the loss scale."};
}

}  // namespace profrun::analysis
