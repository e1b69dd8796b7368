#pragma once

#include <sys/types.h>

#include <chrono>
#include <filesystem>
#include <functional>
#include <vector>

#include "analysis/failure/hang.hpp"

namespace profrun::launch {

/// Gets the ranks' Python stacks and flight records, without holding the loop up.
///
/// Each Python rank has a thread that waits on stacks/<id>.ask, and writes to <id>.dump. If C
/// code holds the interpreter's lock, that thread cannot run; but then no stack can change either,
/// so it is safe to dump them from a signal handler. <id>.who names the thread and the signal.
/// An id is the process's PID namespace, a dash, and its pid there.
///
/// After its stacks, a rank sends the times of the steps that its GPU has finished down the pipe,
/// and then writes <id>.flight. Both ask the driver, which may never return.
class StackCollector {
 public:
  using Handler = std::function<void(const analysis::HangEvidence&)>;

  explicit StackCollector(std::filesystem::path folder) : folder_(std::move(folder)) {}

  void request(Handler handler);
  void tick();

 private:
  struct Target {
    std::filesystem::path dump;
    std::filesystem::path flight_record;
    int64_t pid_namespace = 0;
    pid_t pid = 0;  ///< This id and `helper_thread` are those within `pid_namespace`.
    int rank = 0;
    pid_t helper_thread = 0;
    int signal = 0;
    uint64_t training_thread = 0;
  };

  static void signal_helper(const Target& target);
  [[nodiscard]] analysis::HangEvidence read_answers() const;

  std::filesystem::path folder_;
  std::vector<Handler> handlers_;
  std::vector<Target> targets_;
  std::chrono::nanoseconds asked_at_{};
  bool signalled_ = false;
};

}  // namespace profrun::launch
