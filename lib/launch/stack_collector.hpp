#pragma once

#include <sys/types.h>

#include <chrono>
#include <filesystem>
#include <functional>
#include <future>
#include <vector>

#include "analysis/failure/hang_evidence.hpp"
#include "launch/outside_stacks.hpp"
#include "launch/source_lines.hpp"
#include "sys/worker.hpp"

namespace profrun::launch {

/// Gets the ranks' Python stacks and flight records, without holding the loop up.
///
/// A thread of the launcher reads all stacks from outside. A rank that uses a GPU or other ranks,
/// or trains on another thread than its first, also has a thread that waits on stacks/<id>.ask.
/// That writes the stacks to <id>.dump, sends the times of the steps that its GPU has finished down
/// the pipe, and then writes <id>.flight. The last two ask the driver, which may never return.
///
/// A rank that gives no stacks in either way is sent a signal, whose handler dumps them. <id>.who
/// names the thread and the signal. An id is the process's PID namespace, a dash, and its pid
/// there.
class StackCollector {
 public:
  using Handler = std::function<void(const analysis::HangEvidence&)>;

  StackCollector(std::filesystem::path folder, const analysis::Blame& blame,
                 SourceLines& source_lines)
      : folder_(std::move(folder)), blame_(blame), source_lines_(source_lines) {}

  void on_child(pid_t pid, int rank) { children_[pid] = rank; }
  void request(Handler handler);
  void tick();
  /// Ends a request with what has come so far.
  void conclude();

 private:
  struct Target {
    std::filesystem::path dump;
    std::filesystem::path flight_record;
    std::filesystem::path requests;
    int64_t pid_namespace = 0;
    pid_t pid = 0;  ///< This id and `signalled_thread` are those within `pid_namespace`.
    int rank = 0;
    pid_t signalled_thread = 0;
    int signal = 0;
    uint64_t training_thread = 0;
    bool has_thread = false;
    bool was_signalled = false;
  };

  static void send_signal(const Target& target);
  /// Gives whether its answer is still awaited.
  bool follow(Target& target, std::chrono::nanoseconds waited);
  [[nodiscard]] analysis::HangEvidence read_answers();
  void start_reading_from_outside();
  void take_outside_stacks(std::chrono::milliseconds patience);

  std::filesystem::path folder_;
  const analysis::Blame& blame_;
  SourceLines& source_lines_;
  std::map<pid_t, int> children_;
  std::vector<Handler> handlers_;
  std::future<std::map<int, RankStacks>> outside_reading_;
  std::map<int, RankStacks> outside_stacks_;
  sys::Worker outside_reader_;
  std::vector<Target> targets_;
  std::chrono::nanoseconds asked_at_{};
};

}  // namespace profrun::launch
