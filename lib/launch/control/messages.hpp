#pragma once

#include <functional>

#include "analysis/failure/hang.hpp"
#include "analysis/rank_status.hpp"
#include "launch/windows/request.hpp"

/// What `profrun ctl` and the launchers say to each other. Each is one line of JSON.
namespace profrun::launch {

struct Request {
  enum class Action { status, stacks, start, stop };

  Action action = Action::status;
  /// With `status`, the window that is about to be ordered, if any.
  std::optional<WindowRequest> window;
  std::string id;  ///< On the board: names the folder for the answers.
  static constexpr std::string_view tag = "request";
  PROFRUN_FIELDS(action, window, id)
};

struct LauncherState {
  std::string node;
  std::vector<analysis::RankStatus> ranks;
  std::vector<std::string> start_up;  ///< Where the processes are that have yet to end a step.
  std::vector<protocol::Order> pending;
  bool is_busy = false;  ///< The request's ranks have a window open or pending.
  bool has_steps = false;
  int64_t next_step = 0;
  double peak_rate = 0;  ///< These two are StepRate's.
  double usual_rate = 0;
  PROFRUN_FIELDS(node, ranks, start_up, pending, is_busy, has_steps, next_step, peak_rate,
                 usual_rate)
};

/// It has the members that the request's action asks for, or else a refusal.
struct Answer {
  std::optional<std::string> refusal;
  LauncherState state;
  WindowOutcome outcome;
  std::vector<analysis::DescribedGroup> groups;
  std::vector<std::string> waits;
  PROFRUN_FIELDS(refusal, state, outcome, groups, waits)
};

/// A handler replies once, now or later, and does not throw.
using Reply = std::function<void(const Answer&)>;
using RequestHandler = std::function<void(const Request&, const Reply&)>;

/// For stacks, the launchers themselves wait for their ranks.
inline constexpr std::chrono::seconds longest_wait_for_stacks{12};

}  // namespace profrun::launch

template <>
inline constexpr std::array<std::string_view, 4>
    profrun::protocol::names_of<profrun::launch::Request::Action> = {"status", "stacks", "start",
                                                                     "stop"};
