#include "steps/loader_passes.hpp"

#include <algorithm>
#include <utility>

#include "steps/input_size.hpp"

namespace profrun::steps {
namespace {

using enum Action::Kind;

constexpr ptrdiff_t max_earlier_passes = 7;
constexpr size_t max_unused_batches = 1024;

}  // namespace

int64_t Pass::add_batch(int64_t rows) {
  const int64_t before = batches++ * batch_size;
  has_row_per_sample = has_row_per_sample || rows == batch_size;
  // The one item may be a whole batch that the data set has made, or a sample with many rows.
  if (batch_size == 1 && rows > 1) return 0;
  // A collating function may drop samples, and only the rows show that.
  if (has_row_per_sample && 0 < rows && rows < batch_size) return rows;
  return samples > before ? std::min(samples.value_or(0) - before, batch_size) : batch_size;
}

void LoaderPasses::on_train_mode(Decision& out) {
  if (evaluation_ || undecided_) out.add(claim_evaluation);
  if (undecided_) undecided_->evaluates = true;
  evaluation_ = nullptr;
  leave_eval_mode();
}

void LoaderPasses::leave_eval_mode() {
  in_eval_mode_ = false;
  undecided_ = nullptr;
  for (const PassPtr& pass : recent_) {
    if (pass->evaluates) pass->unused.clear();
  }
}

bool LoaderPasses::has_other_data(const Pass& pass) const {
  return training_ && training_->dataset != pass.dataset;
}

bool LoaderPasses::evaluates(const Pass& pass, bool may_train) const {
  if (!may_train || evaluation_datasets_.contains(pass.dataset)) return true;
  return in_eval_mode_ && (has_other_data(pass) || pass.batches > 0);
}

void LoaderPasses::before_pass(Decision& out) {
  if (evaluation_) {
    out.add(claim_evaluation);
    evaluation_ = undecided_ = nullptr;
  }
  out.add(mark);
}

bool LoaderPasses::before_fetch(const PassPtr& pass, bool may_train, Decision& out) {
  if (evaluation_ || pass == undecided_) {
    out.add(claim_evaluation);
    evaluation_ = undecided_ = nullptr;
  }
  if (!pass->trains && evaluates(*pass, may_train)) {
    pass->evaluates = true;
    evaluation_ = pass;
    if (pass->batches > 0) out.add(mark);
    return false;
  }
  if (in_eval_mode_ && !pass->trains) undecided_ = pass;
  return pass->batches != pass->length;
}

bool LoaderPasses::after_fetch(const PassPtr& pass, int64_t rows, int64_t elements) {
  if (pass->unused.size() == max_unused_batches) pass->unused.pop_front();
  pass->unused.push_back({pass->add_batch(rows), bounded_size(elements)});
  if (std::ranges::find(recent_, pass) == recent_.end()) {
    for (const PassPtr& earlier : recent_) {
      // A pass that was left early has often fetched one batch too many.
      if (earlier->dataset == pass->dataset && earlier->is_dropped) earlier->unused.clear();
    }
    recent_.erase(recent_.begin(),
                  recent_.end() - std::min(std::ssize(recent_), max_earlier_passes));
    std::erase_if(recent_, [](const PassPtr& earlier) { return earlier->evaluates; });
    recent_.push_back(pass);
  }
  return pass != evaluation_;
}

void LoaderPasses::on_exhausted(const PassPtr& pass, bool is_plain_loop, Decision& out) {
  pass->is_exhausted = true;
  if (pass->trains) return;
  // A whole pass over other data without a backward pass: no_grad() was inside the loop.
  if (is_plain_loop && pass->batches > 1 && has_other_data(*pass)) {
    pass->evaluates = true;
    evaluation_datasets_.insert(pass->dataset);
  }
  if (!pass->evaluates) return;
  out.add(claim_evaluation);
  // accelerate fetches ahead, so the work on the last batch may be yet to come.
  evaluation_ = fetches_late_ ? nullptr : pass;
  pass->unused.clear();
}

bool LoaderPasses::use_batches(Decision& out) {
  if (in_eval_mode_) {
    // This script does not call train(), so its mode says nothing.
    trains_in_eval_mode_ = true;
    if (evaluation_ && !evaluation_->is_exhausted) evaluation_->evaluates = false;
    leave_eval_mode();
  }
  evaluation_ = nullptr;
  bool is_new_epoch = false;
  int64_t samples = 0;
  int64_t elements = 0;
  const int64_t most_rows = std::exchange(most_rows_, INT64_MAX);
  for (const PassPtr& pass : recent_) {
    if (pass->unused.empty() || (pass->evaluates && pass->batches > 1 && !pass->trains)) continue;
    samples += std::min(pass->unused.front().samples, most_rows) * pass->replicas;
    elements += pass->unused.front().elements;
    pass->unused.pop_front();
    if (!pass->trains) is_new_epoch = begin_training_on(pass) || is_new_epoch;
  }
  if (samples > 0) out.add(add_samples, samples);
  if (elements > 0) out.add(add_input, elements);
  return is_new_epoch;
}

/// Gives whether the pass begins an epoch other than the first.
bool LoaderPasses::begin_training_on(const PassPtr& pass) {
  pass->trains = true;
  pass->evaluates = false;
  evaluation_datasets_.erase(pass->dataset);
  if (is_mid_pass()) return false;
  // `next(iter(loader))` makes a pass of one batch, which is no epoch.
  const bool follows_epoch = training_ && (training_->is_exhausted || training_->batches > 1);
  training_ = pass;
  return follows_epoch;
}

void LoaderPasses::on_step_end() {
  for (const PassPtr& pass : recent_) {
    while (pass->unused.size() > 1) pass->unused.pop_front();
  }
}

void LoaderPasses::count_nodes_at_fetch(const PassPtr& pass, int64_t nodes) {
  nodes_between_fetches_ = pass == counted_pass_ ? nodes - nodes_at_fetch_ : 0;
  counted_pass_ = pass;
  nodes_at_fetch_ = nodes;
}

void LoaderPasses::count_nodes_at_backward(int64_t nodes, bool is_plain_loop) {
  if (!counted_pass_ || std::exchange(knows_fetch_order_, true)) return;
  fetches_late_ = is_plain_loop && nodes_between_fetches_ > nodes - nodes_at_fetch_;
}

}  // namespace profrun::steps
