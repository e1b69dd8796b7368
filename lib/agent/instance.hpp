#pragma once

#include <atomic>
#include <cerrno>
#include <exception>

#include "agent/agent.hpp"

/// The process's one agent, through forks and up to its exit.
namespace profrun::agent {

/// The same as instance(), but also null until that is first called.
inline std::atomic<Agent*> current = nullptr;

/// Null outside profrun, and in a process that a rank has forked.
Agent* instance() noexcept;

/// Marks a call from the program, and leaves it its errno.
class Call {
 public:
  Call() noexcept;
  ~Call();
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;

 private:
  int errno_ = errno;
};

void report_failure(Agent& agent, const std::exception& error) noexcept;

/// Runs `work` on the agent, if there is one. No failure of ours reaches the program.
template <typename Work>
void with_agent(const Work& work) noexcept {
  const Call call;
  Agent* agent = instance();
  if (agent == nullptr) return;
  try {
    work(*agent);
  } catch (const std::exception& error) {
    report_failure(*agent, error);
  }
}

/// Gives `otherwise` if there is no agent, or if `question` fails.
template <typename Answer, typename Question>
Answer ask_agent(Answer otherwise, const Question& question) {
  with_agent([&](Agent& agent) { otherwise = question(agent); });
  return otherwise;
}

}  // namespace profrun::agent
