#pragma once

#include <chrono>
#include <functional>
#include <memory>

namespace profrun::sys {

/// Runs jobs in order on a thread of its own, so that a slow disk or reader stalls no one else.
/// The thread starts with a job and takes no signals. Jobs must not throw.
class Worker {
 public:
  /// The thread ends once it has had no job for `longest_idle`.
  explicit Worker(std::chrono::milliseconds longest_idle = std::chrono::seconds(10));
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  /// Does not wait, since a job may be stuck for good: jobs must own what they use.
  ~Worker();

  void post(std::function<void()> job);
  /// Waits until all jobs are done. Gives up, with false, when no job ends for `patience`.
  bool drain(std::chrono::milliseconds patience);

 private:
  struct Queue;
  std::shared_ptr<Queue> queue_;
};

}  // namespace profrun::sys
