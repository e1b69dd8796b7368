#include "progress/interval_queue.hpp"

#include <algorithm>
#include <utility>

namespace profrun::progress {
namespace {

using namespace std::chrono_literals;
using protocol::Stage;

/// How long a line waits for a rank that lags or died. With the launcher's own delays, the line is
/// still printed within a second.
constexpr auto longest_wait = 900ms;
/// How long a line waits for what may follow at once: steps of more ranks, or the program's own
/// version of a detected step.
constexpr auto settling_time = 400ms;
/// A metric or a step time on the GPU is read at the rank's next hook, which a long step delays.
constexpr auto longest_wait_for_device = 120s;

}  // namespace

IntervalQueue::Key IntervalQueue::StageState::key_for(const stats::FoldedStep& step,
                                                      int64_t index) {
  int64_t& offset = pass_offsets[step.rank];
  // After a restart, only the ranks whose step numbers went back begin a new pass. A rank that is
  // at the interval which was last printed for those belongs to the same pass.
  const bool is_at_printed_interval = printed && std::abs(index - printed->index) <= 1;
  if (printed && is_at_printed_interval && step.event.stage == Stage::fit) {
    offset = std::max(offset, printed->pass - step.pass);
  }
  return {step.event.stage, step.pass + offset, index};
}

void IntervalQueue::mark_current_passed(Stage stage, int rank, Time now) {
  const auto& current = stages_[stage].current;
  if (const auto where = current.find(rank); where != current.end())
    mark_passed(where->second, rank, now);
}

void IntervalQueue::end_rank(int rank, Time now) {
  if (const auto last = last_of_rank_.find(rank); last != last_of_rank_.end()) {
    mark_current_passed(Stage::fit, rank, now);
    mark_passed(last->second, rank, now);
  }
}

void IntervalQueue::add(const stats::FoldedStep& step, Time now) {
  const int64_t interval = options().interval;
  if (interval <= 0) return;
  const Stage stage = step.event.stage;
  StageState& state = stages_[stage];
  const Key key = state.key_for(step, step.number / interval);

  const auto [last, new_rank] = last_of_rank_.try_emplace(step.rank, key);
  if (new_rank && step.rank_was_named) new_ranks_expected_until_ = now + settling_time;
  // A training interval goes on after evaluation. An interval of evaluation ends with its stage.
  const Key left = std::exchange(last->second, key);
  if (left.stage != stage && left.stage != Stage::fit) mark_passed(left, step.rank, now);
  const Key before = std::exchange(state.current.try_emplace(step.rank, key).first->second, key);
  if (before != key) mark_passed(before, step.rank, now);
  if (state.printed && key <= *state.printed) return;

  Pending& pending = pending_[key];
  pending.last_update = ++updates_;
  pending.sums.add(step, context_);
  if ((step.number + 1) % interval != 0 && step.event.total != step.number + 1) return;
  mark_passed(key, step.rank, now);
  const bool may_be_replaced = step.is_first && step.event.agent && step.event.agent->automatic;
  if (may_be_replaced && stage == Stage::fit) pending.not_before = now + settling_time;
}

IntervalSums* IntervalQueue::sums_of(int rank, const stats::StepId& id, int64_t pass) {
  if (id.stage != Stage::fit || options().interval <= 0) return nullptr;
  const auto pending = pending_.find(
      {id.stage, pass + stages_[id.stage].pass_offsets[rank], id.step / options().interval});
  return pending != pending_.end() ? &pending->second.sums : nullptr;
}

void IntervalQueue::add(const stats::LateMetrics& late) {
  if (IntervalSums* sums = sums_of(late.rank, late.id, late.pass)) sums->add(late, context_);
}

void IntervalQueue::add(const stats::DeviceTimedStep& step) {
  if (IntervalSums* sums = sums_of(step.rank, step.id, step.pass)) sums->add(step, context_);
}

void IntervalQueue::forget(int rank, Stage stage) {
  for (auto& [key, pending] : pending_) {
    if (key.stage != stage) continue;
    pending.sums.forget(rank);
    pending.passed.erase(rank);
  }
  std::erase_if(pending_, [](const auto& entry) { return entry.second.sums.empty(); });
  std::erase_if(passed_order_, [&](const Key& key) { return !pending_.contains(key); });
  stages_[stage].current.erase(rank);
  stages_[stage].printed.reset();
}

void IntervalQueue::mark_passed(const Key& key, int rank, Time now) {
  const auto found = pending_.find(key);
  if (found == pending_.end()) return;
  found->second.passed.insert(rank);
  if (found->second.first_passed_at) return;
  found->second.first_passed_at = now;
  passed_order_.push_back(key);
}

bool IntervalQueue::is_ready(const Key& key, const Pending& pending, Time now) const {
  const Time waited = now - pending.first_passed_at.value_or(now);
  if (pending.sums.awaits_device() && waited < longest_wait_for_device) return false;
  if (waited >= longest_wait) return true;
  if (now < pending.not_before || now < new_ranks_expected_until_) return false;
  const auto& ranks = stages_.at(key.stage).current;
  return ranks.size() >= expected_ranks_ && std::ranges::all_of(ranks, [&](const auto& rank) {
           return rank.second > key || pending.passed.contains(rank.first);
         });
}

void IntervalQueue::emit(const Key& key, std::vector<IntervalSummary>& into) {
  auto& printed = stages_[key.stage].printed;
  const auto node = pending_.extract(key);
  if (printed && key < *printed) return;
  into.push_back(node.mapped().sums.summary(key.stage, context_));
  printed = key;
}

std::vector<IntervalSummary> IntervalQueue::take_ready(Time now) {
  std::vector<IntervalSummary> ready;
  while (!passed_order_.empty() &&
         is_ready(passed_order_.front(), pending_.at(passed_order_.front()), now)) {
    emit(passed_order_.front(), ready);
    passed_order_.pop_front();
  }
  return ready;
}

std::vector<IntervalSummary> IntervalQueue::finish() {
  std::vector<IntervalSummary> rest;
  for (const Key& key : std::exchange(passed_order_, {})) emit(key, rest);
  while (!pending_.empty()) {
    const auto oldest = std::ranges::min_element(
        pending_, {}, [](const auto& entry) { return entry.second.last_update; });
    emit(Key(oldest->first), rest);
  }
  return rest;
}

}  // namespace profrun::progress
