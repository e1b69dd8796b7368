#pragma once

#include "launch/intake.hpp"
#include "launch/job.hpp"
#include "launch/scratch_keeper.hpp"
#include "launch/signals.hpp"
#include "launch/terminal.hpp"

namespace profrun::launch {

/// How long the job gets to end once one half of the launcher has been killed.
inline constexpr std::chrono::seconds grace_when_killed{2};

/// What the guardian hands to the supervisor.
struct SupervisorContext {
  const Job& job;
  const store::Claim& claim;
  Reporter& reporter;
  Intake& intake;
  ScratchKeeper& scratch;
  const Signals& signals;
  Terminal& terminal;
  int log_pipe;       ///< Takes the SupervisorLog.
  int guardian_pipe;  ///< Becomes readable when the guardian dies.
};

/// Starts the job's processes, follows them to their end, and has the reports written.
/// Gives profrun's exit status.
int supervise(const SupervisorContext& context);

}  // namespace profrun::launch
