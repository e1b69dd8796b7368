#include "launch/process/sentinel.hpp"

#include <poll.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <array>
#include <map>
#include <thread>

#include "launch/process/process_tree.hpp"
#include "sys/clock.hpp"
#include "sys/process.hpp"

namespace profrun::launch {
namespace {

using namespace std::chrono_literals;

/// When each was started, by pid.
using GuardedProcesses = std::map<pid_t, std::chrono::duration<double>>;

/// Those that still live, with their descendants and the members of the groups that they lead.
GuardedProcesses find_survivors(const GuardedProcesses& known) {
  GuardedProcesses found;
  const std::vector<sys::Process> all = sys::processes();
  for (bool has_grown = true; std::exchange(has_grown, false);) {
    for (const sys::Process& each : all) {
      const auto earlier = known.find(each.pid);
      if ((earlier != known.end() && earlier->second == each.started) ||
          found.contains(each.parent) || found.contains(each.group))
        has_grown = found.emplace(each.pid, each.started).second || has_grown;
    }
  }
  return found;
}

void stop_abandoned_job(GuardedProcesses job) {
  const auto signal_survivors = [&](std::initializer_list<int> signals) {
    job = find_survivors(job);
    for (const auto& [pid, started] : job) {
      for (const int signal : signals) ::kill(pid, signal);
    }
  };
  signal_survivors({SIGTERM, SIGCONT});
  for (const auto end = sys::monotonic_now() + grace_when_killed;
       !job.empty() && sys::monotonic_now() < end; job = find_survivors(job))
    std::this_thread::sleep_for(50ms);
  signal_survivors({SIGKILL});
}

int keep_watch(int from_launcher, const Signals& signals, const sys::Pipe& notices) {
  sys::close_all_but({from_launcher, notices.write.get()});
  const sys::Fd received(::signalfd(-1, &signals.handled(), SFD_NONBLOCK));
  GuardedProcesses job;
  for (;;) {
    std::array waits = {pollfd{received.get(), POLLIN, 0}, pollfd{from_launcher, POLLIN, 0}};
    ::poll(waits.data(), waits.size(), -1);
    for (signalfd_siginfo info{}; ::read(received.get(), &info, sizeof info) > 0;) {
      const auto signal = static_cast<int>(info.ssi_signo);
      notices.send(SignalNotice{signal, SignalNotice::Receiver::sentinel,
                                Signals::is_key(signal, info.ssi_code)});
    }
    sys::Process named{};
    const ssize_t got = ::read(from_launcher, &named, sizeof named);
    if (got == 0) stop_abandoned_job(job);
    if (got >= 0 && named.pid == 0) return 0;
    if (got > 0) job[named.pid] = named.started;
  }
}

}  // namespace

void Sentinel::start(const Signals& signals, const sys::Pipe& notices,
                     const std::vector<std::string>& command) {
  size_t command_bytes = 0;
  for (const std::string& word : command) command_bytes += word.size() + 1;
  process_ = sys::fork_with([&] {
    sigset_t all;
    sigfillset(&all);
    ::sigprocmask(SIG_SETMASK, &all, nullptr);
    sys::rename_self("sentinel", command_bytes);
    return keep_watch(pipe_.read.get(), signals, notices);
  });
  process_tree::add_helper(process_);
}

void Sentinel::guard(pid_t pid) const {
  if (const auto process = sys::read_process(pid); process && process_tree::includes(pid))
    pipe_.send(*process);
}

void Sentinel::dismiss() {
  pipe_.send(sys::Process{});
  sys::kill_helper(std::exchange(process_, 0));
}

}  // namespace profrun::launch
