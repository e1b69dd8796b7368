#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "agent/step_clock.hpp"
#include "steps/detector.hpp"

namespace profrun::steps {

/// Reports a training loop to a Detector as the PyTorch adapter's hooks do, and carries out the
/// decisions on a clock that only the script moves.
class ScriptedLoop {
 public:
  struct Step {
    int64_t time = 0;
    int64_t evaluation = 0;
    std::map<std::string, int64_t> phases;
    std::map<std::string, double> losses;
    int64_t samples = 0;
    int64_t epoch = 0;
    /// The labels of the forward passes between its beginning and its end: what a window would
    /// hold.
    std::set<int> captured;
    bool is_own = false;
  };
  /// An iterator over a loader with batches of two.
  struct Iterator {
    Id id;
    int64_t length;
    int64_t fetched = 0;
  };

  static constexpr Id main_thread{1};
  static constexpr Id training_data{2};
  static constexpr Id held_out_data{3};
  static constexpr Id model{4};
  static constexpr int64_t forward_time = 10;
  static constexpr int64_t backward_time = 20;
  static constexpr int64_t update_time = 3;

  ScriptedLoop() { detector.set_training_thread(main_thread); }

  template <typename Result, typename... Parameters, typename... Values>
  auto report(Result (Detector::*event)(Decision&, Parameters...), Values... values) {
    Decision decision;
    if constexpr (std::is_void_v<Result>) {
      (detector.*event)(decision, values...);
      carry_out(decision);
    } else {
      const Result result = (detector.*event)(decision, values...);
      carry_out(decision);
      return result;
    }
  }

  Id new_id() { return Id{++last_id_}; }
  Id build_optimizer(bool has_new_model = true) {
    const Id id = new_id();
    report(&Detector::optimizer_built, id, has_new_model);
    return id;
  }

  Iterator iterate(int64_t length, Id dataset = training_data) {
    detector.loader_built();
    report(&Detector::begin_fetch, main_thread, Id::none, is_grad_enabled);
    report(&Detector::end_empty_fetch, false);
    const Iterator iterator{new_id(), length};
    detector.add_iterator(iterator.id, dataset, 2, 1);
    return iterator;
  }
  /// Gives false at the end of the pass.
  bool next(Iterator& iterator, Id thread = main_thread, int64_t rows = 2) {
    const Outcome outcome = report(&Detector::begin_fetch, thread, iterator.id, is_grad_enabled);
    const bool has_batch = iterator.fetched++ < iterator.length;
    if (outcome == Outcome::ignored) return has_batch;
    if (has_batch && outcome == Outcome::needs_facts)
      detector.describe_fetch(iterator.length, -1, nodes_);
    has_batch ? report(&Detector::end_fetch, rows, 8 * rows)
              : report(&Detector::end_empty_fetch, true);
    return has_batch;
  }
  /// A `for` loop over a loader, which is left after `most` batches.
  template <typename Body>
  void for_each_batch(int64_t length, Id dataset, const Body& body, int64_t most = INT64_MAX) {
    Iterator iterator = iterate(length, dataset);
    for (int64_t done = 0; next(iterator) && done < most; ++done) body();
    detector.drop_iterator(iterator.id);
  }

  void pass_time(int64_t time) { now_ += agent::Nanos(time); }
  void forward(int label) {
    if (has_begun_) current_.captured.insert(label);
    nodes_ += is_grad_enabled ? 5 : 0;
    pass_time(forward_time);
  }
  template <typename Meanwhile>
  void backward(double loss, const Meanwhile& meanwhile) {
    report(&Detector::begin_backward, main_thread, nodes_);
    detector.loss().add_number(loss);
    pass_time(backward_time);
    meanwhile();
    report(&Detector::end_backward);
  }
  void backward(double loss) {
    backward(loss, [] {});
  }
  template <typename Meanwhile>
  void update(Id optimizer, bool has_closure, const Meanwhile& meanwhile) {
    const Outcome outcome =
        report(&Detector::begin_update, main_thread, optimizer, has_closure, false);
    meanwhile();
    pass_time(update_time);
    if (outcome == Outcome::began) log_update(optimizer);
    report(&Detector::end_update, optimizer, true);
  }
  void update(Id optimizer) {
    update(optimizer, false, [] {});
  }
  void log_update(Id optimizer) {
    const LossSum loss = std::exchange(detector.loss(), {});
    MetricNames& names = detector.metric_names();
    if (names.needs_names(optimizer, loss.has_terms()))
      detector.name_metrics(optimizer, loss.has_terms());
    if (const auto own = names.of(optimizer); own && loss.has_terms())
      current_.losses[own->loss] = loss.known();
  }
  /// Of an object that has all the trained parameters.
  void zero_grad() {
    if (report(&Detector::zero_grad, false)) detector.loss().discard();
  }
  /// The usual body of a loop. Its label and its loss are the count of earlier calls.
  void train(Id optimizer) {
    const int label = next_label();
    forward(label);
    zero_grad();
    backward(label);
    update(optimizer);
  }
  int next_label() { return labels_++; }

  void eval() { report(&Detector::eval_mode, model, true); }
  void train_mode() { report(&Detector::train_mode, model); }
  const std::vector<Step>& finish() {
    report(&Detector::finish);
    return steps;
  }

  Detector detector;
  std::vector<Step> steps;
  std::vector<Action::Kind> stage_changes;
  std::vector<std::pair<Action::Kind, size_t>> laps;  ///< With the index of their first steps.
  bool is_grad_enabled = true;
  int stamps = 0;

 private:
  void carry_out(const Decision& decision) {
    stamps += decision.stamp != Stamp::none ? 1 : 0;
    for (const Action& action : decision.actions()) apply(action);
  }

  void apply(const Action& action) {
    using enum Action::Kind;
    switch (action.kind) {
      case begin_step: has_begun_ = true; return;
      case restart_step: has_begun_ = false; return clock_.restart(now_);
      case end_step: return end(clock_.take(now_));
      case end_step_at_mark: return end(clock_.take_to_mark());
      case end_own_step: current_.is_own = true; return end(clock_.take(now_));
      case set_progress: epoch_ = action.first; return;
      case push: return clock_.push(static_cast<Slot>(action.first), now_);
      case pop: clock_.pop(static_cast<Slot>(action.first), now_); return;
      case mark: return clock_.mark(now_);
      case claim_forward: clock_.claim_forward(now_); return;
      case claim_optimizer: return clock_.claim_optimizer(now_);
      case claim_evaluation: return clock_.claim_evaluation(now_);
      case add_samples: current_.samples += action.first; return;
      case begin_lap:
      case split_lap:
      case resume_lap: laps.emplace_back(action.kind, steps.size()); return;
      case enter_stage:
      case leave_stage: return stage_changes.push_back(action.kind);
      default: return;
    }
  }

  void end(const agent::StepClock::Reading& reading) {
    current_.time = reading.duration.count();
    current_.evaluation = reading.evaluation.count();
    current_.epoch = epoch_;
    for (const protocol::Timer& phase : reading.phases)
      current_.phases[phase.name] = std::chrono::round<agent::Nanos>(phase.total).count();
    steps.push_back(std::exchange(current_, {}));
    has_begun_ = false;
  }

  agent::StepClock clock_;
  agent::Nanos now_{};
  Step current_;
  uintptr_t last_id_ = 100;
  int64_t nodes_ = 0;
  int64_t epoch_ = 0;
  int labels_ = 0;
  bool has_begun_ = false;
};

}  // namespace profrun::steps
