#pragma once

#include <sys/types.h>

#include <chrono>
#include <filesystem>
#include <functional>
#include <vector>

#include "launch/stack_report.hpp"

namespace profrun::launch {

/// Gets the ranks' Python stacks, without holding the loop up.
///
/// Each Python rank has a thread that waits on stacks/<pid>.ask, and writes to <pid>.dump. If C
/// code holds the interpreter's lock, that thread cannot run; but then no stack can change either,
/// so it is safe to dump them from a signal handler. <pid>.who names the thread and the signal.
class StackCollector {
 public:
  using Handler = std::function<void(const Stacks&)>;

  explicit StackCollector(std::filesystem::path folder);

  void request(Handler handler);
  void tick();

 private:
  struct Asked {
    std::filesystem::path dump;
    pid_t pid = 0;
    int rank = 0;
    pid_t helper_thread = 0;
    int signal = 0;
    uint64_t training_thread = 0;
  };

  std::filesystem::path folder_;
  std::vector<Handler> handlers_;
  std::vector<Asked> asked_;
  std::chrono::nanoseconds asked_at_{};
  bool signalled_ = false;
};

}  // namespace profrun::launch
