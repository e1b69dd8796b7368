// The launcher is two processes, so that either can be killed. The one that the user started is the
// guardian: it forks the supervisor, passes signals to it, and cleans up if it dies.

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "launch/archive.hpp"
#include "launch/console.hpp"
#include "launch/environment.hpp"
#include "launch/family.hpp"
#include "launch/job.hpp"
#include "launch/spawn.hpp"
#include "launch/stand_in.hpp"
#include "launch/supervisor.hpp"
#include "stats/leftovers.hpp"
#include "stats/replay.hpp"
#include "sys/files.hpp"

namespace profrun::launch {
namespace {

struct RemovedAtEnd {
  std::filesystem::path path;
  ~RemovedAtEnd() {
    std::error_code ignored;
    if (!stats::is_kept({path})) std::filesystem::remove_all(path, ignored);
  }
};

/// Gives the supervisor's wait status.
int relay_signals(pid_t supervisor, const Signals& signals) {
  for (;;) {
    siginfo_t info{};
    const int signal = ::sigwaitinfo(&signals.handled(), &info);
    // The value tells a key from a process's request.
    if (signal > 0 && signal != SIGCHLD)
      ::sigqueue(supervisor, signal, {.sival_int = info.si_code == SI_KERNEL ? 1 : 0});
    if (signal == SIGTSTP) ::raise(SIGSTOP);
    if (int status = 0; ::waitpid(supervisor, &status, WNOHANG) > 0) return status;
  }
}

int clean_up_after(int wait_status, const SupervisorContext& mandate, const Roster& roster) {
  const int status = sys::shell_status(wait_status);
  store::unlock_directory(mandate.claim);
  // Whoever kills the supervisor means to end the job. A fault of ours must not.
  const bool was_killed = WIFSIGNALED(wait_status) && WTERMSIG(wait_status) == SIGKILL;
  const auto sweep = [&] {
    family::sweep(
        std::min<std::chrono::duration<double>>(mandate.job.shutdown_timeout, grace_when_killed));
  };
  if (was_killed) sweep();
  try {
    mandate.scratch.repair(mandate.intake.open_files());
    mandate.intake.resume();
    const std::optional<store::Ending> ending =
        was_killed ? std::nullopt : stand_in(mandate, roster);
    if (!was_killed && !ending) sweep();
    mandate.terminal.take_back();
    mandate.signals.let_stops_through();
    const Intake::Sink into_spools_only = [](const store::Record&, int) {};
    while (mandate.intake.drain(into_spools_only)) {
    }
    if (ending) mandate.intake.add(*ending, into_spools_only);
    restore_journal(mandate.claim);
    const protocol::Scratch scratch{mandate.job.header.scratch};
    write_sequel(mandate.claim, scratch);
    const auto own_run = [&] { return stats::replay(std::vector{mandate.claim.journal_path}); };
    stats::Run run = own_run();
    if (!run.ending) {
      mandate.intake.add(store::Ending{status, std::nullopt, false}, into_spools_only);
      write_sequel(mandate.claim, scratch);
      run = own_run();
    }
    run.is_whole_job = mandate.job.header.launchers == 1;
    const int gate = mandate.reporter.conclude(run, true);
    if (!run.ending) return status;
    return run.ending->exit_code != 0 ? run.ending->exit_code : gate;
  } catch (const std::exception& error) {
    print_message(std::string("the launcher died, and its run could not be saved: ") +
                  error.what());
    return status;
  }
}

}  // namespace

int launch(Job job, const store::Claim& claim, Reporter& reporter) {
  const Signals signals;
  make_room_for_ranks(job.header.pipe_ranks.size());
  const RemovedAtEnd directory{sys::make_private_directory("profrun-")};
  const protocol::Scratch scratch{directory.path};
  job.header.scratch = scratch.root;
  if (job.placement && !job.placement->master_port) job.placement->master_port = free_port();
  ScratchKeeper keeper(scratch, protocol::to_json_text(job.header.settings));
  Intake intake(scratch, job.header.pipe_ranks.size(), job.secrets);
  Terminal terminal(signals);
  sys::Pipe lifeline = sys::make_pipe();
  const sys::Pipe roster = sys::make_pipe();
  for (const int end : {roster.read.get(), roster.write.get()}) ::fcntl(end, F_SETFL, O_NONBLOCK);
  const SupervisorContext mandate{job,
                                  claim,
                                  reporter,
                                  intake,
                                  keeper,
                                  signals,
                                  terminal,
                                  roster.write.get(),
                                  lifeline.read.get()};

  family::adopt_orphans();
  const pid_t supervisor = sys::fork_with([&] {
    lifeline.write = {};
    try {
      return supervise(mandate);
    } catch (const std::exception& error) {
      print_message(std::string("the launcher failed: ") + error.what());
      return exit_cannot_set_up;
    }
  });
  const int status = relay_signals(supervisor, signals);
  const Roster told = Roster::read(roster.read.get());
  return told.is_closed ? sys::shell_status(status) : clean_up_after(status, mandate, told);
}

}  // namespace profrun::launch
