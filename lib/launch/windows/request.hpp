#pragma once

#include "protocol/event.hpp"
#include "protocol/settings.hpp"

namespace profrun::launch {

/// An edge of a window: a step or a time. With neither, the window opens at once, or stays open
/// until it is stopped.
struct WindowEdge {
  std::optional<int64_t> step;
  std::optional<protocol::Seconds> time;  ///< Since the launch, unless it is relative.
  /// Whether it counts from the job's next step, for a start; or from the opening, for an end.
  bool is_relative = false;
  PROFRUN_FIELDS(step, time, is_relative)
};

/// A window, whether `profrun ctl`, a `profile` event, --capture-slow or a time asks for it.
struct WindowRequest {
  protocol::RankSet ranks;
  WindowEdge from;
  WindowEdge until;
  PROFRUN_FIELDS(ranks, from, until)
};

/// As in vLLM, the window opens at once with a delay of 0, and else with the step that is the
/// delay-th to begin. A length of 0 is no limit.
inline WindowRequest on_demand(protocol::RankSet ranks, int64_t delay,
                               std::optional<int64_t> length) {
  return {std::move(ranks),
          {.step = delay > 0 ? std::optional(delay - 1) : std::nullopt, .is_relative = true},
          {.step = length > 0 ? length : std::nullopt, .is_relative = true}};
}

/// What a launcher has made of a request to start or to stop.
struct WindowOutcome {
  bool is_ordered = false;
  bool is_for_other_nodes = false;
  std::string text;
  PROFRUN_FIELDS(is_ordered, is_for_other_nodes, text)
};

inline constexpr const char* start_ignored =
    "start was ignored: a window is already open or pending";
inline constexpr const char* stop_ignored = "stop was ignored: no window is open or pending";

/// A start or a stop at a step that one launcher has chosen for all. Of those with the same
/// subject, the first on the board holds.
struct JobOrder {
  std::string subject;
  bool is_start = true;
  WindowRequest window;
  static constexpr std::string_view tag = "job_order";
  PROFRUN_FIELDS(subject, is_start, window)
};

}  // namespace profrun::launch
