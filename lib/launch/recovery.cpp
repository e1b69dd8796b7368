#include "launch/recovery.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include "analysis/failure/blame.hpp"
#include "launch/ingest/journal_clock.hpp"
#include "launch/ingest/journaler.hpp"
#include "launch/process/children.hpp"
#include "launch/process/process_tree.hpp"
#include "launch/report_process.hpp"
#include "stats/replay.hpp"

namespace profrun::launch {
namespace {

/// Follows the job to its end in place of a supervisor that has crashed: passes signals on, and
/// moves the events into the spools without interpreting them. Gives none if no child was left.
std::optional<store::Ending> take_over(SupervisorContext& context, const SupervisorLog& log) {
  System system;
  SharedProcessTable table;
  Children children(system, table, context.job.shutdown_timeout);
  analysis::Blame blame;
  for (const auto& [pid, rank] : log.children) {
    siginfo_t info{};
    if (::waitid(P_PID, static_cast<id_t>(pid), &info, WEXITED | WNOHANG | WNOWAIT) != 0) continue;
    table->add_child(pid, rank);
    blame.on_child(pid, rank);
  }
  if (children.all_exited()) return std::nullopt;
  publish::print_message(
      "profrun's supervisor has crashed; the job goes on and gets its reports, but no more "
      "progress lines, ctl or --hang-timeout");
  const store::Heartbeat heartbeat(context.claim.journal_path);
  while (!children.all_exited()) {
    const timespec pause{.tv_sec = 0, .tv_nsec = 10'000'000};
    siginfo_t info{};
    const int signal = ::sigtimedwait(&context.signals.handled(), &info, &pause);
    const store::Time now = journal_time();
    const Reach reach = Signals::is_key(signal, info.si_code) ? Reach::group : Reach::process;
    if (Signals::is_stop(signal)) {
      blame.on_stop(now, signal);
      if (children.is_stopping()) children.set_deadline();
      children.ask_to_stop(signal, reach);
    } else if (signal > 0 && signal != SIGCHLD) {
      children.forward(signal, reach);
    }
    if (signal == SIGTSTP) ::raise(SIGSTOP);
    context.intake.drain();
    int status = 0;
    for (pid_t pid = 0; (pid = ::waitpid(-1, &status, WNOHANG)) > 0;) {
      blame.on_death(pid, status, now);
      if (children.on_exit(pid, status)) blame.on_stop(now, std::nullopt);
    }
    children.tick();
  }
  children.end_leftovers();
  return blame.verdict({.header = context.job.header});
}

}  // namespace

void SupervisorLog::read(const sys::Pipe& pipe) {
  while (const std::optional<Child> child = pipe.take<Child>()) {
    is_job_over = is_job_over || child->pid == job_over.pid;
    has_finished = child->pid == finished.pid;
    if (child->pid > 0) children.push_back(*child);
  }
}

int recover(int wait_status, SupervisorContext& context, const SupervisorLog& log) {
  const int status = sys::shell_status(wait_status);
  // Whoever kills the supervisor means to end the job. A fault of ours must not.
  const bool was_killed = WIFSIGNALED(wait_status) && WTERMSIG(wait_status) == SIGKILL;
  const auto stop_job = [&] {
    process_tree::terminate_all(std::min<Children::Duration>(
        context.job.shutdown_timeout.value_or(grace_when_killed), grace_when_killed));
  };
  if (was_killed) stop_job();
  try {
    context.scratch_keeper.repair(context.intake.open_files());
    context.intake.resume();
    const std::optional<store::Ending> ending = was_killed ? std::nullopt : take_over(context, log);
    if (!was_killed && !ending) stop_job();
    context.terminal.take_back();
    context.signals.unblock_stop_signals();
    while (context.intake.drain()) {
    }
    if (ending) context.intake.add(*ending);
    restore_journal(context.claim);
    write_recovered_journal(context.claim, context.scratch, context.job.secrets);
    const auto own_run = [&] { return stats::replay(std::vector{context.claim.journal_path}); };
    stats::Run run = own_run();
    if (!run.ending) {
      context.intake.add(store::Ending{status, std::nullopt, false});
      write_recovered_journal(context.claim, context.scratch, context.job.secrets);
      run = own_run();
    }
    const std::optional<store::Ending> saved = run.ending;
    const int gate = conclude(context.job, context.claim, std::move(run), true);
    return !saved ? status : saved->exit_code != 0 ? saved->exit_code : gate;
  } catch (const std::exception& error) {
    publish::print_message(std::string("the launcher died, and its run could not be saved: ") +
                           error.what());
    return status;
  }
}

}  // namespace profrun::launch
