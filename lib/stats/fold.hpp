#pragma once

#include <map>
#include <set>

#include "stats/sample_fold.hpp"
#include "stats/step_fold.hpp"
#include "stats/window_fold.hpp"
#include "steps/step_precedence.hpp"
#include "store/decoder.hpp"

namespace profrun::stats {

/// Folds one launcher's records into a Run. The live launcher and `profrun report` both use it,
/// and it depends on nothing but the records, so they agree.
class Fold : store::Decoder::Handler {
 public:
  /// What becomes of the entries on other launchers' windows and evaluations. They are of no use if
  /// `run` gets those first-hand.
  enum class PeerNews { heeded, ignored };

  Fold(Run& run, Observer& observer, PeerNews peer_news = PeerNews::heeded)
      : run_(run), observer_(observer), peer_news_(peer_news) {}

  void add(const store::Record& record) {
    now_ = std::max(now_, record.time);
    decoder_.add(record);
  }

  /// Each is none until its record has been read.
  [[nodiscard]] const std::optional<store::Header>& header() const { return header_; }
  [[nodiscard]] const std::optional<store::Ending>& ending() const { return ending_; }
  [[nodiscard]] std::vector<int> ranks() const;
  [[nodiscard]] const LimitStats& limits() const { return limits_; }
  /// Whether steps may come whose duration is the time between their arrivals.
  [[nodiscard]] bool times_arrivals() const { return !has_steps_ || has_steps_without_duration_; }

 private:
  struct RankFold {
    StepFold steps;
    WindowFold windows;
    std::map<Stage, steps::StepPrecedence> precedence;  ///< Decided anew in each attempt.
    int64_t restarts = 0;  ///< How often the numbers of steps from the pipe have gone back.
    int64_t torchrun_restarts = 0;
  };

  void on_entry(const store::Entry& entry) override;
  void on_event(store::SourceId source, store::Time time, protocol::Event& event,
                int64_t untimed) override;
  void on_unknown(const std::string& event) override;
  void on_rejected(store::SourceId source, const protocol::Rejected& rejected,
                   std::string_view line) override;

  void add_event(const store::Header& header, int rank, store::Time time, protocol::Event& event,
                 int64_t untimed);
  /// Takes the events that any process may send without being a rank. Returns whether it was one.
  bool add_process_event(const store::Header& header, int rank, const protocol::Payload& payload);
  RankFold& fold_of(const store::Header& header, int rank);
  /// Acts on StepPrecedence's decision. Returns whether the step counts.
  bool apply_precedence(int rank, RankFold& fold, const protocol::Step& step);
  void add_step(int rank, RankFold& fold, protocol::Step& step, store::Time time,
                bool rank_was_named);
  void add_device_time(RankFold& fold, const protocol::DeviceTime& time);
  void add_peer_news(const store::Entry& entry);
  void add_memory(const store::Memory& memory);
  void add_hello(int rank, RankFold& fold, const protocol::Hello& hello);
  void add_facts(int rank, RankFold& fold, const protocol::Facts& facts);
  /// Counts from the launcher's start.
  [[nodiscard]] Seconds elapsed() const;
  void check_slow_trigger(int rank, const StepId& id, int64_t position,
                          std::optional<Seconds> time);
  void add_profile(const store::Header& header, std::optional<int> rank, bool start);
  void reject(int rank, const protocol::Rejection& why, std::string_view line);
  void warn(int rank, const std::string& text);
  void finish(const store::Header& header, const store::Ending& ending);

  Run& run_;
  Observer& observer_;
  PeerNews peer_news_;
  store::Decoder decoder_{*this};
  std::optional<store::Header> header_;
  std::optional<store::Ending> ending_;
  std::map<int, RankFold> ranks_;
  SampleFold samples_{run_};
  store::Time now_{};  ///< The latest record's time. Recovered records have none.
  std::vector<protocol::Order> early_orders_;  ///< Kept for ranks that have yet to appear.
  std::set<std::string> rejected_kinds_;
  /// The ranks that the job's own launcher started on this node, as told by one that failed.
  std::pair<int, int> launched_ranks_;
  std::optional<SlowTrigger> slow_trigger_;
  LimitStats limits_;
  bool has_steps_ = false;
  bool has_steps_without_duration_ = false;
  bool is_reporting_ = false;
  size_t notes_ = 0;
};

}  // namespace profrun::stats
