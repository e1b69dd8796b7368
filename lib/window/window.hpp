#pragma once

#include <cstdint>
#include <optional>
#include <vector>

namespace profrun::window {

using Step = int64_t;

/// Steps to capture. `end` is exclusive; without one, the window stays open until it is stopped.
struct Plan {
  Step start = 0;
  std::optional<Step> end;

  [[nodiscard]] bool ends_by(Step step) const { return end && *end <= step; }
  bool operator==(const Plan&) const = default;
};

enum class Edge { none, open, close };

/// Decides when capture opens and closes on one rank. Knows nothing of clocks, pipes or CUDA.
///
/// Opens and closes alternate. The scheduled window (--start, --end) is independent of windows on
/// demand: it waits for an open one to close, and then captures what is left of its own steps.
class Window {
 public:
  explicit Window(std::optional<Plan> scheduled = std::nullopt) : scheduled_(scheduled) {}

  /// Call until it gives `none`: after a jump in the step number, one window can close and the
  /// next one open.
  [[nodiscard]] Edge before_step(Step step);
  [[nodiscard]] Edge after_step(Step step);
  /// Whether before_step() would give an edge.
  [[nodiscard]] bool has_edge_before(Step step) const;

  /// Adds a window on demand, after those already waiting.
  void request(Plan plan) { requested_.push_back(plan); }
  /// Ends the open window, and those requested, before `step`.
  void stop_at(Step step);
  /// Ends the open window now, and cancels those requested.
  [[nodiscard]] Edge stop();

  /// The plan of the open window.
  [[nodiscard]] const std::optional<Plan>& open() const { return open_; }
  [[nodiscard]] bool has_captured_step() const { return last_captured_.has_value(); }
  /// Whether a window is requested and not yet open.
  [[nodiscard]] bool has_requests() const { return !requested_.empty(); }
  [[nodiscard]] bool busy() const { return open_ || has_requests(); }

 private:
  [[nodiscard]] const Plan* due(Step step) const;
  Edge close();

  std::optional<Plan> scheduled_;
  std::vector<Plan> requested_;
  std::optional<Plan> open_;
  std::optional<Step> last_captured_;
};

/// The window that a `start` asks for: it opens `delay` steps after `first`.
Plan on_demand(Step first, Step delay, std::optional<Step> max_steps);

}  // namespace profrun::window
