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

struct Failure {
  int rank = 0;
  std::string reason;  ///< "exit", "signal", "exception" or "hang".
  std::string message;
  std::vector<std::string> details;  ///< Lines: the traceback, and other failed ranks.
  bool is_consequence = false;       ///< The cause seems to be on another node.
  std::string place;                 ///< For a hang: the rank's file and line.
  std::optional<Time> gave_up_at{};  ///< When the rank ended, if a timeout may be why.
  Cause cause{};
  PROFRUN_FIELDS(rank, reason, message, details, is_consequence, place, gave_up_at, cause)
};

}  // namespace profrun::store

template <>
inline constexpr std::array<std::string_view, 11>
    profrun::protocol::names_of<profrun::store::FailureKind> = {
        "unknown",     "code",  "crash",   "memory",   "gpu-memory", "resources",
        "out-of-step", "stuck", "network", "hardware", "preempted"};
