#include "launch/process/signal_tally.hpp"

#include <algorithm>

#include "launch/process/signals.hpp"

namespace profrun::launch {
namespace {

using Receiver = SignalNotice::Receiver;

/// A process that was not running reports a signal late. That is no second signal.
constexpr std::chrono::seconds latest_notice{1};

bool is_passed_on_at_once(const OutsideSignal& outside) {
  return outside.is_key || Signals::is_job_control(outside.signal);
}

}  // namespace

bool SignalTally::Entry::is_waiting() const {
  return !is_taken && receivers != std::set{Receiver::sentinel};
}

void SignalTally::add(const SignalNotice& notice, store::Time now) {
  std::erase_if(entries_, [&](const Entry& entry) {
    return !entry.is_waiting() && now - entry.signal.when > latest_notice;
  });
  const OutsideSignal fresh{notice.signal, Reach::process, notice.is_key, now};
  if (is_passed_on_at_once(fresh) && notice.receiver == Receiver::sentinel) return;
  auto entry = std::ranges::find_if(entries_, [&](const Entry& each) {
    if (each.signal.signal != notice.signal || is_passed_on_at_once(each.signal)) return false;
    // The kernel too merges a standard signal with one that is still pending.
    return !each.receivers.contains(notice.receiver) ||
           (!each.is_taken && notice.signal < SIGRTMIN);
  });
  if (entry == entries_.end() || is_passed_on_at_once(fresh))
    entry = entries_.insert(entries_.end(), {fresh, {}});
  if (!entry->is_taken && !entry->is_waiting()) entry->signal.when = now;
  entry->receivers.insert(notice.receiver);
  const auto has = [&](Receiver receiver) { return entry->receivers.contains(receiver); };
  if (notice.is_key || (has(Receiver::guardian) && has(Receiver::sentinel)))
    entry->signal.reach = has(Receiver::supervisor) ? Reach::all : Reach::group;
}

std::optional<OutsideSignal> SignalTally::next(store::Time now) const {
  const auto oldest = std::ranges::find_if(entries_, &Entry::is_waiting);
  if (oldest == entries_.end()) return std::nullopt;
  const OutsideSignal& outside = oldest->signal;
  const bool is_settled = is_passed_on_at_once(outside) || now - outside.when >= settling_time;
  return is_settled ? std::optional(outside) : std::nullopt;
}

void SignalTally::pop() { std::ranges::find_if(entries_, &Entry::is_waiting)->is_taken = true; }

bool SignalTally::has_stop_signal() const {
  return std::ranges::any_of(entries_, [](const Entry& entry) {
    return entry.is_waiting() && Signals::is_stop(entry.signal.signal);
  });
}

}  // namespace profrun::launch
