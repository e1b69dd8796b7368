#pragma once

#include <array>
#include <map>
#include <set>
#include <vector>

#include "store/readings.hpp"

/// The stack samples of a run, in bounded memory.
namespace profrun::stats {

using sampler::Gil;
using sampler::NodeId;
using store::Role;

enum class RunPart : uint8_t {
  startup,  ///< With the first step.
  steady,
  evaluation,
  capture,  ///< Steps that a window disturbed.
  shutdown,
  unknown,
};

struct SampleKey {
  NodeId stack = 0;
  Role role = Role::main;
  RunPart part = RunPart::steady;
  Gil gil = Gil::held;
  std::optional<protocol::Phase> phase;
  auto operator<=>(const SampleKey&) const = default;
  PROFRUN_FIELDS(stack, role, part, gil, phase)
};

struct SampleWeight {
  double count = 0;
  double seconds = 0;

  void operator+=(const SampleWeight& other) {
    count += other.count;
    seconds += other.seconds;
  }
};

/// One rank's samples. Once it is full, the rarest lose their stacks, and the totals stay whole.
class SampleTable {
 public:
  void add(const SampleKey& key, const SampleWeight& weight);
  /// Keeps about `count` entries. The rarer stacks are drawn by lot, with chances that follow their
  /// time, so shares get coarser and stay unbiased. The totals of each state stay whole.
  void thin(size_t count, unsigned seed);
  [[nodiscard]] auto begin() const { return weights_.begin(); }
  [[nodiscard]] auto end() const { return weights_.end(); }

 private:
  std::map<SampleKey, SampleWeight> weights_;
  PROFRUN_FIELDS(weights_)
};

/// The main threads' steady seconds by stack and step, over all ranks. Bins double in width as the
/// run grows.
class SamplesByStep {
 public:
  static constexpr int64_t bin_count = 32;
  using Bins = std::array<float, bin_count>;

  void add(NodeId stack, int64_t step, double seconds);
  /// Each stack's seconds in the bins that hold the steps from `first` through `last`.
  [[nodiscard]] std::map<NodeId, double> between(int64_t first, int64_t last) const;
  /// `ids` gives the id that each of the other's stacks has here.
  void add(const SamplesByStep& other, const std::vector<NodeId>& ids);
  /// The rarest lose their stacks, until there are no more than `count`.
  void thin(size_t count);
  [[nodiscard]] const std::map<NodeId, Bins>& stacks() const { return stacks_; }

 private:
  [[nodiscard]] int64_t bin_of(int64_t step) const;
  void widen();

  std::map<NodeId, Bins> stacks_;
  std::optional<int64_t> first_step_;
  unsigned shift_ = 0;
  PROFRUN_FIELDS(stacks_, first_step_, shift_)
};

struct StackSamples {
  static constexpr size_t max_problems = 8;

  sampler::CallTree tree;
  std::map<int, SampleTable> ranks;
  SamplesByStep by_step;
  std::set<std::string> problems;
  std::map<std::pair<std::string, int>, store::SourceLine> lines;  ///< By file and line.

  /// Of the other's tree, this takes only the stacks that have samples.
  void add(const StackSamples& other);
  void add(const store::SourceLine& line);
  PROFRUN_FIELDS(tree, ranks, by_step, problems, lines)
};

}  // namespace profrun::stats
