// Writes a crashing process's Python stacks to a file, and then lets the signal take its course.
// It writes them on request too. Everything that the handlers call is safe in one.

#include "native.hpp"

// After Python.h, which must come first.
#include <fcntl.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <charconv>
#include <csignal>
#include <cstdint>
#include <ctime>
#include <string_view>

namespace profrun::native {
namespace {

constexpr std::array fatal_signals = {SIGSEGV, SIGABRT, SIGBUS, SIGFPE, SIGILL};

/// Text on the stack, which is cut at its capacity.
class Text {
 public:
  Text& operator<<(std::string_view more) {
    size_ += more.copy(bytes_.data() + size_, bytes_.size() - 1 - size_);
    return *this;
  }
  Text& operator<<(int64_t number) {
    std::array<char, 24> digits{};
    return *this << std::string_view(digits.begin(),
                                     std::to_chars(digits.begin(), digits.end(), number).ptr);
  }
  [[nodiscard]] const char* c_str() const { return bytes_.data(); }
  [[nodiscard]] size_t size() const { return size_; }

 private:
  std::array<char, 1024> bytes_{};
  size_t size_ = 0;
};

struct Watch {
  Text path_prefix;
  pid_t pid = 0;  ///< Any other process that has this state was forked, and so is a worker.
  int rank = 0;
  bool is_worker = false;
  /// faulthandler's own handler for a signal, which dumps the stacks to `dump_descriptor`.
  void (*dump)(int) = nullptr;
  int dump_signal = 0;
  int dump_descriptor = -1;
  std::array<struct sigaction, NSIG> earlier{};
};

Watch watch;
std::atomic<bool> has_crashed = false;
/// For a stack that has overflowed. faulthandler's has no room for two handlers.
std::array<char, size_t{128} << 10U> alternate_stack;

void write_stacks(int signal) {
  const pid_t pid = ::getpid();
  Text path = watch.path_prefix;
  path << pid << ".crash";
  const int file = ::open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
  if (file < 0) return;
  std::array<char, 17> thread{};
  ::prctl(PR_GET_NAME, thread.data());
  timespec now{};
  ::clock_gettime(CLOCK_MONOTONIC, &now);
  Text heading;
  heading << watch.rank << (watch.is_worker || pid != watch.pid ? " 1 " : " 0 ") << signal << " "
          << now.tv_sec * 1'000'000 + now.tv_nsec / 1000 << " " << thread.data() << "\n";
  if (::write(file, heading.c_str(), heading.size()) > 0 &&
      ::dup2(file, watch.dump_descriptor) >= 0)
    watch.dump(watch.dump_signal);
}

void on_fatal_signal(int signal, siginfo_t* info, void* /*context*/) {
  const int earlier_errno = errno;
  if (!has_crashed.exchange(true)) write_stacks(signal);
  // Once only, so that handlers which call each other cannot go round for ever.
  ::sigaction(signal, &watch.earlier[signal], nullptr);
  watch.earlier[signal] = {};
  // A fault recurs by itself, and so leaves its true place in a core dump. A sent signal does not.
  if (info->si_code <= 0) static_cast<void>(::raise(signal));
  errno = earlier_errno;
}

void on_request_for_stacks(int /*signal*/) {
  const int earlier_errno = errno;
  Text path = watch.path_prefix;
  path << ::getpid() << ".dump";
  const int file = ::open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
  // The process lives on, so a file of the program's under that number must stay.
  const int copy = ::fcntl(file, F_DUPFD_CLOEXEC, watch.dump_descriptor);
  if (copy == watch.dump_descriptor) watch.dump(watch.dump_signal);
  ::close(copy);
  ::close(file);
  errno = earlier_errno;
}

void take_dump_function(int dump_signal) {
  const struct sigaction by_default{};
  struct sigaction registered{};
  ::sigaction(dump_signal, &by_default, &registered);
  watch.dump = registered.sa_handler;
  watch.dump_signal = dump_signal;
  const stack_t stack{
      .ss_sp = alternate_stack.data(), .ss_flags = 0, .ss_size = alternate_stack.size()};
  ::sigaltstack(&stack, nullptr);
}

}  // namespace

bool dump_stacks_on(int signal) {
  struct sigaction action{};
  ::sigaction(signal, nullptr, &action);
  if (watch.dump == nullptr || action.sa_handler != SIG_DFL)
    return action.sa_handler == on_request_for_stacks;
  action.sa_handler = on_request_for_stacks;
  action.sa_flags = SA_RESTART;
  return ::sigaction(signal, &action, nullptr) == 0;
}

void watch_crashes(const char* path_prefix, int rank, bool is_worker, int dump_signal,
                   int dump_descriptor, bool may_wrap_handlers) {
  watch.path_prefix = Text() << path_prefix;
  watch.pid = ::getpid();
  watch.rank = rank;
  watch.is_worker = is_worker;
  const bool is_first = watch.dump == nullptr;
  if (is_first) {
    take_dump_function(dump_signal);
    watch.dump_descriptor = dump_descriptor;
  }
  if (watch.dump == nullptr || !(is_first || is_worker)) return;
  struct sigaction ours{};
  ours.sa_sigaction = on_fatal_signal;
  ours.sa_flags = SA_SIGINFO | SA_ONSTACK;
  for (const int signal : fatal_signals) {
    struct sigaction current{};
    ::sigaction(signal, nullptr, &current);
    // Another handler may recover from the signal, as a Java machine's does.
    const bool is_fatal =
        current.sa_handler == SIG_DFL || (may_wrap_handlers && current.sa_handler != SIG_IGN);
    if (is_fatal && current.sa_sigaction != on_fatal_signal)
      ::sigaction(signal, &ours, &watch.earlier[signal]);
  }
}

}  // namespace profrun::native
