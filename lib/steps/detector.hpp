#pragma once

#include <map>

#include "steps/boundaries.hpp"
#include "steps/input_size.hpp"
#include "steps/loss_sum.hpp"
#include "steps/metric_names.hpp"

namespace profrun::steps {

/// What became of a call that a hook has reported.
enum class Outcome {
  ignored,  ///< It is nested in a call of its kind, or is not on the training thread.
  began,
  needs_facts,  ///< It began, and the hook should now tell what is slow to find out.
  recorded,     ///< It is only being recorded into a CUDA graph, and does not run.
};

/// The state machine that turns the calls of a training loop into steps, phases and losses. It
/// follows how calls nest, and leaves to Boundaries where steps end. It knows nothing of Python,
/// clocks or CUDA: each event adds what should happen to `out`.
///
/// profrun/_native.pyi says when a hook reports each event.
class Detector {
 public:
  void optimizer_built(Decision& out, Id optimizer, bool has_new_model);
  void optimizer_gone(Id optimizer);
  void loader_built() { boundaries_.on_loader_built(); }

  void add_iterator(Id iterator, Id dataset, int64_t batch_size, int64_t replicas);
  void drop_iterator(Id iterator);
  /// Id::none stands for the making of an iterator.
  Outcome begin_fetch(Decision& out, Id thread, Id iterator, bool is_grad_enabled);
  void describe_fetch(int64_t length, int64_t samples, int64_t nodes);
  void end_fetch(Decision& out, int64_t rows, int64_t elements);
  void end_empty_fetch(Decision& out, bool is_exhausted);

  /// The next forward pass is known to begin no earlier than now.
  void begin_forward(Decision& out);
  void describe_input(int64_t elements) { input_.set_elements(elements); }
  /// The caller has made the stamp, which showed that no graph is being recorded.
  Outcome begin_backward(Decision& out, Id thread, int64_t nodes);
  void end_gradients(Decision& out);
  /// Returns whether the step has had no fetch.
  bool end_backward(Decision& out);

  /// Unless the update is nested, the caller has made the stamp, which gave `is_recorded`.
  Outcome begin_update(Decision& out, Id thread, Id optimizer, bool has_closure, bool is_recorded);
  /// Call it in an update for which MetricNames::needs_names().
  void name_metrics(Id optimizer, bool has_loss) {
    metric_names_.assign(optimizer, has_loss, boundaries_.may_begin_trial(optimizer));
  }
  void end_update(Decision& out, Id optimizer, bool has_run);
  void compiled_update() { boundaries_.on_compiled_update(); }
  /// The parameters are seen to have changed since the last backward pass, without an optimizer.
  void update_by_hand(Decision& out, bool is_at_exit) {
    boundaries_.on_update_by_hand(is_at_exit, out);
  }
  /// Gives whether a loss is waiting that these gradients may take with them.
  bool zero_grad(Decision& out, bool is_before_forward);
  /// If the closure has run several backward passes, clears the loss and gives true.
  bool clear_loss_of_reruns();

  void begin_replay(Decision& out, Id thread, bool has_backward, Id first_optimizer);
  void replayed_update(Decision& out, Id optimizer);
  void end_replay(Decision& out) { boundaries_.after_updates(out); }

  void eval_mode(Decision& out, Id module, bool is_trained) {
    boundaries_.on_eval_mode(module, is_trained, out);
  }
  void train_mode(Decision& out, Id module) { boundaries_.on_train_mode(module, out); }

  void begin_phase(Decision& out, Slot phase);
  void end_phase(Decision& out, Slot phase);
  /// These may be nested.
  void begin_joint_save(Decision& out);
  void end_joint_save(Decision& out);
  /// The caller has made the stamp.
  void begin_wait(Decision& out);
  void end_wait(Decision& out);
  /// Closes all that a hook has left open because it was cut short.
  void unwind(Decision& out);

  /// Gives the framework that had the steps before.
  Id hand_to(Decision& out, Id framework);
  void begin_fit(Decision& out, int64_t first_step);
  void begin_step(Decision& out, int64_t epoch, int64_t total);
  void end_step(Decision& out);
  void end_step_if_due(Decision& out);
  void begin_evaluation(Decision& out, int64_t stage, int64_t total);
  void end_evaluation_step(Decision& out);
  void end_evaluation(Decision& out);
  void set_progress(Decision& out, int64_t epoch, int64_t total) {
    out.add(Action::Kind::set_progress, epoch, total);
  }
  void add_samples(Decision& out, int64_t count) { out.add(Action::Kind::add_samples, count); }
  void add_tokens(Decision& out, int64_t count) { out.add(Action::Kind::add_tokens, count); }
  void skip_update(Decision& out) { out.add(Action::Kind::set_skipped); }

  void end_own_step(Decision& out) { boundaries_.on_own_step(out); }
  void before_own_window_edge(Decision& out) { boundaries_.before_own_window_edge(out); }
  void finish(Decision& out) { boundaries_.finish(out); }
  /// In a forked child, which must not end its parent's step.
  void forget_step() {
    boundaries_.forget_step();
    loss_.clear();
  }

  void set_training_thread(Id thread) { training_thread_ = thread; }
  [[nodiscard]] Id training_thread() const { return training_thread_; }
  [[nodiscard]] bool is_in_backward() const { return in_backward_; }
  [[nodiscard]] bool is_update_nested() const { return update_depth_ > 0 || in_backward_; }
  [[nodiscard]] bool is_waiting() const { return is_waiting_ || is_waiting_in_backward_; }
  [[nodiscard]] bool is_saving_jointly() const { return joint_saves_ > 0; }
  /// Counts each call of an optimizer, also a nested one.
  [[nodiscard]] int64_t updates_begun() const { return updates_begun_; }

  Boundaries& boundaries() { return boundaries_; }
  LossSum& loss() { return loss_; }
  MetricNames& metric_names() { return metric_names_; }

 private:
  /// Null unless the iterator has been added.
  [[nodiscard]] PassPtr pass_of(Id iterator) const;
  void close_fetch(Decision& out);

  Boundaries boundaries_;
  InputSize input_;
  LossSum loss_;
  MetricNames metric_names_;
  std::map<Id, PassPtr> passes_;   ///< By iterator.
  Id training_thread_ = Id::none;  ///< Others may fetch or save beside it, without holding it up.

  bool is_fetching_ = false;
  PassPtr fetched_pass_;
  /// A late fetch has already ended the forward pass that the next backward pass belongs to.
  bool has_claimed_forward_ = false;
  bool in_backward_ = false;
  bool is_waiting_in_backward_ = false;
  bool has_updated_in_backward_ = false;
  bool is_waiting_ = false;
  bool has_stamped_replay_ = false;
  int64_t joint_saves_ = 0;

  int64_t update_depth_ = 0;
  int64_t updates_begun_ = 0;
  bool is_update_recorded_ = false;
  /// L-BFGS and Lightning run the forward and backward passes inside step(), in a closure.
  bool in_update_with_closure_ = false;
  int64_t backward_passes_in_update_ = 0;
};

}  // namespace profrun::steps
