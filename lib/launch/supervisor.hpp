#pragma once

#include "launch/ingest/intake.hpp"
#include "launch/ingest/scratch_keeper.hpp"
#include "launch/job.hpp"
#include "launch/process/sentinel.hpp"
#include "launch/process/signals.hpp"
#include "launch/process/terminal.hpp"
#include "protocol/json_fields.hpp"

namespace profrun::launch {

/// What the guardian sets up before it forks the supervisor. Each then has a copy of its own.
struct SupervisorContext {
  const Job& job;
  const store::Claim& claim;
  const Signals& signals;
  const protocol::Scratch& scratch;
  ScratchKeeper scratch_keeper{scratch, protocol::to_json(job.header.settings)};
  Intake intake{scratch, job.header.pipe_ranks.size(), job.secrets};
  Terminal terminal{signals};
  sys::Pipe guardian_pipe = sys::make_pipe();       ///< Becomes readable when the guardian dies.
  sys::Pipe log_pipe = sys::make_pipe(O_NONBLOCK);  ///< Takes the SupervisorLog.
  /// Takes a SignalNotice for each signal. Signals themselves would merge on their way.
  sys::Pipe signal_notices = sys::make_pipe(O_NONBLOCK);
  Sentinel sentinel{};
};

/// Starts the job's processes, follows them to their end, and has the reports written.
/// Gives profrun's exit status.
int supervise(SupervisorContext& context);

}  // namespace profrun::launch
