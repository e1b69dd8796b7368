#include "launch/stand_in.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include "launch/blame.hpp"
#include "launch/children.hpp"
#include "launch/console.hpp"
#include "launch/family.hpp"
#include "sys/clock.hpp"

namespace profrun::launch {

void Roster::add(int pipe, Child child) {
  [[maybe_unused]] const ssize_t written = ::write(pipe, &child, sizeof child);
}

Roster Roster::read(int pipe) {
  Roster roster;
  for (Child child{}; ::read(pipe, &child, sizeof child) > 0;) {
    roster.is_closed = child.pid == 0;
    if (!roster.is_closed) roster.children.push_back(child);
  }
  return roster;
}

std::optional<store::Ending> stand_in(const SupervisorContext& mandate, const Roster& roster) {
  Children children(mandate.job.shutdown_timeout);
  Blame blame;
  for (const auto& [pid, rank] : roster.children) {
    siginfo_t info{};
    if (::waitid(P_PID, static_cast<id_t>(pid), &info, WEXITED | WNOHANG | WNOWAIT) != 0) continue;
    children.add(pid, rank);
    blame.on_child(pid, rank);
  }
  if (children.all_exited()) return std::nullopt;
  print_message(
      "profrun's supervisor has crashed; the job goes on and gets its reports, but no more "
      "progress lines, ctl or --hang-timeout");
  while (!children.all_exited()) {
    const timespec pause{.tv_sec = 0, .tv_nsec = 10'000'000};
    const int signal = ::sigtimedwait(&mandate.signals.handled(), nullptr, &pause);
    const auto now = std::chrono::floor<store::Time>(sys::wall_now());
    if (Signals::is_stop(signal)) blame.on_stop(now, signal);
    if (signal > 0 && signal != SIGCHLD) children.forward(signal);
    if (signal == SIGTSTP) ::raise(SIGSTOP);
    mandate.intake.drain([](const store::Record&, int) {});
    int status = 0;
    for (pid_t pid = 0; (pid = ::waitpid(-1, &status, WNOHANG)) > 0;) {
      blame.on_death(pid, status, now);
      if (children.on_exit(pid, status)) blame.on_stop(now, std::nullopt);
    }
    children.tick();
  }
  if (children.is_stopping()) family::sweep(children.grace_left());
  return blame.verdict({.header = mandate.job.header});
}

}  // namespace profrun::launch
