#pragma once

#include <vector>

#include "sampler/frames.hpp"

namespace profrun::analysis {

/// A line of the user's own code, or of a package where a stack has none of the user's.
struct Place {
  sampler::Frame frame;
  double share = 0;
  std::vector<sampler::Frame>
      callers;  ///< The user's frames on its commonest stack, innermost first.
};

/// The most costly first.
using Places = std::vector<Place>;

}  // namespace profrun::analysis
