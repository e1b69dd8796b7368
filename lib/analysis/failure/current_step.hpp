#pragma once

#include <optional>

#include "stats/run.hpp"

namespace profrun::analysis {

/// The training step that the rank is in. None if it has finished no step.
inline std::optional<int64_t> current_step(const stats::Run& run, int rank) {
  const auto found = run.ranks.find(rank);
  const stats::StageStats* fit =
      found != run.ranks.end() ? found->second.stage(protocol::Stage::fit) : nullptr;
  return fit != nullptr ? std::optional(fit->last_step + 1) : std::nullopt;
}

}  // namespace profrun::analysis
