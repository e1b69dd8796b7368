// The launcher is two processes, so that either can be killed. The one that the user started is the
// guardian: it forks the supervisor, passes signals to it, and cleans up if it dies.

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <boost/scope_exit.hpp>

#include "launch/console.hpp"
#include "launch/environment.hpp"
#include "launch/process_tree.hpp"
#include "launch/recovery.hpp"
#include "launch/spawn.hpp"
#include "sys/files.hpp"

namespace profrun::launch {
namespace {

/// Passes signals on until the supervisor ends, and gives its wait status.
int relay_signals(pid_t supervisor, const Signals& signals) {
  for (;;) {
    siginfo_t info{};
    const int signal = ::sigwaitinfo(&signals.handled(), &info);
    // The value is 1 for a signal from the terminal, and 0 for one from a process.
    if (signal > 0 && signal != SIGCHLD)
      ::sigqueue(supervisor, signal, {.sival_int = info.si_code == SI_KERNEL ? 1 : 0});
    if (signal == SIGTSTP) ::raise(SIGSTOP);
    if (int status = 0; ::waitpid(supervisor, &status, WNOHANG) > 0) return status;
  }
}

}  // namespace

int launch(Job job, const store::Claim& claim, Reporter& reporter) {
  const Signals signals;
  raise_descriptor_limit(job.header.pipe_ranks.size());
  const protocol::Scratch scratch{sys::make_private_directory("profrun-")};
  BOOST_SCOPE_EXIT_ALL(&) { remove_scratch(scratch); };
  job.header.scratch = scratch.root;
  if (job.placement && !job.placement->master_port) job.placement->master_port = free_port();
  SupervisorContext context{job, claim, reporter, signals, scratch};
  for (const int end : {context.log_pipe.read.get(), context.log_pipe.write.get()})
    ::fcntl(end, F_SETFL, O_NONBLOCK);

  process_tree::adopt_orphans();
  const pid_t supervisor = sys::fork_with([&] {
    context.guardian_pipe.write = {};
    try {
      return supervise(context);
    } catch (const std::exception& error) {
      print_message(std::string("the launcher failed: ") + error.what());
      return exit_cannot_set_up;
    }
  });
  const int status = relay_signals(supervisor, signals);
  const SupervisorLog log = SupervisorLog::read(context.log_pipe.read.get());
  return log.has_finished ? sys::shell_status(status) : recover(status, context, log);
}

}  // namespace profrun::launch
