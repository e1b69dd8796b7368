// The functions of profrun.h and private.hpp.

#include <profrun.h>

#include <bit>

#include "agent/instance.hpp"
#include "agent/private.hpp"

using namespace profrun::agent;

void profrun_step() {
  with_agent([](Agent& agent) { agent.end_own_step(); });
}

void profrun_log(const char* name, double value) {
  if (name != nullptr) profrun_private_log(name, value, nullptr, false);
}

void profrun_range_push(const char* name) {
  if (name == nullptr) name = "(unnamed)";
  if (Agent* agent = current; agent != nullptr && agent->ranges().try_push(name)) return;
  with_agent([&](Agent& agent) {
    if (!agent.has_started()) agent.begin_step();
    agent.ranges().push(name);
  });
}

void profrun_range_pop() {
  if (Agent* agent = current; agent != nullptr && agent->ranges().try_pop(nullptr)) return;
  with_agent([](Agent& agent) { agent.ranges().pop(nullptr); });
}

void profrun_start_profile() {
  with_agent([](Agent& agent) { agent.start_profile(); });
}

void profrun_stop_profile() {
  with_agent([](Agent& agent) { agent.stop_profile(); });
}

namespace profrun::agent {
namespace {

using protocol::Metric;
using protocol::TimerKind;

void* at_address(uintptr_t address) { return std::bit_cast<void*>(address); }

/// Null beyond the limit on names.
RangeTable::Range* entry_of(NamedRange& range, Agent& agent) {
  if (range.owner != &agent) {
    range.entry = agent.accumulator().range({range.name, range.size},
                                            range.is_quiet ? TimerKind::quiet : TimerKind::own);
    range.owner = range.entry != nullptr ? &agent : nullptr;
  }
  return static_cast<RangeTable::Range*>(range.entry);
}

std::vector<Metric> metrics_of(std::span<const Fact> facts) {
  std::vector<Metric> metrics;
  for (const Fact& fact : facts)
    metrics.push_back(fact.text != nullptr ? Metric{fact.name, fact.text}
                                           : Metric{fact.name, fact.value});
  return metrics;
}

}  // namespace

void profrun_private_connect(const capture::python::Calls* calls) {
  capture::python::connect(calls);
}

bool profrun_private_try_lock() {
  Agent* agent = instance();
  return agent == nullptr || agent->steps_lock().try_lock();
}

void profrun_private_lock() {
  if (Agent* agent = instance()) agent->steps_lock().lock();
}

void profrun_private_unlock() {
  if (Agent* agent = instance()) agent->steps_lock().unlock();
}

void profrun_private_apply(std::span<const steps::Action> actions) {
  with_agent([&](Agent& agent) {
    for (const steps::Action& action : actions) agent.apply(action);
  });
}

void profrun_private_yield_to_program_profiler() {
  with_agent([](Agent& agent) { agent.yield_to_program_profiler(); });
}

void profrun_private_cut_window(CutCause cause) {
  with_agent([&](Agent& agent) { agent.cut_window(cause); });
}

void profrun_private_shutdown() {
  with_agent([](Agent& agent) { agent.shutdown(); });
}

void profrun_private_report_restored(int64_t steps) {
  with_agent([&](Agent& agent) { agent.on_restored(steps); });
}

bool profrun_private_has_edge_outside_steps(bool is_training) {
  return ask_agent(false, [&](Agent& agent) { return agent.has_edge_outside_steps(is_training); });
}

void profrun_private_follow_outside_steps(bool is_training) {
  with_agent([&](Agent& agent) { agent.follow_outside_steps(is_training); });
}

void profrun_private_await_steps() {
  with_agent([](Agent& agent) { agent.await_steps(); });
}

void profrun_private_stamp_dispatches() {
  with_agent([](Agent& agent) { agent.accumulator().stamp_dispatches(); });
}

void profrun_private_dispatch() {
  with_agent([](Agent& agent) { agent.accumulator().dispatch(); });
}

void profrun_private_finish_dispatch(bool is_end_known) {
  with_agent([&](Agent& agent) { agent.accumulator().finish_dispatch(is_end_known); });
}

bool profrun_private_started() {
  const Agent* agent = instance();
  return agent == nullptr || agent->has_started();
}

bool profrun_private_range_try_push(NamedRange& range) {
  Agent* agent = current;
  return agent != nullptr && range.owner == agent &&
         agent->ranges().try_push(*static_cast<RangeTable::Range*>(range.entry));
}

void profrun_private_range_push(NamedRange& range) {
  with_agent([&](Agent& agent) {
    if (RangeTable::Range* entry = entry_of(range, agent)) agent.ranges().push(entry);
  });
}

void profrun_private_range_pop(NamedRange& range) {
  Agent* known = current;
  if (known != nullptr && range.owner == known &&
      known->ranges().try_pop(static_cast<RangeTable::Range*>(range.entry)))
    return;
  with_agent([&](Agent& agent) {
    // A name that was refused has been counted as lost at its push, and must not be again.
    const RangeTable::Range* entry = agent.accumulator().known_range({range.name, range.size});
    if (entry != nullptr) agent.ranges().pop(entry);
  });
}

void profrun_private_log(const char* name, double value, const char* text, bool automatic) {
  with_agent([&](Agent& agent) {
    agent.accumulator().log(text != nullptr ? Metric{name, text} : Metric{name, value}, automatic);
  });
}

int64_t profrun_private_defer(const char* name, bool automatic) {
  return ask_agent<int64_t>(
      -1, [&](Agent& agent) { return agent.accumulator().defer(name, automatic); });
}

void profrun_private_deliver(int64_t ticket, const char* name, double value, bool automatic) {
  with_agent([&](Agent& agent) {
    agent.accumulator().deliver(
        ticket, name != nullptr ? std::optional(Metric{name, value}) : std::nullopt, automatic);
  });
}

StampOutcome profrun_private_use_device(int ordinal, uintptr_t current_stream) {
  return ask_agent(StampOutcome::failed, [&](Agent& agent) {
    agent.device_monitor().use_device(ordinal);
    return agent.training_stream().use(ordinal, at_address(current_stream));
  });
}

void profrun_private_set_capturing(bool is_capturing) {
  with_agent([&](Agent& agent) { agent.training_stream().set_capturing(is_capturing); });
}

StampOutcome profrun_private_stamp(uintptr_t current_stream, steps::Stamp kind) {
  return ask_agent(StampOutcome::failed, [&](Agent& agent) {
    return agent.training_stream().stamp(at_address(current_stream), kind);
  });
}

StampOutcome profrun_private_poll_device(uintptr_t current_stream) {
  return ask_agent(StampOutcome::failed, [&](Agent& agent) {
    return agent.training_stream().poll(at_address(current_stream));
  });
}

int64_t profrun_private_pending_on_device() {
  return ask_agent<int64_t>(0, [](Agent& agent) { return agent.training_stream().pending(); });
}

bool profrun_private_device_awaits_peers() {
  return ask_agent(false, [](Agent& agent) { return agent.accumulator().device_awaits_peers(); });
}

void profrun_private_read_device() {
  with_agent([](Agent& agent) { agent.device_monitor().read_again(); });
}

void profrun_private_give_up_on_device() {
  with_agent([](Agent& agent) { agent.training_stream().give_up(); });
}

int64_t profrun_private_copy_scalar(uintptr_t current_stream, uintptr_t scalar, ScalarType type) {
  return ask_agent<int64_t>(-1, [&](Agent& agent) {
    return agent.training_stream()
        .copy(at_address(current_stream), at_address(scalar), type)
        .value_or(-1);
  });
}

void profrun_private_log_copies(const char* name, std::span<const steps::CopiedTerm> terms,
                                double addend, bool automatic) {
  with_agent([&](Agent& agent) {
    agent.training_stream().log(name, {terms.begin(), terms.end()}, addend, automatic);
  });
}

bool profrun_private_has_sparse_stamps() {
  return ask_agent(false, [](Agent& agent) { return agent.accumulator().has_sparse_stamps(); });
}

bool profrun_private_needs_stamp(std::span<const steps::Action> actions) {
  return ask_agent(false, [&](Agent& agent) { return agent.accumulator().needs_stamp(actions); });
}

bool profrun_private_may_time_wait() {
  return ask_agent(true, [](Agent& agent) { return agent.accumulator().may_time_wait(); });
}

void profrun_private_set_stalling(bool is_stalling) {
  with_agent([&](Agent& agent) { agent.set_stalling(is_stalling); });
}

void profrun_private_note(const char* text, bool idle) {
  with_agent([&](Agent& agent) {
    if (!idle || !agent.is_rank()) agent.note({text, idle});
  });
}

void profrun_private_report_facts(std::span<const Fact> facts) {
  with_agent([&](Agent& agent) { agent.send_as_rank(protocol::Facts{metrics_of(facts)}); });
}

void profrun_private_report_side_step(int64_t trial, double seconds,
                                      std::span<const Fact> metrics) {
  with_agent([&](Agent& agent) {
    agent.send_as_rank(protocol::SideStep{
        trial, seconds >= 0 ? std::optional(protocol::Seconds(seconds)) : std::nullopt,
        metrics_of(metrics)});
  });
}

void profrun_private_report_compilation(double seconds, const char* function, const char* file,
                                        int64_t line, const char* reason) {
  with_agent([&](Agent& agent) {
    agent.send_as_rank(protocol::Compilation{protocol::Seconds(seconds), function, file,
                                             static_cast<int>(line), reason});
  });
}

void profrun_private_report_failure(const char* error, const char* traceback) {
  with_agent([&](Agent& agent) { agent.report_exit(error, traceback); });
}

bool profrun_private_wants_nvtx() {
  const Agent* agent = instance();
  return agent != nullptr && agent->settings().nvtx_ranges;
}

}  // namespace profrun::agent
