#pragma once

#include <memory>

#include "launch/control/messages.hpp"
#include "stats/observer.hpp"
#include "store/claim.hpp"
#include "sys/worker.hpp"

namespace profrun::launch {

/// A collective has timed out on some node.
struct Timeout {
  store::Time at{};
  static constexpr std::string_view tag = "timeout";
  PROFRUN_FIELDS(at)
};

using BoardLine = std::variant<Request, JobOrder, Timeout, store::PeerWindow, store::PeerEvaluation,
                               store::PeerJoined>;

/// A launcher's end of the board in the run directory. Through it come the requests of a
/// `profrun ctl` on any machine, and the launchers tell each other what has held the job up.
/// It looks once a second, on a thread of its own, since the file system may stall.
class BoardLink : public stats::Observer {
 public:
  struct Handlers {
    RequestHandler on_request;
    std::function<void(const JobOrder&)> on_order;
    std::function<void()> on_timeout;
    std::function<void(const store::Entry&)> on_news;
    std::function<void(const std::string&)> on_problem;
  };

  BoardLink(const store::Claim& claim, const store::Header& header, Handlers handlers);

  void on_window_closed(const store::PeerWindow& window) override { tell(window); }
  void on_evaluation(const store::PeerEvaluation& evaluation) override { tell(evaluation); }

  void propose(const JobOrder& order) { tell(order, true); }
  void tell_of_timeout();

  void tick();
  /// Posts what is left to tell. A scheduler stops all nodes once one has failed, so after a
  /// timeout this gives the others time to look.
  void finish();

 private:
  using Time = std::chrono::nanoseconds;
  struct Shared;

  void tell(const BoardLine& news, bool is_urgent = false);
  void serve(const Request& request);
  /// Has the thread read the board, and post the news that has waited until `due`.
  void look(Time due);

  std::shared_ptr<Shared> shared_;
  Handlers handlers_;
  bool has_peers_;
  bool awaits_first_peer_;  ///< Nothing else says that this launcher is not alone.
  /// All nodes often have the same news. Most wait for it to come from the first node, and so
  /// need not queue for the board's lock.
  Time posting_delay_;
  std::vector<std::pair<Time, BoardLine>> unposted_;  ///< Each with the time when it is due.
  std::optional<store::Time> own_timeout_;
  Time next_look_;
  Time alert_until_{};
  sys::Worker worker_;
};

}  // namespace profrun::launch
