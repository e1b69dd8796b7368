#pragma once

#include <future>

#include "launch/job.hpp"
#include "launch/monitor/job_sampler.hpp"
#include "stats/observer.hpp"
#include "sys/worker.hpp"

namespace profrun::launch {

/// Samples the job's stacks, and reads its memory, from outside. It has a thread of its own, since
/// reading a process blocks while that is stuck in the kernel, as in a hang.
class Monitor : public stats::Observer {
 public:
  /// With a sample rate of 0 it reads only memory. Without one, it samples often at first, and then
  /// less.
  Monitor(std::shared_ptr<SharedProcessTable> table, const Job& job);
  Monitor(const Monitor&) = delete;
  Monitor& operator=(const Monitor&) = delete;
  ~Monitor() override;

  /// Call once the launcher has started the job.
  void start();
  /// A rank that sends steps without an agent is taken to be the process that was started for it.
  void on_step(const stats::FoldedStep& step) override;
  /// The stacks of all the job's Python processes now. That needs no help from them, so it works
  /// before the first step, at exit, and in workers. `announced` has the processes that know their
  /// rank and have yet to end a step.
  std::future<std::map<int, RankStacks>> all_stacks(std::map<pid_t, int> announced);
  /// Has the last entries made, but does not wait long for them.
  void stop();

  /// The entries that are ready for the journal.
  std::vector<store::Entry> take_entries();
  /// Where each of the first few processes is that have yet to end a step.
  [[nodiscard]] std::map<pid_t, std::string> start_up_activities() const;
  /// How long none of those processes has left its line.
  [[nodiscard]] std::chrono::nanoseconds standstill() const;

 private:
  struct Shared;
  class Reader;

  void signal_stop();

  std::shared_ptr<Shared> shared_;
  std::set<int> pipe_ranks_;
  sys::Worker worker_;
};

}  // namespace profrun::launch
