#include "analysis/failure/out_of_step.hpp"

#include <fmt/format.h>

#include "analysis/wording.hpp"

namespace profrun::analysis {

std::string out_of_step_advice(const std::vector<int>& odd,
                               const std::map<int, LoaderState>& loaders) {
  std::vector<int> exhausted;
  std::optional<int> running;
  for (const auto& [rank, loader] : loaders) {
    if (loader.is_exhausted) {
      exhausted.push_back(rank);
    } else {
      running = rank;
    }
  }
  if (running && !exhausted.empty()) {
    const int64_t had = loaders.at(exhausted.front()).batches;
    const int64_t others = loaders.at(*running).batches;
    if (had < others) {
      return fmt::format(
          "The loader of {} ended after {} batches, and rank {} has taken {}. Give all ranks "
          "equally many, as a "
          "DistributedSampler does, or train within DDP's join().",
          ranks_text(exhausted), had, *running, others);
    }
    return fmt::format(
        "The loader of {} ended after {} batches, with rank {} still at its {}: a batch was "
        "skipped without its "
        "collectives. Decide to skip on all ranks together.",
        ranks_text(exhausted), had, *running, ordinal_text(others));
  }
  if (odd.empty())
    return "Every rank must make the same calls in the same order. Look for a branch that only "
           "some take.";
  return fmt::format(
      "Every rank must make the same calls in the same order. Look for a branch that only {} took; "
      "to run a DDP model "
      "on one rank, call model.module.",
      ranks_text(odd));
}

store::Cause cause_of_early_finish(const std::vector<int>& finished,
                                   std::vector<store::FailurePlace> where,
                                   const std::map<int, LoaderState>& loaders) {
  return {.kind = store::FailureKind::out_of_step,
          .ranks = finished,
          .where = std::move(where),
          .retry_could_help = false,
          .explanation = {fmt::format("{} had finished without an error, while others still called "
                                      "collectives at that line.",
                                      ranks_text(finished)),
                          out_of_step_advice(finished, loaders)}};
}

}  // namespace profrun::analysis
