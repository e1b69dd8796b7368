// The launcher is two processes, so that either can be killed. The one that the user started is the
// guardian: it forks the supervisor, passes signals to it, and cleans up if it dies.

#include <sys/wait.h>
#include <unistd.h>

#include <boost/scope_exit.hpp>

#include "launch/output/console.hpp"
#include "launch/process/environment.hpp"
#include "launch/process/process_tree.hpp"
#include "launch/process/spawn.hpp"
#include "launch/recovery.hpp"
#include "sys/files.hpp"

namespace profrun::launch {
namespace {

/// Passes signals on until the supervisor ends, and gives its wait status.
int relay_signals(pid_t supervisor, const SupervisorContext& context, SupervisorLog& log,
                  int& sigterms) {
  for (;;) {
    siginfo_t info{};
    const int signal = ::sigwaitinfo(&context.signals.handled(), &info);
    if (signal > 0 && signal != SIGCHLD) {
      context.signal_notices.send(SignalNotice{signal, SignalNotice::Receiver::guardian,
                                               Signals::is_key(signal, info.si_code)});
    }
    sigterms += signal == SIGTERM ? 1 : 0;
    log.read(context.log_pipe);
    // The supervisor reads no notices while it is stopped, nor while it writes the last reports.
    if (signal == SIGCONT || (log.is_job_over && Signals::is_stop(signal)))
      ::kill(supervisor, signal);
    if (signal == SIGTSTP) ::raise(SIGSTOP);
    if (int status = 0; ::waitpid(supervisor, &status, WNOHANG) > 0) return status;
  }
}

}  // namespace

Outcome launch(Job job, const store::Claim& claim) {
  const Signals signals;
  raise_descriptor_limit(job.header.pipe_ranks.size());
  const protocol::Scratch scratch{sys::make_private_directory("profrun-")};
  if (const std::string wanted = sys::environment("TMPDIR").value_or("/tmp");
      !scratch.root.string().starts_with(wanted) && sys::is_full(wanted)) {
    publish::print_message(wanted + " is full, so profrun keeps its own files in " +
                           scratch.root.string());
  }
  BOOST_SCOPE_EXIT_ALL(&) { remove_scratch(scratch); };
  job.header.scratch = scratch.root;
  if (job.placement && !job.placement->master_port) job.placement->master_port = free_port();
  SupervisorContext context{job, claim, signals, scratch};

  process_tree::adopt_orphans();
  const pid_t supervisor = sys::fork_with([&] {
    context.guardian_pipe.write = {};
    try {
      return supervise(context);
    } catch (const std::exception& error) {
      publish::print_message(std::string("the launcher failed: ") + error.what());
      return exit_cannot_set_up;
    }
  });
  SupervisorLog log;
  Outcome outcome;
  const int status = relay_signals(supervisor, context, log, outcome.sigterms);
  log.read(context.log_pipe);
  outcome.exit_code = log.has_finished ? sys::shell_status(status) : recover(status, context, log);
  signals.block_stop_signals();
  context.sentinel.dismiss();
  return outcome;
}

}  // namespace profrun::launch
