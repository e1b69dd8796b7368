#pragma once

#include <map>
#include <vector>

#include "stats/observer.hpp"
#include "stats/run.hpp"

namespace profrun::stats {

/// Folds one launcher's samples into the run, and says which part of the run each belongs to.
class SampleFold {
 public:
  explicit SampleFold(Run& run) : run_(run) {}

  void add(const store::Samples& entry);
  void on_step(const FoldedStep& step);
  void finish();

 private:
  struct Progress {
    std::optional<StepId> last_step;
    bool has_agents_numbers = false;
    /// A step whose end showed only long after. Its samples are mostly of what followed it.
    std::optional<int64_t> overrun_step;
    /// The samples of a step that has not ended. If it never does, they were of the shutdown.
    SampleTable unfinished;
    int64_t unfinished_step = 0;
  };

  void add(const store::Sample& sample);
  void count(int rank, SampleKey key, const SampleWeight& weight, const StepId& step);
  void count_as_shutdown(int rank, Progress& progress);

  Run& run_;
  /// From this launcher's ids to the run's.
  std::vector<sampler::FrameId> frames_ = {0};
  std::vector<sampler::CallTree::Position> nodes_{1};
  std::map<int, Progress> ranks_;
};

}  // namespace profrun::stats
