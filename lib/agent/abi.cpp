// The functions of profrun.h and private.h.

#include <profrun.h>

#include <bit>

#include "agent/instance.hpp"
#include "agent/private.h"

using profrun::agent::Agent;
using profrun::agent::current;
using profrun::agent::instance;
using profrun::agent::RangeTable;
using profrun::agent::Slot;
using profrun::agent::TrainingStream;
using profrun::agent::with_agent;
using profrun::protocol::Metric;
using profrun::protocol::TimerKind;

namespace {

std::optional<int64_t> if_known(int64_t number) {
  return number >= 0 && number < profrun::protocol::step_limit ? std::optional(number)
                                                               : std::nullopt;
}

void* at_address(uintptr_t address) { return std::bit_cast<void*>(address); }

/// Null beyond the limit on names.
RangeTable::Range* entry_of(profrun_private_range& range, Agent& agent) {
  if (range.owner != &agent) {
    range.entry = agent.meter().range({range.name, range.size},
                                      range.quiet != 0 ? TimerKind::quiet : TimerKind::own);
    range.owner = range.entry != nullptr ? &agent : nullptr;
  }
  return static_cast<RangeTable::Range*>(range.entry);
}

}  // namespace

void profrun_step() {
  with_agent([](Agent& agent) { agent.end_step(Agent::Ending::own); });
}

void profrun_log(const char* name, double value) {
  if (name != nullptr) profrun_private_log(name, value, nullptr, 0);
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

int profrun_private_active() { return instance() != nullptr ? 1 : 0; }

void profrun_private_connect(profrun_private_callback callback) {
  profrun::agent::PythonBridge::connect(callback);
}

int profrun_private_try_lock() {
  Agent* agent = instance();
  return agent == nullptr || agent->steps_lock().try_lock() ? 1 : 0;
}

void profrun_private_lock() {
  if (Agent* agent = instance()) agent->steps_lock().lock();
}

void profrun_private_unlock() {
  if (Agent* agent = instance()) agent->steps_lock().unlock();
}

int profrun_private_started() {
  const Agent* agent = instance();
  return agent == nullptr || agent->has_started() ? 1 : 0;
}

int profrun_private_range_try_push(profrun_private_range* range) {
  Agent* agent = current;
  const bool is_known = agent != nullptr && range->owner == agent;
  return is_known && agent->ranges().try_push(*static_cast<RangeTable::Range*>(range->entry)) ? 1
                                                                                              : 0;
}

void profrun_private_range_push(profrun_private_range* range) {
  with_agent([&](Agent& agent) {
    if (RangeTable::Range* entry = entry_of(*range, agent)) agent.ranges().push(entry);
  });
}

void profrun_private_range_pop(profrun_private_range* range) {
  Agent* known = current;
  if (known != nullptr && range->owner == known &&
      known->ranges().try_pop(static_cast<RangeTable::Range*>(range->entry)))
    return;
  with_agent([&](Agent& agent) {
    // The end of a name that was refused is no second event lost.
    const RangeTable::Range* entry = agent.meter().known_range({range->name, range->size});
    if (entry != nullptr) agent.ranges().pop(entry);
  });
}

void profrun_private_log(const char* name, double value, const char* text, int automatic) {
  with_agent([&](Agent& agent) {
    agent.meter().log(text != nullptr ? Metric{name, text} : Metric{name, value}, automatic != 0);
  });
}

int64_t profrun_private_defer() {
  int64_t ticket = -1;
  with_agent([&](Agent& agent) { ticket = agent.meter().defer(); });
  return ticket;
}

void profrun_private_deliver(int64_t ticket, const char* name, double value, int automatic) {
  with_agent([&](Agent& agent) {
    agent.meter().deliver(ticket,
                          name != nullptr ? std::optional(Metric{name, value}) : std::nullopt,
                          automatic != 0);
  });
}

void profrun_private_phase_push(int slot) {
  with_agent([&](Agent& agent) { agent.meter().push_phase(static_cast<Slot>(slot)); });
}

void profrun_private_phase_pop(int slot) {
  with_agent([&](Agent& agent) { agent.meter().pop_phase(static_cast<Slot>(slot)); });
}

int profrun_private_use_device(int ordinal, uintptr_t current_stream) {
  auto outcome = TrainingStream::Outcome::failed;
  with_agent([&](Agent& agent) {
    agent.device_monitor().use_device(ordinal);
    outcome = agent.training_stream().use(ordinal, at_address(current_stream));
  });
  return static_cast<int>(outcome);
}

void profrun_private_set_capturing(int is_capturing) {
  with_agent([&](Agent& agent) { agent.training_stream().set_capturing(is_capturing != 0); });
}

int profrun_private_stamp(uintptr_t current_stream, int kind) {
  auto outcome = TrainingStream::Outcome::failed;
  with_agent([&](Agent& agent) {
    outcome = agent.training_stream().stamp(at_address(current_stream),
                                            static_cast<TrainingStream::Stamp>(kind));
  });
  return static_cast<int>(outcome);
}

int profrun_private_poll_device(uintptr_t current_stream) {
  auto outcome = TrainingStream::Outcome::failed;
  with_agent(
      [&](Agent& agent) { outcome = agent.training_stream().poll(at_address(current_stream)); });
  return static_cast<int>(outcome);
}

int64_t profrun_private_pending_on_device() {
  int64_t pending = 0;
  with_agent([&](Agent& agent) { pending = agent.training_stream().pending(); });
  return pending;
}

void profrun_private_give_up_on_device() {
  with_agent([](Agent& agent) { agent.training_stream().give_up(); });
}

int64_t profrun_private_copy_scalar(uintptr_t current_stream, uintptr_t scalar, int type) {
  std::optional<int64_t> copy;
  with_agent([&](Agent& agent) {
    copy = agent.training_stream().copy(at_address(current_stream), at_address(scalar),
                                        static_cast<TrainingStream::Type>(type));
  });
  return copy.value_or(-1);
}

void profrun_private_log_copies(const char* name, const int64_t* copies, size_t count,
                                double addend, int automatic) {
  with_agent([&](Agent& agent) {
    std::vector<TrainingStream::Term> terms;
    for (size_t i = 0; i + 1 < count; i += 2) terms.push_back({copies[i], copies[i + 1]});
    agent.training_stream().log(name, std::move(terms), addend, automatic != 0);
  });
}

int64_t profrun_private_budget_waits(int64_t timed, int missed_some) {
  int64_t budget = 0;
  with_agent([&](Agent& agent) { budget = agent.meter().budget_waits(timed, missed_some != 0); });
  return budget;
}

void profrun_private_claim_forward() {
  with_agent([](Agent& agent) { agent.meter().claim_forward(); });
}

void profrun_private_claim_optimizer() {
  with_agent([](Agent& agent) { agent.meter().claim_optimizer(); });
}

void profrun_private_claim_evaluation() {
  with_agent([](Agent& agent) { agent.meter().claim_evaluation(); });
}

void profrun_private_mark() {
  with_agent([](Agent& agent) { agent.meter().mark(); });
}

void profrun_private_set_skipped() {
  with_agent([](Agent& agent) { agent.meter().set_skipped(); });
}

void profrun_private_add_samples(int64_t count) {
  with_agent([&](Agent& agent) { agent.meter().add_samples(if_known(count).value_or(0)); });
}

void profrun_private_begin_step() {
  with_agent([](Agent& agent) { agent.begin_step(); });
}

void profrun_private_restart_step() {
  with_agent([](Agent& agent) { agent.restart_step(); });
}

void profrun_private_end_step(int at_mark) {
  with_agent([&](Agent& agent) {
    agent.end_step(at_mark != 0 ? Agent::Ending::at_mark : Agent::Ending::automatic);
  });
}

void profrun_private_set_step(int64_t step) {
  with_agent([&](Agent& agent) { agent.set_step(if_known(step).value_or(0)); });
}

void profrun_private_set_progress(int64_t epoch, int64_t total) {
  with_agent([&](Agent& agent) { agent.meter().set_progress(if_known(epoch), if_known(total)); });
}

void profrun_private_enter_stage(int stage, int64_t total) {
  with_agent([&](Agent& agent) {
    agent.meter().enter_stage(static_cast<profrun::protocol::Stage>(stage), if_known(total));
  });
}

void profrun_private_leave_stage() {
  with_agent([](Agent& agent) { agent.meter().leave_stage(); });
}

void profrun_private_make_way() {
  with_agent([](Agent& agent) { agent.make_way(); });
}

void profrun_private_cut_window(int cause) {
  with_agent(
      [&](Agent& agent) { agent.cut_window(static_cast<profrun::agent::Recorder::Cut>(cause)); });
}

void profrun_private_set_stalling(int is_stalling) {
  with_agent([&](Agent& agent) { agent.set_stalling(is_stalling != 0); });
}

void profrun_private_shutdown() {
  with_agent([](Agent& agent) { agent.shutdown(); });
}

void profrun_private_note(const char* text, int idle) {
  with_agent([&](Agent& agent) {
    if (idle == 0 || !agent.is_rank()) agent.note({text, idle != 0});
  });
}

void profrun_private_report_failure(const char* error, const char* traceback) {
  with_agent([&](Agent& agent) { agent.report_exit(error, traceback); });
}

int profrun_private_wants_nvtx() {
  const Agent* agent = instance();
  return agent != nullptr && agent->settings().nvtx_ranges ? 1 : 0;
}
