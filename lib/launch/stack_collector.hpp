#pragma once

#include <sys/types.h>

#include <chrono>
#include <filesystem>
#include <functional>
#include <vector>

#include "launch/stack_report.hpp"

namespace profrun::launch {

/// What the ranks have answered, by rank.
struct RankDumps {
  Stacks stacks;
  std::map<int, std::string> flight_records;
};

/// Gets the ranks' Python stacks and flight records, without holding the loop up.
///
/// Each Python rank has a thread that waits on stacks/<id>.ask, and writes to <id>.dump. If C
/// code holds the interpreter's lock, that thread cannot run; but then no stack can change either,
/// so it is safe to dump them from a signal handler. <id>.who names the thread and the signal.
/// An id is the process's PID namespace, a dash, and its pid there.
///
/// After its stacks, a rank sends the times of the steps that its GPU has finished down the pipe,
/// and then writes <id>.flight. Both ask the driver, which may never answer.
class StackCollector {
 public:
  using Handler = std::function<void(const RankDumps&)>;

  explicit StackCollector(std::filesystem::path folder) : folder_(std::move(folder)) {}

  void request(Handler handler);
  void tick();

 private:
  struct Asked {
    std::filesystem::path dump;
    std::filesystem::path flight_record;
    int64_t pid_namespace = 0;
    pid_t pid = 0;  ///< This and the thread's id hold in that namespace.
    int rank = 0;
    pid_t helper_thread = 0;
    int signal = 0;
    uint64_t training_thread = 0;
  };

  static void signal_helper(const Asked& asked);
  [[nodiscard]] RankDumps read_answers() const;

  std::filesystem::path folder_;
  std::vector<Handler> handlers_;
  std::vector<Asked> asked_;
  std::chrono::nanoseconds asked_at_{};
  bool signalled_ = false;
};

}  // namespace profrun::launch
