#pragma once

#include "analysis/failure/hang_evidence.hpp"
#include "launch/monitor/monitor.hpp"
#include "launch/monitor/source_lines.hpp"

namespace profrun::launch {

/// Gets the ranks' Python stacks and flight records, without holding the loop up.
///
/// The monitor reads all stacks from outside. A rank that uses a GPU or other ranks also has a
/// thread that waits on stacks/<id>.ask. That acknowledges in <id>.dump, with its stacks if the
/// monitor could not read them. It then sends the times of the steps that its GPU has finished down
/// the pipe, and writes <id>.flight. The last two ask the driver, which may never return.
///
/// A rank that gives no stacks in either way is sent a signal, whose handler dumps them. <id>.who
/// names the thread and the signal. An id is the process's PID namespace, a dash, and its pid
/// there.
class StackCollector {
 public:
  using Handler = std::function<void(const analysis::HangEvidence&)>;

  StackCollector(std::filesystem::path folder, Monitor& monitor, const analysis::Blame& blame,
                 SourceLines& source_lines)
      : folder_(std::move(folder)), monitor_(monitor), blame_(blame), source_lines_(source_lines) {}

  void request(Handler handler);
  void tick();
  /// Ends a request with what has come so far.
  void conclude();

 private:
  struct Target {
    std::string files;  ///< The path of its files, without their extensions.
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
  void ask_ranks();
  [[nodiscard]] bool was_read(int rank) const;
  void take_outside_stacks(std::chrono::milliseconds patience);

  std::filesystem::path folder_;
  Monitor& monitor_;
  const analysis::Blame& blame_;
  SourceLines& source_lines_;
  std::vector<Handler> handlers_;
  std::future<std::map<int, RankStacks>> outside_reading_;
  std::map<int, RankStacks> outside_stacks_;
  std::vector<Target> targets_;
  std::chrono::nanoseconds asked_at_{};
  bool has_asked_ranks_ = false;
};

}  // namespace profrun::launch
