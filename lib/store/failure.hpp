#pragma once

#include <optional>
#include <string>
#include <vector>

#include "protocol/names.hpp"
#include "sampler/frames.hpp"
#include "store/record.hpp"

namespace profrun::store {

enum class FailureKind {
  unknown,
  code,
  crash,
  memory,
  gpu_memory,
  resources,
  out_of_step,
  stuck,
  network,
  hardware,
  preempted,
};

/// The innermost frame of the user's own code in a stack, or else the innermost.
struct FailurePlace {
  sampler::Frame frame;
  std::vector<sampler::Frame> callers;  ///< The user's, innermost first.
  std::string source;                   ///< The text of the line, if it could be read.
  PROFRUN_FIELDS(frame, callers, source)
};

/// Why a job failed, as far as the evidence shows.
struct Cause {
  FailureKind kind = FailureKind::unknown;
  std::vector<int> ranks;  ///< Those at fault. Empty if none stands out.
  std::vector<FailurePlace> where;
  std::optional<bool> retry_could_help;
  std::vector<std::string> explanation;  ///< The evidence, what it does not prove, and what to do.
  PROFRUN_FIELDS(kind, ranks, where, retry_could_help, explanation)
};

enum class FailureReason { exit, signal, exception, hang };

/// How the process ended at which a failure first showed.
struct ProcessEnd {
  std::optional<int> rank;        ///< None for a command that only starts the ranks.
  std::optional<int64_t> step;    ///< The step under way.
  bool lacks_first_step = false;  ///< Other ranks had ended a step, and this one had not.
  std::optional<int> wait_status;
  std::optional<int> stop_signal;  ///< If it ended because profrun was told to stop the job.
  std::string error;
  std::string traceback;
  PROFRUN_FIELDS(rank, step, lacks_first_step, wait_status, stop_signal, error, traceback)
};

/// A time in which no rank has ended a step.
struct Silence {
  protocol::Seconds length{};
  bool is_since_launch = false;
  PROFRUN_FIELDS(length, is_since_launch)
};

/// A time in which profrun held a rank up, to open or close a window.
struct WindowStall {
  int rank = 0;
  Time began{};
  std::optional<Time> ended;  ///< None if it goes on, or the rank was killed in it.
  PROFRUN_FIELDS(rank, began, ended)
};

/// The evidence of a failure. report/failure_text.hpp puts it into words.
struct Failure {
  int rank = 0;
  FailureReason reason = FailureReason::exit;
  std::optional<ProcessEnd> end;
  std::optional<Silence> silence;  ///< If profrun stopped the job as hung.
  std::string conclusion;  ///< What the stacks of a hung job show, or why it could not start.
  std::vector<std::string> waits;  ///< Who waits for whom, according to the flight recorder.
  std::vector<int> absent_ranks;   ///< Those that did not come to a collective that timed out.
  std::vector<int> later_ranks;    ///< Those that ended because of this failure.
  std::optional<WindowStall> window_stall;  ///< If that made a rank time out.
  bool is_consequence = false;              ///< The cause seems to be on another node.
  std::string place;                        ///< For a hang: the rank's file and line.
  std::optional<Time> gave_up_at;           ///< When the rank ended, if a timeout may be why.
  Cause cause;
  /// Stored runs of earlier releases have these two in place of the evidence.
  std::string message;
  std::vector<std::string> details;
  PROFRUN_FIELDS(rank, reason, end, silence, conclusion, waits, absent_ranks, later_ranks,
                 window_stall, is_consequence, place, gave_up_at, cause, message, details)
};

}  // namespace profrun::store

template <>
inline constexpr std::array<std::string_view, 11>
    profrun::protocol::names_of<profrun::store::FailureKind> = {
        "unknown",     "code",  "crash",   "memory",   "gpu-memory", "resources",
        "out-of-step", "stuck", "network", "hardware", "preempted"};
template <>
inline constexpr std::array<std::string_view, 4>
    profrun::protocol::names_of<profrun::store::FailureReason> = {"exit", "signal", "exception",
                                                                  "hang"};
