#pragma once

#include <compare>
#include <cstdint>

#include "protocol/names.hpp"

namespace profrun::stats {

/// Identifies a step in the same way on all ranks. Numbers alone repeat: after a restart, and in
/// each fit() of a process.
struct StepId {
  uint32_t attempt = 0;  ///< Rises each time the rank's process is started again.
  uint32_t lap = 0;      ///< Rises with each fit(), and when the steps start from the beginning.
  protocol::Stage stage = protocol::Stage::fit;
  int64_t step = 0;
  auto operator<=>(const StepId&) const = default;

  /// Another step of the same lap.
  [[nodiscard]] StepId with_step(int64_t number) const { return {attempt, lap, stage, number}; }
  PROFRUN_FIELDS(attempt, lap, stage, step)
};

}  // namespace profrun::stats
