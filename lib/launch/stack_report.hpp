#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "launch/wait_graph.hpp"
#include "stats/run.hpp"

namespace profrun::launch {

struct Frame {
  std::string file;
  int line = 0;
  std::string function;
  auto operator<=>(const Frame&) const = default;
};

/// By rank, with the innermost frame first.
using Stacks = std::map<int, std::vector<Frame>>;

/// One thread's frames from a dump of Python's faulthandler, without profrun's own.
std::vector<Frame> parse_stack(const std::string& dump, uint64_t thread);

struct Diagnosis {
  std::vector<std::string> lines;  ///< Equal stacks once, with their ranks.
  std::vector<std::string> waits;  ///< Who waits for whom, as the flight recorder has it.
  std::optional<int> odd_rank;
  std::string conclusion;  ///< Names the odd rank and its line, if there is one.
  /// Of the odd rank, or else of the first. With these, one launcher's view is set against
  /// another's.
  std::string place;
  bool waits_for_others = true;
};

/// Why some ranks cannot take another step. That outweighs any stack.
using Conditions = std::map<int, std::string>;
/// This one does so only if the others wait for it: the rank may simply be done.
inline constexpr const char* has_exited = "has exited";

Diagnosis diagnose(const Stacks& stacks, const stats::Run& run, const Conditions& conditions = {},
                   const WaitGraph& graph = {});

}  // namespace profrun::launch
