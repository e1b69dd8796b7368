#include "launch/signals.hpp"

#include <ctime>
#include <initializer_list>

namespace profrun::launch {

Signals::Signals() {
  // If it stayed ignored, the kernel would reap our children for us.
  std::signal(SIGCHLD, SIG_DFL);
  sigemptyset(&handled_);
  for (const int signal :
       {SIGCHLD, SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGTSTP, SIGCONT, SIGWINCH}) {
    struct sigaction action{};
    sigaction(signal, nullptr, &action);
    if (action.sa_handler != SIG_IGN) sigaddset(&handled_, signal);
  }
  // These two become errors of the write that raised them.
  sigset_t blocked = handled_;
  sigaddset(&blocked, SIGPIPE);
  sigaddset(&blocked, SIGXFSZ);
  sigprocmask(SIG_BLOCK, &blocked, &original_);
}

void Signals::restore() const { sigprocmask(SIG_SETMASK, &original_, nullptr); }

void Signals::let_stops_through() const {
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

bool Signals::is_stop(int signal) {
  return signal == SIGINT || signal == SIGTERM || signal == SIGHUP || signal == SIGQUIT;
}

}  // namespace profrun::launch
