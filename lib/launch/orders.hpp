#pragma once

#include <sys/types.h>

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "launch/control/messages.hpp"
#include "launch/step_rate.hpp"
#include "protocol/control_page.hpp"
#include "stats/observer.hpp"
#include "stats/run.hpp"

namespace profrun::launch {

/// Turns requests for windows into orders in absolute steps, the same for all ranks.
class Orders : public stats::Observer {
 public:
  struct Outcome {
    std::optional<protocol::Order> order;  ///< None if the request was ignored.
    std::string message;
  };

  /// `profrun ctl` knows these in the answers of launchers that an order does not concern.
  static constexpr std::string_view no_such_rank = ", though no such rank has appeared here";
  static constexpr std::string_view start_ignored =
      "start was ignored: a window is already open or pending";
  static constexpr std::string_view stop_ignored = "stop was ignored: no window is open or pending";

  using AtOnce = protocol::Order::AtOnce;
  using Say = std::function<void(const std::string&)>;
  using DescribeSpell = std::function<std::string(const stats::SlowSpell&)>;

  Orders(const stats::Run& run, protocol::ControlPage& page, Say say, DescribeSpell describe_spell)
      : run_(run), page_(page), say_(std::move(say)), describe_spell_(std::move(describe_spell)) {}

  /// What a request leaves out comes from the run's own options.
  Outcome start(const Request& request, AtOnce at_once = AtOnce::none);
  Outcome stop(const protocol::RankSet& ranks, std::optional<int64_t> at_step = std::nullopt);
  /// As stop(), but a window that has only begun keeps its first step.
  Outcome stop_at_deadline(const protocol::RankSet& ranks);
  /// Whether some process may have an order to carry out without waiting for a step.
  [[nodiscard]] bool awaits_listeners() const;

  void on_hello(int /*rank*/, const protocol::Hello& /*hello*/) override { has_agents_ = true; }
  void on_step(const stats::FoldedStep& step) override;
  /// These two order a window from the agents. For ranks without one, the fold opens it itself.
  void on_profile(std::optional<int> rank, bool start) override;
  void on_slow(const stats::SlowSpell& spell) override;
  /// The rank's process has ended, and with it any window that it had open.
  void on_attempt_end(int rank, pid_t pid);

  /// Orders pending windows again if the job's steps have gone back, or have jumped beyond them.
  /// The caller journals the orders, and shows the messages that are not empty.
  std::vector<Outcome> follow_job();

  /// The windows that have been ordered and have not begun, a line each.
  [[nodiscard]] std::string pending_text() const;
  /// Whether any of these ranks has a window open or pending.
  [[nodiscard]] bool is_busy(const protocol::RankSet& ranks) const;
  /// Call it often, so that rate() is known.
  void watch_rate(StepRate::Time now);
  [[nodiscard]] const StepRate& rate() const { return rate_; }

 private:
  /// A window whose first step no rank has finished.
  struct Pending {
    protocol::Order order;
    int64_t reached = 0;        ///< The job's next step at the last follow_job().
    bool is_overtaken = false;  ///< A rank's steps have jumped beyond the window's end.
  };

  /// The window opens `skipped` steps after the next one, and not before the step `earliest`.
  Outcome publish_start(const protocol::RankSet& ranks, int64_t skipped,
                        std::optional<int64_t> max_steps, AtOnce at_once = AtOnce::none,
                        int64_t earliest = 0);
  [[nodiscard]] bool has_any_of(const protocol::RankSet& ranks) const;
  Outcome publish_stop(const protocol::RankSet& ranks, int64_t earliest_end);
  [[nodiscard]] bool has_open_window_outside_steps() const;
  void forget_open_window(int rank);

  const stats::Run& run_;
  protocol::ControlPage& page_;
  Say say_;
  DescribeSpell describe_spell_;
  std::vector<Pending> pending_;
  StepRate rate_;
  bool has_agents_ = false;
  bool has_new_steps_ = false;
  /// By rank: how many of its windows are over or told to stop, even if the fold has them open.
  std::map<int, size_t> stopped_windows_;
};

}  // namespace profrun::launch
