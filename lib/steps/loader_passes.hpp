#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <set>
#include <vector>

#include "steps/decision.hpp"

namespace profrun::steps {

struct BatchSize {
  int64_t samples = 0;
  int64_t elements = 0;
};

/// One pass of an iterator over a data loader.
struct Pass {
  Id dataset = Id::none;
  int64_t batch_size = 0;  ///< Zero if the global batch is unknown.
  int64_t replicas = 1;    ///< How many of its batches make up a global one.
  std::optional<int64_t> length;
  std::optional<int64_t> samples;  ///< In the whole pass, if its sampler shows that.
  int64_t batches = 0;
  /// Whether a batch has had as many rows as samples, unlike one of graphs or with time first.
  bool has_row_per_sample = false;
  bool is_exhausted = false;
  bool is_dropped = false;  ///< Its iterator is gone, or has started over.
  bool trains = false;      ///< A backward pass has used one of its batches.
  bool evaluates = false;
  /// The sizes of the batches that no backward pass has used yet, since loaders may fetch ahead.
  std::deque<BatchSize> unused;

  [[nodiscard]] bool is_over() const { return is_exhausted || is_dropped; }
  /// Counts a batch, and gives its size. That and `rows` are zero if unknown.
  int64_t add_batch(int64_t rows);
};
using PassPtr = std::shared_ptr<Pass>;

/// Tells the passes that train from those that evaluate, and counts samples and epochs.
class LoaderPasses {
 public:
  void on_eval_mode() { in_eval_mode_ = !trains_in_eval_mode_; }
  void on_train_mode(Decision& out);

  /// A loader is about to make an iterator. What the pass is for shows only at its first fetch.
  void before_pass(Decision& out);
  /// Gives whether a training step begins with this fetch.
  bool before_fetch(const PassPtr& pass, bool may_train, Decision& out);
  /// The sizes are of the batch's first tensor, or zero. Gives whether it may be for training.
  bool after_fetch(const PassPtr& pass, int64_t rows, int64_t elements);
  void on_exhausted(const PassPtr& pass, bool is_plain_loop, Decision& out);
  /// A backward pass uses the oldest batch of each loader. Gives whether an epoch began.
  bool use_batches(Decision& out);
  /// For the next use_batches() alone: a trainer may fetch a batch for each of its slices.
  void limit_batch(int64_t rows) { most_rows_ = rows; }
  void on_step_end();

  /// nanoGPT and its descendants fetch the next batch between the forward and the backward pass.
  /// Autograd numbers its nodes, so their count at the last two fetches and at the first backward
  /// pass shows on which side of the last fetch the graph was built:
  ///
  ///     fetch at 0, fetch at 40, backward at 40  ->  fetches late
  ///     fetch at 0, fetch at 0, backward at 40   ->  does not
  void count_nodes_at_fetch(const PassPtr& pass, int64_t nodes);
  void count_nodes_at_backward(int64_t nodes, bool is_plain_loop);
  [[nodiscard]] bool knows_fetch_order() const { return knows_fetch_order_; }
  [[nodiscard]] bool fetches_late() const { return fetches_late_; }

  /// The latest that a backward pass has used. Null if there is none.
  [[nodiscard]] const PassPtr& training_pass() const { return training_; }
  [[nodiscard]] bool is_mid_pass() const { return training_ && !training_->is_over(); }
  [[nodiscard]] bool is_evaluating() const { return evaluation_ != nullptr; }
  [[nodiscard]] bool is_evaluation(const PassPtr& pass) const { return pass == evaluation_; }

 private:
  [[nodiscard]] bool evaluates(const Pass& pass, bool may_train) const;
  [[nodiscard]] bool has_other_data(const Pass& pass) const;
  void leave_eval_mode();
  bool begin_training_on(const PassPtr& pass);

  std::vector<PassPtr> recent_;
  PassPtr training_;
  PassPtr evaluation_;
  /// Gave its first batch in eval mode. What follows that batch shows what the pass is for.
  PassPtr undecided_;
  std::set<Id> evaluation_datasets_;
  int64_t most_rows_ = INT64_MAX;
  bool in_eval_mode_ = false;
  bool trains_in_eval_mode_ = false;

  PassPtr counted_pass_;
  int64_t nodes_at_fetch_ = 0;
  int64_t nodes_between_fetches_ = 0;
  bool knows_fetch_order_ = false;
  bool fetches_late_ = false;
};

}  // namespace profrun::steps
