#pragma once

#include <gtest/gtest.h>
#include <poll.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <csignal>

#include "sys/clock.hpp"
#include "sys/fd.hpp"
#include "sys/process.hpp"

namespace profrun::test {

inline constexpr std::chrono::seconds patience{60};

template <typename Condition>
bool eventually(const Condition& condition) {
  const auto deadline = sys::monotonic_now() + patience;
  while (!condition()) {
    if (sys::monotonic_now() > deadline) return false;
    ::poll(nullptr, 0, 1);
  }
  return true;
}

/// Runs `program -c script`, with pipes to its input and from its output.
class Child {
 public:
  Child(const std::string& program, const std::string& script) {
    sys::Pipe input = sys::make_pipe();
    sys::Pipe output = sys::make_pipe();
    pid = sys::fork_with([&] {
      ::prctl(PR_SET_PDEATHSIG, SIGKILL);
      ::dup2(input.read.get(), STDIN_FILENO);
      ::dup2(output.write.get(), STDOUT_FILENO);
      return ::execlp(program.c_str(), program.c_str(), "-c", script.c_str(), nullptr);
    });
    input_ = std::move(input);
    output_ = std::move(output.read);
  }
  ~Child() {
    ::kill(pid, SIGKILL);
    sys::wait_for(pid);
  }

  std::string line() {
    std::string text;
    pollfd readable{output_.get(), POLLIN, 0};
    for (char c = 0; ::poll(&readable, 1, std::chrono::milliseconds(patience).count()) == 1 &&
                     ::read(output_.get(), &c, 1) == 1;) {
      if (c == '\n') return text;
      text += c;
    }
    throw std::runtime_error("the child said nothing");
  }
  void resume() const { ASSERT_TRUE(sys::write_all(input_.write.get(), "x")); }

  pid_t pid;

 private:
  /// With its reading end, so that a dead child raises no SIGPIPE.
  sys::Pipe input_;
  sys::Fd output_;
};

inline bool is_python3_supported() {
  constexpr auto script =
      "import sys; print((3, 10) <= sys.version_info < (3, 15) and not sys.abiflags)";
  return Child("python3", script).line() == "True";
}

}  // namespace profrun::test
