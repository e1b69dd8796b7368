#pragma once

#include <optional>

#include "analysis/compare/run_digest.hpp"

namespace profrun::analysis {

using Side = std::vector<RunDigest>;

struct SpeedChange {
  double change;  ///< How much slower the processor was for the new runs; -0.1 is 10% faster.
  double blind;   ///< A change of all phases alike, up to this, would be taken for the processor's.
};

struct Equalized {
  std::optional<SpeedChange> speed;  ///< None if the steps were left as they were.
  double doubt = 0;                  ///< The share of a step that the processor may still explain.
};

/// Rewrites the steps of both sides as if the processor had kept the base's usual speed, and other
/// work had kept off it. On shared machines that speed differs between runs by more than most
/// regressions do.
///
/// A step's speed is that of its middle compute phase, so a change in any one phase stays whole. It
/// does nothing unless the agent's probe bears the difference out, and the steps come out steadier.
Equalized equalize_speed(Side& base, Side& fresh);

}  // namespace profrun::analysis
