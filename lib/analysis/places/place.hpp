#pragma once

#include <optional>
#include <string>
#include <vector>

#include "sampler/frames.hpp"

namespace profrun::analysis {

/// A line of the user's own code, or of a package where a stack has none of the user's.
struct Place {
  sampler::Frame frame;
  double share = 0;
  /// The user's frames on its commonest stack, innermost first.
  std::vector<sampler::Frame> callers;
  std::string text;             ///< The line's source; empty if it is not known.
  std::optional<int64_t> cell;  ///< As in store::SourceLine.
  /// The library's function in which the line spends most of this time.
  std::optional<sampler::Frame> inside;
  /// Only `inside` says anything: the line is on nearly every sample, as `trainer.fit()` is, or it
  /// only asks a loader for a batch.
  bool is_wrapper = false;
};

/// The most costly first.
using Places = std::vector<Place>;

}  // namespace profrun::analysis
