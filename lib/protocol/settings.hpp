#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "protocol/names.hpp"
#include "protocol/rank_set.hpp"
#include "sys/fields.hpp"

namespace profrun::protocol {

/// What to capture, and how to count. The launcher writes it beside the pipe for the agents, and
/// into the journal.
struct Settings {
  std::optional<int64_t> start;  ///< The first step of the scheduled window, if there is one.
  std::optional<int64_t> end;    ///< Exclusive.
  /// The scheduled window in seconds since the launch, in place of `start` and `end`.
  std::optional<double> start_time;
  std::optional<double> end_time;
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
  std::optional<int64_t> first_step;
  bool resumes_numbering = false;  ///< The first step's number is a restored optimizer's count.
  std::optional<double> peak_tflops;

  /// As the options are spelled.
  static std::string key_of(std::string_view name);
  PROFRUN_FIELDS(start, end, start_time, end_time, ranks, backend, record_shapes, nvtx_ranges,
                 with_stack, with_flops, profile_memory, delay_iterations, max_iterations,
                 step_range, first_step, resumes_numbering, peak_tflops)
};

/// A warning for each option that was given, and that `backend` does not support.
std::vector<std::string> unsupported_options(const Settings& settings, Backend backend);

}  // namespace profrun::protocol
