#include "launch/process/terminal.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "launch/process/process_tree.hpp"

namespace profrun::launch {
namespace {

bool write_signal(int pipe, int signal) { return ::write(pipe, &signal, sizeof signal) > 0; }

int listen_for_signals(int pipe) {
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  sys::close_all_but({pipe});
  sigset_t all;
  sigfillset(&all);
  for (;;) {
    siginfo_t info{};
    const int signal = ::sigwaitinfo(&all, &info);
    if (signal > 0 && info.si_code == SI_KERNEL && !write_signal(pipe, signal)) return 0;
  }
}

}  // namespace

Terminal::Terminal(const Signals& signals) : own_group_(::getpgrp()) {
  // The group is 0 where it lies outside our PID namespace, and could not be given the terminal
  // back.
  if (signals.has_job_control() && own_group_ > 0) device_ = sys::try_open_fd("/dev/tty", O_RDWR);
}

void Terminal::share_with(pid_t group) {
  if (!exists()) return;
  job_group_ = group;
  sys::Pipe pipe = sys::make_pipe();
  ::fcntl(pipe.read.get(), F_SETFL, O_NONBLOCK);
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  ::pthread_sigmask(SIG_SETMASK, &all, &before);
  listener_ = sys::fork_with([&] { return listen_for_signals(pipe.write.get()); });
  ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
  process_tree::add_helper(listener_);
  ::setpgid(listener_, group);
  signals_ = std::move(pipe.read);
  // The child may have been stopped before the listener joined its group.
  if (std::ranges::any_of(process_tree::members(),
                          [](const auto& each) { return sys::is_suspended(each.pid); }))
    write_signal(pipe.write.get(), SIGTTIN);
}

std::optional<int> Terminal::take_signal() {
  int signal = 0;
  const ssize_t got = ::read(signals_.get(), &signal, sizeof signal);
  // The job may kill its whole group, and the listener with it.
  if (got == 0) signals_ = {};
  return got > 0 ? std::optional(signal) : std::nullopt;
}

bool Terminal::hand_over() {
  const pid_t foreground = ::tcgetpgrp(device_.get());
  // After a hangup there is no foreground group, and the job must go on to get its error.
  if (foreground > 0 && foreground != own_group_ && foreground != job_group_) return false;
  ::tcsetpgrp(device_.get(), job_group_);
  ::kill(-job_group_, SIGCONT);
  return true;
}

void Terminal::take_back() {
  const pid_t foreground = exists() ? ::tcgetpgrp(device_.get()) : 0;
  if (foreground <= 0 || foreground == own_group_) return;
  const bool is_dead =
      ::getpriority(PRIO_PGRP, static_cast<id_t>(foreground)) == -1 && errno == ESRCH;
  if (foreground == job_group_ || is_dead) ::tcsetpgrp(device_.get(), own_group_);
}

void Terminal::finish() {
  take_back();
  sys::kill_helper(std::exchange(listener_, 0));
}

}  // namespace profrun::launch
