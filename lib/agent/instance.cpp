#include "agent/instance.hpp"

#include <pthread.h>

#include <cstdio>
#include <cstdlib>
#include <thread>

#include "sys/process.hpp"

namespace profrun::agent {
namespace {

enum class State { unknown, creating, settled };

// No destructors here: threads may still call while the process exits.
std::atomic<State> state = State::unknown;
bool forked_while_capturing = false;
thread_local int calls_under_way = 0;

void at_exit() {
  // exit() in a signal handler may have interrupted a call that holds our locks.
  if (calls_under_way > 0 || current == nullptr) return;
  with_agent([](Agent& agent) {
    // A thread that Python has ended, or that the program has stopped, may hold the lock for good.
    std::unique_lock lock(agent.steps_lock(), std::try_to_lock);
    for (int waited_ms = 0; !lock && !lock.try_lock() && waited_ms < 10'000; ++waited_ms)
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    if (lock) agent.shutdown();
  });
}

/// A child of a rank is a loader worker or the like. A child of any other process may be a rank.
void in_forked_child() {
  const Agent* inherited = current.exchange(nullptr);
  Ranges::forget();
  if (inherited == nullptr) {
    if (state == State::creating) state = State::unknown;
  } else if (!inherited->is_rank()) {
    forked_while_capturing = forked_while_capturing || inherited->is_capturing();
    state = State::unknown;
  }
}

void create() noexcept {
  try {
    const auto pipe = sys::environment(protocol::pipe_variable);
    if (!pipe) return;
    auto* agent = new Agent(*pipe);
    if (forked_while_capturing) agent->disable_capture();
    [[maybe_unused]] static const int registered = [] {
      return ::pthread_atfork(nullptr, nullptr, in_forked_child) | std::atexit(at_exit);
    }();
    current = agent;
  } catch (const std::exception& error) {
    std::fprintf(stderr,
                 "profrun: this process cannot reach the launcher, and is not profiled: %s\n",
                 error.what());
  }
}

}  // namespace

Agent* instance() noexcept {
  while (state != State::settled) {
    if (State expected = State::unknown; state.compare_exchange_strong(expected, State::creating)) {
      create();
      state = State::settled;
    }
    std::this_thread::yield();
  }
  return current;
}

Call::Call() noexcept { ++calls_under_way; }

Call::~Call() {
  --calls_under_way;
  // Exit handlers run last first. CUDA has registered its own by the time capture opens, and the
  // window must close before they tear it down.
  static std::atomic<bool> registered_again = false;
  if (const Agent* agent = current; agent != nullptr && agent->is_capturing()) {
    if (!registered_again.load() && !registered_again.exchange(true)) std::atexit(at_exit);
  }
  errno = errno_;
}

void report_failure(Agent& agent, const std::exception& error) noexcept {
  static std::atomic<bool> reported = false;
  try {
    if (!reported.exchange(true)) agent.note({std::string("the agent failed: ") + error.what()});
  } catch (const std::exception&) {
    reported = false;
  }
}

}  // namespace profrun::agent
