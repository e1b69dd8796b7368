#pragma once

#include "analysis/trace/cover.hpp"
#include "analysis/trace/nesting.hpp"
#include "sampler/frames.hpp"

namespace profrun::analysis {

/// Kernels, copies and memsets, sorted by start.
using Work = std::vector<const trace::Span*>;

/// What the host was in. An id is 0 where the trace does not say.
struct HostActivity {
  trace::NameId call = 0;    ///< A CUDA call, an operator, or a Python function.
  trace::NameId parent = 0;  ///< The outermost operator around a CUDA call.
  trace::NameId range = 0;
  trace::NameId frames = 0;  ///< A Python frame of the program's, or a call stack.

  auto operator<=>(const HostActivity&) const = default;
};

/// The host's side of a trace, arranged to be asked about a moment.
struct HostTimeline {
  HostTimeline(const trace::Trace& of, const Launches& its_launches);

  /// Around a span of the host's.
  [[nodiscard]] HostActivity around(const trace::Span& span) const;
  /// The innermost spans that fill at least half of `time`. The thread of `launch`, which may be
  /// null, is searched first.
  [[nodiscard]] HostActivity during(Interval time, const trace::Span* launch) const;
  /// Of the innermost span of `nesting` around the launch of `work`; 0 if the trace lacks either.
  [[nodiscard]] trace::NameId name_around_launch(const Nesting& nesting,
                                                 const trace::Span& work) const;

  /// "aten::stack in data", or nothing.
  [[nodiscard]] std::string text_of(const HostActivity& activity) const;
  /// Its file is empty if the trace has no line of the program's.
  [[nodiscard]] sampler::Frame place_of(const HostActivity& activity) const;

  const trace::Trace& trace;
  const Launches& launches;
  Nesting steps;
  Nesting ranges;
  Nesting calls;  ///< Operators and CUDA calls.
  Nesting frames;

 private:
  [[nodiscard]] trace::NameId users_frame(const Nesting::Node* innermost) const;

  std::vector<bool> is_users_;  ///< By the id of a frame's name.
};

}  // namespace profrun::analysis
