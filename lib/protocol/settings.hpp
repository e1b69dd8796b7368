#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "protocol/names.hpp"
#include "protocol/rank_set.hpp"

namespace profrun::protocol {

/// What to capture. The launcher writes it beside the pipe for the agents, and into the journal.
struct Settings {
  std::optional<int64_t> start;  ///< The first step of the scheduled window, if there is one.
  std::optional<int64_t> end;    ///< Exclusive.
  RankSet ranks = RankSet::of({0});
  Backend backend = Backend::automatic;
  bool record_shapes = false;
  bool nvtx_ranges = false;
  bool with_stack = false;
  bool with_flops = false;
  bool profile_memory = false;
  int64_t delay_iterations = 0;
  std::optional<int64_t> max_iterations;
  std::string step_range;  ///< The NVTX range that is a step; empty for none.
};

std::string to_json_text(const Settings& settings);
/// Members that are absent keep their defaults, and unknown ones are ignored.
Settings settings_from_json_text(std::string_view text);

/// A warning for each option that was given, and that `backend` does not support.
std::vector<std::string> unsupported_options(const Settings& settings, Backend backend);

}  // namespace profrun::protocol
