#pragma once

#include <map>
#include <variant>
#include <vector>

#include "progress/interval.hpp"
#include "stats/by_name.hpp"
#include "stats/distribution.hpp"
#include "stats/observer.hpp"

namespace profrun::progress {

/// Numbers the names of a run in the order in which they first appear.
using NameOrder = stats::ByName<std::monostate>;

/// Adds up what the ranks report in one interval.
class IntervalSums {
 public:
  /// Shared by all the intervals of a run.
  struct Context {
    Options options;
    NameOrder metrics;
    NameOrder timers;
    /// These three follow the framework's own line: see stats::Facts.
    std::string latest_metrics;
    std::string pace_metric;
    bool omits_saving = false;
  };

  void add(const stats::FoldedStep& step, Context& context);
  void add(const stats::LateMetrics& late, Context& context);
  void add(const stats::DeviceTimedStep& step, Context& context);
  void forget(int rank) { ranks_.erase(rank); }

  [[nodiscard]] bool empty() const { return ranks_.empty(); }
  /// Whether a rank has metrics or step times that are still on its GPU.
  [[nodiscard]] bool awaits_device() const;
  [[nodiscard]] IntervalSummary summary(protocol::Stage stage, const Context& context) const;

 private:
  struct MetricSum {
    long double total = 0;
    int64_t count = 0;
    protocol::Value latest;
    int64_t latest_step = -1;
  };
  struct RankSums {
    int64_t steps = 0;
    IntervalSummary last;  ///< The rank's latest step and its counts; no metrics or timers.
    int64_t last_non_finite_step = -1;
    int64_t awaited = 0;  ///< Metrics and step times that are still on the GPU.
    double flops = 0;
    int64_t steps_with_flops = 0;
    stats::Tally time;
    stats::Tally time_since_launch;
    std::map<size_t, MetricSum> metrics;
    std::map<size_t, Seconds> timers;
    int64_t device_timed_steps = 0;
    std::map<size_t, Seconds> device_phases;
  };

  static void add_metrics(RankSums& sums, int64_t step,
                          const std::vector<protocol::Metric>& metrics, Context& context);
  [[nodiscard]] std::vector<protocol::Metric> metric_values(const Context& context) const;

  std::map<int, RankSums> ranks_;
};

}  // namespace profrun::progress
