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
#include "launch/supervisor.hpp"
#include "run/leftovers.hpp"
#include "run/replay.hpp"
#include "sys/files.hpp"

namespace profrun::launch {
namespace {

struct RemovedAtEnd {
  std::filesystem::path path;
  ~RemovedAtEnd() {
    std::error_code ignored;
    if (!run::is_kept({path})) std::filesystem::remove_all(path, ignored);
  }
};

/// Gives the supervisor's wait status.
int relay_signals(pid_t supervisor, const Signals& signals) {
  for (;;) {
    const int signal = ::sigwaitinfo(&signals.handled(), nullptr);
    if (signal > 0 && signal != SIGCHLD) ::kill(supervisor, signal);
    if (signal == SIGTSTP) ::raise(SIGSTOP);
    int status = 0;
    for (pid_t pid = 0; (pid = ::waitpid(-1, &status, WNOHANG)) > 0;) {
      if (pid == supervisor) return status;
    }
  }
}

int clean_up_after(int wait_status, const Mandate& mandate) {
  const int status = sys::shell_status(wait_status);
  run::end_turn(mandate.claim);
  family::sweep(
      std::min<std::chrono::duration<double>>(mandate.job.shutdown_timeout, grace_when_killed));
  mandate.signals.let_stops_through();
  try {
    const Intake::Sink into_spools_only = [](const run::Record&, bool) {};
    mandate.intake.resume();
    while (mandate.intake.drain(into_spools_only)) {
    }
    restore_journal(mandate.claim);
    const protocol::Scratch scratch{mandate.job.header.scratch};
    write_sequel(mandate.claim, scratch);
    const auto own_run = [&] { return run::replay(std::vector{mandate.claim.journal_path}); };
    run::Run run = own_run();
    if (!run.ending) {
      mandate.intake.add(run::Ending{status, std::nullopt, false}, into_spools_only);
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

int launch(Job job, const run::Claim& claim, Reporter& reporter) {
  const Signals signals;
  const RemovedAtEnd directory{sys::make_private_directory("profrun-")};
  const protocol::Scratch scratch{directory.path};
  job.header.scratch = scratch.root;
  if (job.placement && !job.placement->master_port) job.placement->master_port = free_port();
  sys::replace_file(scratch.settings(), protocol::to_json_text(job.header.settings));
  Intake intake(scratch, job.header.pipe_ranks.size());
  sys::Pipe lifeline = sys::make_pipe();
  const Mandate mandate{job, claim, reporter, intake, signals, lifeline.read.get()};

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
  if (!std::filesystem::exists(scratch.settings())) return sys::shell_status(status);
  return clean_up_after(status, mandate);
}

}  // namespace profrun::launch
