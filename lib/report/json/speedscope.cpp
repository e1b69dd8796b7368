#include <fmt/format.h>

#include <algorithm>

#include "report/json/common.hpp"
#include "report/reports.hpp"

namespace profrun::report {
namespace {

using sampler::NodeId;
using stats::Role;

constexpr size_t max_ranks = 32;

/// Numbers the frames that the profiles use.
class SharedFrames {
 public:
  explicit SharedFrames(const analysis::StackTraits& stacks) : stacks_(stacks) {}

  /// The outermost frame comes first. A worker's stack begins where its process did.
  Json stack_json(NodeId stack) {
    std::vector<size_t> indices = {index_of(stacks_.tree()[stack].frame)};
    for (NodeId node = stack; stacks_.tree()[node].parent != 0 &&
                              (stacks_.innermost(node).traits & analysis::process_start) == 0;) {
      node = stacks_.tree()[node].parent;
      indices.push_back(index_of(stacks_.tree()[node].frame));
    }
    std::ranges::reverse(indices);
    return indices;
  }

  [[nodiscard]] const Json& frames() const { return frames_; }

 private:
  size_t index_of(sampler::FrameId id) {
    const auto [known, is_new] = indices_.try_emplace(id, frames_.size());
    if (is_new) {
      const sampler::Frame& frame = stacks_.tree().frames[id];
      frames_.push_back({{"name", frame.function}, {"file", frame.file}, {"line", frame.line}});
    }
    return known->second;
  }

  const analysis::StackTraits& stacks_;
  std::map<sampler::FrameId, size_t> indices_;
  Json frames_ = Json::array();
};

Json profile_json(const std::string& name, const analysis::StackTimes& times,
                  SharedFrames& shared) {
  Json samples = Json::array();
  Json weights = Json::array();
  double total = 0;
  for (const auto& [stack, seconds] : times.seconds) {
    samples.push_back(shared.stack_json(stack));
    weights.push_back(in_seconds(seconds));
    total += in_seconds(seconds);
  }
  return {{"type", "sampled"},
          {"name", name},
          {"unit", "seconds"},
          {"startValue", 0},
          {"endValue", total},
          {"samples", std::move(samples)},
          {"weights", std::move(weights)}};
}

}  // namespace

std::string speedscope_json(const Assessment& assessment) {
  const stats::StackSamples& samples = assessment.run.samples;
  // In a large job, the ranks that the findings name come before the lowest.
  std::set<int> ranks;
  const auto add = [&](int rank) {
    if (ranks.size() < max_ranks) ranks.insert(rank);
  };
  for (const analysis::Finding& finding : assessment.diagnosis.findings)
    std::ranges::for_each(finding.ranks, add);
  for (const auto& [rank, table] : samples.ranks) add(rank);

  SharedFrames shared(assessment.stacks);
  Json profiles = Json::array();
  for (const int rank : ranks) {
    for (const auto& kind : {std::pair{Role::main, "main thread"},
                             {Role::worker, "workers"},
                             {Role::thread, "other threads"}}) {
      analysis::StackTimes times;
      times.add_if(samples, rank,
                   [&](const stats::SampleKey& key) { return key.role == kind.first; });
      if (!times.seconds.empty())
        profiles.push_back(
            profile_json(fmt::format("rank {}, {}", rank, kind.second), times, shared));
    }
  }
  const Json file = {{"$schema", "https://www.speedscope.app/file-format-schema.json"},
                     {"name", "profrun " + assessment.run.header.run_id},
                     {"exporter", "profrun"},
                     {"shared", {{"frames", shared.frames()}}},
                     {"profiles", std::move(profiles)}};
  return file.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace profrun::report
