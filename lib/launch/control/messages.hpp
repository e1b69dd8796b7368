#pragma once

#include <functional>

#include "analysis/failure/hang.hpp"
#include "analysis/rank_status.hpp"

/// What `profrun ctl` and a launcher say to each other. Each is one line of JSON, and the readers
/// throw std::exception for any other text.
namespace profrun::launch {

struct Request {
  /// Those of `profrun ctl`, which are answered with text; or "state" for a LauncherState, or
  /// "stack-groups" for a HangDiagnosis.
  std::string action;
  std::optional<std::string> ranks;
  std::optional<int64_t> delay_iterations;
  std::optional<int64_t> max_iterations;
  std::optional<double> duration;  ///< In seconds.
  /// Where a window opens or closes, as `profrun ctl` has chosen for all launchers.
  std::optional<int64_t> at_step;
  std::string id;  ///< On the board: names the folder for the answers.
};

/// What `profrun ctl` needs of each launcher to speak for the whole job.
struct LauncherState {
  std::string node;
  std::vector<analysis::RankStatus> ranks;
  std::string start_up;  ///< These two are whole lines.
  std::string pending;
  bool is_busy = false;  ///< The request's ranks have a window open or pending.
  bool has_steps = false;
  int64_t next_step = 0;
  double peak_rate = 0;  ///< These two are steps a second, of late.
  double mean_rate = 0;
};

/// A handler replies once, now or later. What it throws goes back as a refusal.
using Reply = std::function<void(std::string)>;
using RequestHandler = std::function<void(const Request&, const Reply&)>;

/// The first character of an answer. The text, or the cause of the refusal, follows it.
inline constexpr char accepted = '+';
inline constexpr char refused = '-';

std::string to_line(const Request& request);
std::string to_line(const LauncherState& state);
/// Only its groups and its waits.
std::string to_line(const analysis::HangDiagnosis& diagnosis);

Request request_from(const std::string& line);
LauncherState state_from(const std::string& line);
analysis::HangDiagnosis diagnosis_from(const std::string& line);

}  // namespace profrun::launch
