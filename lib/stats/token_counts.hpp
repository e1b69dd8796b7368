#pragma once

#include <optional>
#include <string>

#include "protocol/event.hpp"

namespace profrun::stats {

/// What shows how many tokens a rank's training steps have had.
class TokenCounts {
 public:
  struct Reading {
    int64_t step = 0;
    double total = 0;
    PROFRUN_FIELDS(step, total)
  };

  /// The tokens that the agent has seen enter the embedding in one step.
  void add_seen(int64_t tokens) {
    seen_ += static_cast<double>(tokens);
    ++seen_steps_;
  }
  /// Takes note of a metric that is a running total of the whole job's tokens.
  void add_metric(const protocol::Metric& metric, int64_t step);

  /// This rank's own, a step.
  [[nodiscard]] std::optional<double> seen() const;
  /// The whole job's, a step, from the running total.
  [[nodiscard]] std::optional<double> logged(int64_t first_step) const;

 private:
  double seen_ = 0;
  int64_t seen_steps_ = 0;
  std::string name_;  ///< The running total's.
  Reading first_;
  Reading last_;
  bool has_failed_to_rise_ = false;
  PROFRUN_FIELDS(seen_, seen_steps_, name_, first_, last_, has_failed_to_rise_)
};

}  // namespace profrun::stats
