#include "steps/boundaries.hpp"

#include <utility>

namespace profrun::steps {
namespace {

using Kind = Action::Kind;

/// A critic may update many times for each update of its generator, all on one batch.
constexpr int64_t max_updates_per_batch = 64;

}  // namespace

void Boundaries::forget_step() {
  optimizers_.forget_step();
  has_fetched_ = has_compiled_update_ = is_end_due_ = false;
}

void Boundaries::end_step(Decision& out, Kind ending) {
  if (is_plain_loop()) laps_.before_step_end(optimizers_, epoch_, out);
  forget_step();
  passes_.on_step_end();
  ++steps_;
  has_trained_ = true;
  out.add(ending);
}

void Boundaries::end_step_if_due(Decision& out) {
  if (is_end_due_ || (is_plain_loop() && has_updated())) end_step(out);
}

void Boundaries::on_optimizer_built(Id optimizer, bool has_new_model, Decision& out) {
  optimizers_.on_built(optimizer);
  laps_.on_optimizer_built(optimizer, has_new_model, steps_);
  // Passes before the optimizer was built only tried the model out, as for the largest batch.
  if (std::exchange(has_updated_by_hand_, false)) out.add(Kind::begin_lap, 0);
  // Without a loader, this is the last event before the first forward pass.
  if (is_plain_loop() && !has_trained_ && !has_loader_) {
    out.add(Kind::restart_step);
    out.add(Kind::begin_step);
  }
}

void Boundaries::before_fetch(const PassPtr& pass, bool is_grad_enabled, Decision& out) {
  has_marked_eval_mode_ = false;
  if (!fetches_train()) return;
  end_step_if_due(out);
  if (!is_plain_loop()) return out.add(Kind::begin_step);
  if (!pass) {
    if (!has_trained_) out.add(Kind::restart_step);
    return passes_.before_pass(out);
  }
  // A program that has no way to train yet may load under no_grad() all the same.
  const bool may_train = is_grad_enabled || (!has_run_backward_ && !optimizers_.exist());
  if (passes_.before_fetch(pass, may_train, out)) out.add(Kind::begin_step);
}

void Boundaries::after_fetch(const PassPtr& pass, int64_t rows, int64_t elements) {
  if (fetches_train() && passes_.after_fetch(pass, rows, elements)) has_fetched_ = true;
}

void Boundaries::on_exhausted(const PassPtr& pass, Decision& out) {
  passes_.on_exhausted(pass, is_plain_loop(), out);
}

bool Boundaries::needs_nodes_at_fetch(const PassPtr& pass) const {
  return !passes_.knows_fetch_order() && !passes_.is_evaluation(pass);
}

bool Boundaries::needs_facts_at_fetch(const PassPtr& pass) const {
  return pass && fetches_train() && (pass->batches == 0 || needs_nodes_at_fetch(pass));
}

void Boundaries::count_nodes_at_fetch(const PassPtr& pass, int64_t nodes) {
  if (needs_nodes_at_fetch(pass)) passes_.count_nodes_at_fetch(pass, nodes);
}

void Boundaries::count_nodes_at_backward(int64_t nodes) {
  passes_.count_nodes_at_backward(nodes, is_plain_loop());
}

void Boundaries::before_backward(Decision& out) {
  module_in_eval_mode_ = Id::none;
  if (is_plain_loop()) {
    if (has_compiled_update_ && optimizers_.updates() == 0) end_step(out);
    out.add(Kind::begin_step);
  }
  has_trained_ = has_run_backward_ = true;
  if (passes_.use_batches(out) && is_plain_loop()) out.add(Kind::set_progress, ++epoch_, -1);
}

void Boundaries::after_backward(Decision& out) const {
  if (may_update_by_hand()) out.add(Kind::mark);
}

void Boundaries::on_update_by_hand(bool is_at_exit, Decision& out) {
  if (!may_update_by_hand()) return;
  has_updated_by_hand_ = true;
  if (is_at_exit) return end_step(out, Kind::end_step_at_mark);
  out.stamp = Stamp::required;
  end_step(out);
  out.add(Kind::begin_step);
}

void Boundaries::before_update(Id optimizer, Decision& out) {
  if (!is_plain_loop() || !optimizers_.has_updated(optimizer)) return;
  const bool take_turns = optimizers_.have_several_updated() || !optimizers_.is_round_complete();
  const bool is_on_one_batch = has_fetched_ && passes_.is_mid_pass();
  if (take_turns && is_on_one_batch && optimizers_.updates() < max_updates_per_batch) return;
  optimizers_.on_new_round();
  end_step(out, Kind::end_step_at_mark);
  out.add(Kind::begin_step);
}

void Boundaries::after_update(Id optimizer, Decision& out) {
  optimizers_.on_update(optimizer);
  out.add(Kind::mark);
}

void Boundaries::after_updates(Decision& out) {
  const bool ends_at_next_fetch =
      has_fetched_ && !optimizers_.knows_last_of_round() && !passes_.fetches_late();
  if (!is_plain_loop() || ends_at_next_fetch || !optimizers_.is_round_complete()) return;
  end_step(out);
  out.add(Kind::begin_step);
}

/// Evaluation that fetches nothing shows only as the time between eval() and train().
void Boundaries::on_eval_mode(Id module, bool is_trained, Decision& out) {
  if (!is_plain_loop() || module_in_eval_mode_ != Id::none) return;
  if (has_loader_) {
    // A teacher or a frozen backbone is in eval mode while another model trains.
    if (!is_trained) return;
    module_in_eval_mode_ = module;
    passes_.on_eval_mode();
  }
  // What is done on every step is a part of the step.
  const bool is_routine = steps_ - std::exchange(step_of_last_eval_mode_, steps_) <= 1;
  const bool is_between_steps = optimizers_.updates() > 0
                                    ? has_loader_ && optimizers_.is_round_complete()
                                    : !has_compiled_update_ && !has_fetched_;
  has_marked_eval_mode_ = is_between_steps && !is_routine;
  if (!has_marked_eval_mode_) return;
  module_in_eval_mode_ = module;
  out.stamp = Stamp::required;
  out.add(Kind::mark);
}

void Boundaries::on_train_mode(Id module, Decision& out) {
  if (module != module_in_eval_mode_) return;
  module_in_eval_mode_ = Id::none;
  out.stamp = Stamp::required;
  if (has_loader_) {
    passes_.on_train_mode(out);
    if (!has_marked_eval_mode_) return;
    if (optimizers_.updates() > 0) end_step(out, Kind::end_step_at_mark);
  }
  out.add(Kind::claim_evaluation);
}

/// With a loader, the forward pass counts from the fetch.
void Boundaries::before_forward(Decision& out) const {
  if (!is_plain_loop() || has_fetched_ || module_in_eval_mode_ != Id::none) return;
  out.stamp = Stamp::optional;
  out.add(Kind::begin_forward);
}

void Boundaries::announce_evaluation(Decision& out) {
  const bool is_in_eval_mode = has_marked_eval_mode_ && module_in_eval_mode_ != Id::none;
  const bool evaluates = is_plain_loop() && (passes_.is_evaluating() || is_in_eval_mode);
  if (std::exchange(is_evaluating_, evaluates) != evaluates)
    out.add(Kind::set_evaluating, evaluates ? 1 : 0);
}

bool Boundaries::may_begin_trial(Id optimizer) const {
  if (optimizers_.updates() > 0) return false;
  const PassPtr& pass = passes_.training_pass();
  return has_fetched_ && pass ? pass->batches <= (passes_.fetches_late() ? 2 : 1)
                              : laps_.is_new(optimizer);
}

void Boundaries::on_own_step(Decision& out) {
  ++steps_;
  module_in_eval_mode_ = Id::none;
  if (has_fetched_ || optimizers_.updates() > 0) {
    forget_step();
    passes_.use_batches(out);
  }
  has_trained_ = true;
  out.add(Kind::end_own_step);
}

void Boundaries::before_own_window_edge(Decision& out) {
  out.stamp = Stamp::required;
  if (is_plain_loop() && optimizers_.is_round_complete()) end_step(out);
}

void Boundaries::finish(Decision& out) {
  if (optimizers_.updates() > 0) return end_step(out, Kind::end_step_at_mark);
  if (!has_compiled_update_ && !is_end_due_) return;
  out.stamp = Stamp::required;
  end_step(out);
}

void Boundaries::hand_to(Id framework, Decision& out) {
  if (framework != framework_) {
    out.stamp = Stamp::required;
    end_step_if_due(out);
    forget_step();
    out.add(Kind::leave_stage);
  }
  framework_ = framework;
  is_training_ = false;
}

bool Boundaries::set_training(bool is_training) { return std::exchange(is_training_, is_training); }

}  // namespace profrun::steps
