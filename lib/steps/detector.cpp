#include "steps/detector.hpp"

#include <algorithm>
#include <utility>

namespace profrun::steps {

using Kind = Action::Kind;

void Detector::optimizer_built(Decision& out, Id optimizer, bool has_new_model) {
  boundaries_.on_optimizer_built(optimizer, has_new_model, out);
  metric_names_.on_optimizer_built(has_new_model);
}

void Detector::optimizer_gone(Id optimizer) {
  boundaries_.on_optimizer_gone(optimizer);
  metric_names_.on_optimizer_gone(optimizer);
}

void Detector::add_iterator(Id iterator, Id dataset, int64_t batch_size, int64_t replicas) {
  passes_[iterator] = std::make_shared<Pass>(Pass{dataset, batch_size, replicas});
}

void Detector::drop_iterator(Id iterator) {
  if (const auto entry = passes_.extract(iterator)) entry.mapped()->is_dropped = true;
}

PassPtr Detector::pass_of(Id iterator) const {
  const auto found = passes_.find(iterator);
  return found != passes_.end() ? found->second : nullptr;
}

Outcome Detector::begin_fetch(Decision& out, Id thread, Id iterator, bool is_grad_enabled) {
  if (is_fetching_ || thread != training_thread_) return Outcome::ignored;
  is_fetching_ = true;
  const PassPtr& pass = fetched_pass_ = pass_of(iterator);
  // The GPU's time from here to the batch is the part of the fetch that it had no work to hide.
  out.stamp = Stamp::required;
  if (pass && pass->trains && boundaries_.fetches_late() &&
      !std::exchange(has_claimed_forward_, true)) {
    out.add(Kind::claim_forward);
  }
  boundaries_.before_fetch(pass, is_grad_enabled, out);
  out.push(Slot::data);
  return boundaries_.needs_facts_at_fetch(pass) ? Outcome::needs_facts : Outcome::began;
}

void Detector::describe_fetch(int64_t length, int64_t samples, int64_t nodes) {
  if (!fetched_pass_) return;
  if (length >= 0) fetched_pass_->length = length;
  if (samples >= 0) fetched_pass_->samples = samples;
  boundaries_.count_nodes_at_fetch(fetched_pass_, nodes);
}

void Detector::close_fetch(Decision& out) {
  is_fetching_ = false;
  out.stamp = Stamp::required;
  out.pop(Slot::data);
}

void Detector::end_fetch(Decision& out, int64_t rows, int64_t elements) {
  close_fetch(out);
  if (fetched_pass_) boundaries_.after_fetch(fetched_pass_, rows, elements);
}

void Detector::end_empty_fetch(Decision& out, bool is_exhausted) {
  close_fetch(out);
  if (fetched_pass_ && is_exhausted) boundaries_.on_exhausted(fetched_pass_, out);
}

Outcome Detector::begin_backward(Decision& out, Id thread, int64_t nodes) {
  in_backward_ = true;
  training_thread_ = thread;
  boundaries_.before_backward(out);
  if (!std::exchange(has_claimed_forward_, false)) out.add(Kind::claim_forward);
  if (!boundaries_.uses_loader()) out.add(Kind::add_input, input_.take(nodes));
  out.push(Slot::backward);
  boundaries_.count_nodes_at_backward(nodes);
  return Outcome::began;
}

void Detector::end_gradients(Decision& out) {
  if (!in_backward_ || std::exchange(is_waiting_in_backward_, true)) return;
  out.stamp = Stamp::optional;
  out.push(Slot::wait);
}

bool Detector::end_backward(Decision& out) {
  in_backward_ = false;
  out.stamp = Stamp::required;
  if (std::exchange(is_waiting_in_backward_, false)) out.pop(Slot::wait);
  out.pop(Slot::backward);
  if (in_update_with_closure_) {
    ++backward_passes_in_update_;
    loss_.freeze();
  }
  boundaries_.after_backward(out);
  // Optimizers may run in the hooks of the parameters.
  if (std::exchange(has_updated_in_backward_, false)) boundaries_.after_updates(out);
  return !boundaries_.has_fetched();
}

Outcome Detector::begin_update(Decision& out, Id thread, Id optimizer, bool has_closure,
                               bool is_recorded) {
  ++updates_begun_;
  if (++update_depth_ > 1) {
    boundaries_.on_inner_update(optimizer);
    return Outcome::ignored;
  }
  is_update_recorded_ = is_recorded;
  if (is_recorded) return Outcome::recorded;
  if (!in_backward_) {
    training_thread_ = thread;
    boundaries_.before_update(optimizer, out);
  }
  out.push(Slot::optimizer);
  backward_passes_in_update_ = 0;
  // The closure is passed on as it is, so only its backward passes show where it ran.
  in_update_with_closure_ = has_closure;
  if (has_closure) out.push(rest_slot);
  return Outcome::began;
}

void Detector::end_update(Decision& out, Id optimizer, bool has_run) {
  update_depth_ = std::max<int64_t>(update_depth_ - 1, 0);
  if (update_depth_ > 0 || is_update_recorded_) return;
  if (!in_backward_) out.stamp = Stamp::required;
  if (std::exchange(in_update_with_closure_, false)) {
    out.add(Kind::claim_optimizer);
    out.pop(rest_slot);
  }
  out.pop(Slot::optimizer);
  if (!has_run) return;
  boundaries_.after_update(optimizer, out);
  has_updated_in_backward_ = in_backward_;
  if (!in_backward_) boundaries_.after_updates(out);
}

void Detector::begin_forward(Decision& out) {
  if (update_depth_ == 0 && !in_backward_) boundaries_.before_forward(out);
}

bool Detector::zero_grad(Decision& out, bool is_before_forward) {
  if (is_before_forward) begin_forward(out);
  // A closure that is run again begins with zero_grad().
  if (in_update_with_closure_ && backward_passes_in_update_ > 0) {
    out.stamp = Stamp::optional;
    out.add(Kind::claim_optimizer);
  }
  return loss_.has_terms() && boundaries_.has_optimizers();
}

bool Detector::clear_loss_of_reruns() {
  if (backward_passes_in_update_ < 2) return false;
  loss_.clear();
  return true;
}

void Detector::begin_replay(Decision& out, Id thread, bool has_backward, Id first_optimizer) {
  training_thread_ = thread;
  has_stamped_replay_ = false;
  if (has_backward) boundaries_.before_backward(out);
  if (first_optimizer != Id::none) boundaries_.before_update(first_optimizer, out);
}

void Detector::replayed_update(Decision& out, Id optimizer) {
  // One stamp serves all the updates of a replay.
  if (!std::exchange(has_stamped_replay_, true)) out.stamp = Stamp::required;
  boundaries_.after_update(optimizer, out);
}

void Detector::begin_phase(Decision& out, Slot phase) {
  if (is_saving_jointly()) return;
  out.stamp = Stamp::optional;
  out.push(phase);
}

void Detector::end_phase(Decision& out, Slot phase) {
  if (is_saving_jointly()) return;
  out.stamp = Stamp::optional;
  out.pop(phase);
}

void Detector::begin_joint_save(Decision& out) {
  begin_phase(out, Slot::checkpoint);
  ++joint_saves_;
}

void Detector::end_joint_save(Decision& out) {
  joint_saves_ = std::max<int64_t>(joint_saves_ - 1, 0);
  end_phase(out, Slot::checkpoint);
}

void Detector::begin_wait(Decision& out) {
  is_waiting_ = true;
  out.add(Kind::spend_wait);
  out.push(Slot::wait);
}

void Detector::end_wait(Decision& out) {
  is_waiting_ = false;
  end_phase(out, Slot::wait);
}

void Detector::unwind(Decision& out) {
  is_fetching_ = in_backward_ = is_waiting_in_backward_ = is_waiting_ = false;
  in_update_with_closure_ = false;
  update_depth_ = joint_saves_ = 0;
  // The collector's callbacks always come in pairs.
  for (const protocol::PhaseTraits& traits : protocol::phase_table) {
    if (traits.phase != Slot::gc) out.pop(traits.phase);
  }
  out.pop(rest_slot);
}

Id Detector::hand_to(Decision& out, Id framework) {
  const Id before = boundaries_.framework();
  if (framework != before) metric_names_.clear();
  boundaries_.hand_to(framework, out);
  return before;
}

void Detector::begin_fit(Decision& out, int64_t first_step) {
  out.stamp = Stamp::required;
  if (first_step >= 0) out.add(Kind::begin_lap, first_step);
  out.add(Kind::restart_step);
  boundaries_.forget_step();
}

void Detector::end_step_if_due(Decision& out) {
  out.stamp = Stamp::required;
  boundaries_.end_step_if_due(out);
}

void Detector::begin_step(Decision& out, int64_t epoch, int64_t total) {
  end_step_if_due(out);
  out.add(Kind::set_progress, epoch, total);
  out.add(Kind::begin_step);
}

void Detector::end_step(Decision& out) {
  out.stamp = Stamp::required;
  boundaries_.end_step(out);
}

void Detector::begin_evaluation(Decision& out, int64_t stage, int64_t total) {
  end_step_if_due(out);
  out.add(Kind::enter_stage, stage, total);
}

void Detector::end_evaluation_step(Decision& out) {
  out.stamp = Stamp::required;
  out.add(Kind::claim_forward);
  out.add(Kind::end_step);
}

void Detector::end_evaluation(Decision& out) {
  end_step_if_due(out);
  out.add(Kind::leave_stage);
}

}  // namespace profrun::steps
