#pragma once

#include <functional>
#include <set>

#include "launch/process/system.hpp"
#include "launch/windows/request.hpp"
#include "launch/windows/step_rate.hpp"
#include "protocol/control_page.hpp"
#include "stats/observer.hpp"
#include "stats/run.hpp"

namespace profrun::launch {

/// Turns requests for windows into orders in absolute steps, the same for all ranks, and ends the
/// windows that go by the clock.
class Scheduler : public stats::Observer {
 public:
  struct Handlers {
    std::function<void(const std::string&)> say;
    std::function<void(const JobOrder&)> propose;  ///< Puts it on the board.
    std::function<bool()> wake_listeners;
  };

  Scheduler(const System& system, const stats::Run& run, protocol::ControlPage& page,
            Handlers handlers)
      : system_(system), run_(run), page_(page), handlers_(std::move(handlers)) {}

  WindowOutcome start(const WindowRequest& request);
  /// The request's `until` may name a step before which the window does not end.
  WindowOutcome stop(const WindowRequest& request);
  void on_job_order(const JobOrder& order);
  void tick();
  /// The orders since the last call, for the journal.
  std::vector<protocol::Order> take_orders() { return std::exchange(unjournaled_, {}); }

  void on_hello(int /*rank*/, const protocol::Hello& /*hello*/) override { has_agents_ = true; }
  void on_step(const stats::FoldedStep& step) override;
  /// These two order a window from the agents. A rank without one has its window opened in the
  /// fold, at the very event, since its later steps may have arrived already.
  void on_profile(std::optional<int> rank, bool start) override;
  void on_slow(const stats::SlowSpell& spell) override;
  /// The rank's process has ended, and with it any window that it had open.
  void on_attempt_end(int rank, pid_t pid);

  /// The windows that have been ordered and have not begun.
  [[nodiscard]] std::vector<protocol::Order> pending() const;
  /// Whether any of these ranks has a window open or pending.
  [[nodiscard]] bool is_busy(const protocol::RankSet& ranks) const;
  [[nodiscard]] const StepRate& rate() const { return rate_; }

 private:
  using Seconds = protocol::Seconds;

  /// An order, for as long as its window is pending or open.
  struct Ordered {
    protocol::Order order;
    WindowEdge until;
    std::optional<Seconds> deadline;  ///< Since the launch.
    Seconds length{};
    std::map<int, size_t> earlier_windows;  ///< By rank. The next one is this order's.
    size_t opened_windows = 0;
    int64_t reached = 0;        ///< The job's next step at the last look.
    bool is_pending = true;     ///< No rank has finished its first step.
    bool is_overtaken = false;  ///< A rank's steps have jumped beyond the window's end.
  };

  [[nodiscard]] Seconds now() const { return system_.now() - launched_; }
  protocol::Order publish(const std::function<protocol::Order(int64_t next_step)>& make);
  const Ordered& place(const WindowRequest& request, protocol::Order::AtOnce at_once);
  /// Carries the order out now, or first has all launchers agree on its step.
  void order_for_job(JobOrder order);
  /// How long before it is due an order must be given.
  [[nodiscard]] Seconds lead() const;
  void follow_steps();
  void follow_clock();
  [[nodiscard]] bool is_over(const Ordered& ordered) const;
  bool is_due(Ordered& ordered);
  [[nodiscard]] std::vector<const stats::Window*> windows_of(const Ordered& ordered) const;
  [[nodiscard]] bool has_any_of(const protocol::RankSet& ranks) const;
  [[nodiscard]] bool has_open_window_outside_steps() const;
  [[nodiscard]] bool awaits_listeners() const;
  void forget_open_window(int rank);

  const System& system_;
  const stats::Run& run_;
  protocol::ControlPage& page_;
  Handlers handlers_;
  std::chrono::nanoseconds launched_ = system_.now();
  std::vector<Ordered> ordered_;
  std::vector<protocol::Order> unjournaled_;
  int64_t last_id_ = 0;
  /// By subject, with the time after which this launcher goes ahead without the board.
  std::map<std::string, std::pair<JobOrder, Seconds>> proposals_;
  std::set<std::string> settled_subjects_;
  std::vector<int64_t> slow_windows_;  ///< The first step of each that the job has agreed on.
  StepRate rate_;
  Seconds next_wake_{};
  bool has_listeners_ = false;
  bool has_agents_ = false;
  bool has_new_steps_ = false;
  /// By rank: how many of its windows are over or told to stop, even if the fold has them open.
  std::map<int, size_t> stopped_windows_;
};

/// As in "steps 8-9 on rank 0".
std::string order_text(const protocol::Order& order);

}  // namespace profrun::launch
