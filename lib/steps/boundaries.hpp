#pragma once

#include "steps/laps.hpp"
#include "steps/loader_passes.hpp"
#include "steps/optimizers.hpp"

namespace profrun::steps {

/// Decides where one step ends and the next begins, and which time between steps is evaluation.
///
/// In a plain loop, a step ends at the first fetch after an update. In a loop that fetches nothing,
/// or fetches between the forward and the backward pass, it ends with the last optimizer of the
/// round. A framework that knows its steps takes over, and then only its word ends one.
class Boundaries {
 public:
  // Events of any loop.
  void on_loader_built() { has_loader_ = true; }
  void on_optimizer_built(Id optimizer, bool has_new_model, Decision& out);
  void on_optimizer_gone(Id optimizer) {
    optimizers_.on_gone(optimizer);
    laps_.on_optimizer_gone(optimizer);
  }
  /// A null pass stands for the making of an iterator.
  void before_fetch(const PassPtr& pass, bool is_grad_enabled, Decision& out);
  void after_fetch(const PassPtr& pass, int64_t rows, int64_t elements);
  void on_exhausted(const PassPtr& pass, Decision& out);
  void before_backward(Decision& out);
  void after_backward(Decision& out) const;
  /// The next backward pass trains on no more than so many rows of its batch.
  void limit_batch(int64_t rows) { passes_.limit_batch(rows); }
  /// Such an update shows only afterwards. At exit, the step ends with its last backward pass.
  void on_update_by_hand(bool is_at_exit, Decision& out);
  void before_update(Id optimizer, Decision& out);
  void on_inner_update(Id optimizer) { optimizers_.on_inner_update(optimizer); }
  void after_update(Id optimizer, Decision& out);
  /// After one update, or after all those of a backward pass or of a graph's replay.
  void after_updates(Decision& out);
  /// An optimizer has updated inside compiled code, some time ago.
  void on_compiled_update() { has_compiled_update_ = true; }
  [[nodiscard]] bool needs_facts_at_eval_mode() const {
    return is_plain_loop() && has_loader_ && module_in_eval_mode_ == Id::none;
  }
  void on_eval_mode(Id module, bool is_trained, Decision& out);
  void on_train_mode(Id module, Decision& out);
  /// The next forward pass is known not to have begun.
  void before_forward(Decision& out) const;
  /// After each event: says if evaluation has begun or ended with it.
  void announce_evaluation(Decision& out);

  /// A pass's length is known from its first batch on, and LoaderPasses counts autograd's nodes.
  [[nodiscard]] bool needs_facts_at_fetch(const PassPtr& pass) const;
  void count_nodes_at_fetch(const PassPtr& pass, int64_t nodes);
  void count_nodes_at_backward(int64_t nodes);
  [[nodiscard]] bool fetches_late() const { return passes_.fetches_late(); }

  // The program's own calls.
  void on_own_step(Decision& out);
  /// A window that the program opens or closes just after a round of updates lies between steps.
  void before_own_window_edge(Decision& out);
  /// At exit. What came after the last update is no part of a step.
  void finish(Decision& out);
  void forget_step();

  // A framework's word.
  /// Id::none hands the steps back to the rules for plain loops.
  void hand_to(Id framework, Decision& out);
  /// Says whether fetches belong to training steps. Gives what held before.
  bool set_training(bool is_training);
  /// The step is over but for its logging and saving, and ends at the next fetch or word.
  void end_step_later() { is_end_due_ = true; }
  void end_step_if_due(Decision& out);
  void end_step(Decision& out, Action::Kind ending = Action::Kind::end_step);

  /// Whether the update under way may be a new trial's first, and not that of a probe beside the
  /// training.
  [[nodiscard]] bool may_begin_trial(Id optimizer) const;
  [[nodiscard]] Id framework() const { return framework_; }
  [[nodiscard]] bool has_updated() const {
    return optimizers_.updates() > 0 || has_compiled_update_;
  }
  [[nodiscard]] const PassPtr& training_pass() const { return passes_.training_pass(); }
  [[nodiscard]] bool has_fetched() const { return has_fetched_; }
  [[nodiscard]] bool uses_loader() const { return has_fetched_ || passes_.is_mid_pass(); }
  [[nodiscard]] bool has_optimizers() const { return optimizers_.exist(); }
  /// Whether nothing but a change of the parameters could show this loop's steps.
  [[nodiscard]] bool may_update_by_hand() const { return is_plain_loop() && !optimizers_.exist(); }
  [[nodiscard]] bool has_trained() const { return has_trained_; }
  [[nodiscard]] bool has_run_backward() const { return has_run_backward_; }
  [[nodiscard]] int64_t steps() const { return steps_; }

 private:
  [[nodiscard]] bool needs_nodes_at_fetch(const PassPtr& pass) const;
  [[nodiscard]] bool is_plain_loop() const { return framework_ == Id::none; }
  [[nodiscard]] bool fetches_train() const { return is_plain_loop() || is_training_; }

  LoaderPasses passes_;
  Optimizers optimizers_;
  Laps laps_;
  Id framework_ = Id::none;
  bool is_training_ = false;
  bool has_loader_ = false;
  bool has_trained_ = false;
  bool has_run_backward_ = false;
  bool has_updated_by_hand_ = false;
  int64_t steps_ = 0;
  int64_t epoch_ = 0;

  // The step under way.
  bool has_fetched_ = false;
  bool has_compiled_update_ = false;
  bool is_end_due_ = false;

  Id module_in_eval_mode_ = Id::none;  ///< Since the last backward pass.
  int64_t step_of_last_eval_mode_ = -2;
  /// Whether the latest mark is where eval mode began, with no fetch since.
  bool has_marked_eval_mode_ = false;
  bool is_evaluating_ = false;  ///< As last announced.
};

}  // namespace profrun::steps
