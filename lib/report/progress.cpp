#include "report/progress.hpp"

#include <algorithm>
#include <utility>

namespace profrun::report {
namespace {

using namespace std::chrono_literals;
using protocol::Stage;

/// For a rank that lags or died. With the launcher's own delays, this stays under a second.
constexpr auto longest_wait = 900ms;
/// For what may follow at once: more ranks, or the program's own version of an automatic step.
constexpr auto settling_time = 400ms;
/// A value or a time on the GPU is read at the rank's next hook, which a long step delays.
constexpr auto longest_wait_for_device = 120s;

}  // namespace

Progress::Key Progress::StageState::key_for(const stats::FoldedStep& step, int64_t index) {
  int64_t& missed = passes_missed[step.rank];
  // After a restart, only ranks that had to go back seem to have started over. The others are known
  // by being where those are now.
  const bool is_abreast = printed && std::abs(index - printed->index) <= 1;
  if (printed && is_abreast && step.event.stage == Stage::fit) {
    missed = std::max(missed, printed->pass - step.pass);
  }
  return {step.event.stage, step.pass + missed, index};
}

void Progress::pass_current(Stage stage, int rank, Time now) {
  const auto& current = stages_[stage].current;
  if (const auto where = current.find(rank); where != current.end()) pass(where->second, rank, now);
}

void Progress::retire(int rank, Time now) {
  if (const auto last = last_of_rank_.find(rank); last != last_of_rank_.end()) {
    pass_current(Stage::fit, rank, now);
    pass(last->second, rank, now);
  }
}

void Progress::add(const stats::FoldedStep& step, Time now) {
  const int64_t interval = options().interval;
  if (interval <= 0) return;
  const Stage stage = step.event.stage;
  StageState& state = stages_[stage];
  const Key key = state.key_for(step, step.number / interval);

  const auto [last, new_rank] = last_of_rank_.try_emplace(step.rank, key);
  if (new_rank && step.rank_was_named) roster_settles_ = now + settling_time;
  // Evaluation interrupts a training interval; any other stage ends one of evaluation.
  const Key left = std::exchange(last->second, key);
  if (left.stage != stage && left.stage != Stage::fit) pass(left, step.rank, now);
  const Key before = std::exchange(state.current.try_emplace(step.rank, key).first->second, key);
  if (before != key) pass(before, step.rank, now);
  if (state.printed && key <= *state.printed) return;

  Pending& pending = pending_[key];
  pending.serial = ++serial_;
  pending.sums.add(step, context_);
  if ((step.number + 1) % interval != 0 && step.event.total != step.number + 1) return;
  pass(key, step.rank, now);
  const bool may_be_replaced = step.is_first && step.event.agent && step.event.agent->automatic;
  if (may_be_replaced && stage == Stage::fit) pending.not_before = now + settling_time;
}

IntervalSums* Progress::sums_of(int rank, const stats::StepId& id, int64_t pass) {
  if (id.stage != Stage::fit || options().interval <= 0) return nullptr;
  const auto pending = pending_.find(
      {id.stage, pass + stages_[id.stage].passes_missed[rank], id.step / options().interval});
  return pending != pending_.end() ? &pending->second.sums : nullptr;
}

void Progress::add(const stats::LateMetrics& late) {
  if (IntervalSums* sums = sums_of(late.rank, late.id, late.pass)) sums->add(late, context_);
}

void Progress::add(const stats::DeviceTimedStep& step) {
  if (IntervalSums* sums = sums_of(step.rank, step.id, step.pass)) sums->add(step, context_);
}

void Progress::forget(int rank, Stage stage) {
  for (auto& [key, pending] : pending_) {
    if (key.stage != stage) continue;
    pending.sums.forget(rank);
    pending.passed.erase(rank);
  }
  std::erase_if(pending_, [](const auto& entry) { return entry.second.sums.empty(); });
  std::erase_if(due_, [&](const Key& key) { return !pending_.contains(key); });
  stages_[stage].current.erase(rank);
  stages_[stage].printed.reset();
}

void Progress::pass(const Key& key, int rank, Time now) {
  const auto found = pending_.find(key);
  if (found == pending_.end()) return;
  found->second.passed.insert(rank);
  if (found->second.due) return;
  found->second.due = now;
  due_.push_back(key);
}

bool Progress::is_ready(const Key& key, const Pending& pending, Time now) const {
  const Time waited = now - pending.due.value_or(now);
  if (pending.sums.awaits_device() && waited < longest_wait_for_device) return false;
  if (waited >= longest_wait) return true;
  if (now < pending.not_before || now < roster_settles_) return false;
  const auto& ranks = stages_.at(key.stage).current;
  return ranks.size() >= expected_ranks_ && std::ranges::all_of(ranks, [&](const auto& rank) {
           return rank.second > key || pending.passed.contains(rank.first);
         });
}

void Progress::emit(const Key& key, std::vector<IntervalSummary>& into) {
  auto& printed = stages_[key.stage].printed;
  const auto node = pending_.extract(key);
  if (printed && key < *printed) return;
  into.push_back(node.mapped().sums.summary(key.stage, context_));
  printed = key;
}

std::vector<IntervalSummary> Progress::take_ready(Time now) {
  std::vector<IntervalSummary> ready;
  while (!due_.empty() && is_ready(due_.front(), pending_.at(due_.front()), now)) {
    emit(due_.front(), ready);
    due_.pop_front();
  }
  return ready;
}

std::vector<IntervalSummary> Progress::finish() {
  std::vector<IntervalSummary> rest;
  for (const Key& key : std::exchange(due_, {})) emit(key, rest);
  while (!pending_.empty()) {
    const auto oldest = std::ranges::min_element(
        pending_, {}, [](const auto& entry) { return entry.second.serial; });
    emit(Key(oldest->first), rest);
  }
  return rest;
}

}  // namespace profrun::report
