#pragma once

#include <set>

#include "analysis/places/stack_traits.hpp"
#include "launch/monitor/sample_batch.hpp"
#include "launch/monitor/source_lines.hpp"
#include "protocol/scratch.hpp"

namespace profrun::launch {

/// Quotes each of the user's lines once, when it first is the place of a sample.
class SampledLines {
 public:
  SampledLines(const store::Secrets& secrets, protocol::Scratch scratch)
      : source_(secrets), scratch_(std::move(scratch)) {}

  /// `stacks` must cover the batch's tree.
  void add_to(store::Samples& entry, const SampleBatch& batch, const analysis::StackTraits& stacks);

 private:
  /// None for a cell whose text has not come yet.
  std::optional<store::SourceLine> line_of(const sampler::Frame& frame);

  SourceLines source_;
  protocol::Scratch scratch_;
  std::set<sampler::FrameId> seen_;
  std::vector<sampler::FrameId> pending_;
};

}  // namespace profrun::launch
