#include "launch/process/signals.hpp"

#include <algorithm>
#include <array>
#include <ctime>
#include <vector>

namespace profrun::launch {
namespace {

bool is_ignored(int signal) {
  struct sigaction action{};
  sigaction(signal, nullptr, &action);
  return action.sa_handler == SIG_IGN;
}

}  // namespace

Signals::Signals() {
  // If SIGCHLD stayed ignored, the kernel would reap our children for us.
  std::signal(SIGCHLD, SIG_DFL);
  sigemptyset(&handled_);
  std::vector<int> passed_on = {SIGCHLD, SIGINT,    SIGTERM, SIGHUP,   SIGQUIT, SIGUSR1,
                                SIGUSR2, SIGTSTP,   SIGCONT, SIGWINCH, SIGALRM, SIGXCPU,
                                SIGURG,  SIGVTALRM, SIGPROF, SIGIO,    SIGPWR,  SIGSTKFLT};
  for (int signal = SIGRTMIN; signal <= SIGRTMAX; ++signal) passed_on.push_back(signal);
  for (const int signal : passed_on) {
    if (!is_ignored(signal)) sigaddset(&handled_, signal);
  }
  sigset_t blocked = handled_;
  // Blocked, these two become errors of the write that raised them.
  sigaddset(&blocked, SIGPIPE);
  sigaddset(&blocked, SIGXFSZ);
  // So that we can write to a terminal, and hand it on, from the background.
  sigaddset(&blocked, SIGTTOU);
  sigprocmask(SIG_BLOCK, &blocked, &original_);
}

bool Signals::has_job_control() const {
  return std::ranges::none_of(std::array{SIGTTIN, SIGTTOU}, [&](int signal) {
    return is_ignored(signal) || sigismember(&original_, signal) == 1;
  });
}

void Signals::restore() const { sigprocmask(SIG_SETMASK, &original_, nullptr); }

void Signals::unblock_stop_signals() const {
  sigset_t stops;
  sigemptyset(&stops);
  for (const int signal : {SIGINT, SIGTERM}) {
    if (sigismember(&handled_, signal) == 1) sigaddset(&stops, signal);
  }
  // Those already waiting were meant for the job.
  const timespec at_once{};
  while (sigtimedwait(&stops, nullptr, &at_once) > 0) {
  }
  sigprocmask(SIG_UNBLOCK, &stops, nullptr);
}

void Signals::block_stop_signals() const { sigprocmask(SIG_BLOCK, &handled_, nullptr); }

bool Signals::is_stop(int signal) {
  return signal == SIGINT || signal == SIGTERM || signal == SIGHUP || signal == SIGQUIT;
}

bool Signals::is_job_control(int signal) {
  return signal == SIGTSTP || signal == SIGCONT || signal == SIGWINCH;
}

bool Signals::is_key(int signal, int code) {
  return code == SI_KERNEL && (signal == SIGINT || signal == SIGQUIT);
}

}  // namespace profrun::launch
