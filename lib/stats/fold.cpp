#include "stats/fold.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "sys/text.hpp"

namespace profrun::stats {
namespace {

constexpr size_t max_notes = 100;
constexpr size_t max_early_orders = 16;
constexpr int64_t max_local_ranks = 4096;

int rank_of_pipe(const store::Header& header, store::SourceId source) {
  return header.pipe_ranks[source <= header.pipe_ranks.size() ? source - 1 : 0];
}

std::string excerpt(std::string_view text) {
  return sys::shortened(sys::printable(text.substr(0, 300)), 60);
}

}  // namespace

Fold::RankFold& Fold::fold_of(const store::Header& header, int rank) {
  if (const auto known = ranks_.find(rank); known != ranks_.end()) return known->second;
  run_.ranks[rank].host = header.host;
  run_.ranks[rank].node = header.node.empty() ? header.host : header.node;
  RankFold& fold = ranks_
                       .emplace(rank, RankFold{StepFold(run_, rank, header.started, observer_),
                                               WindowFold(run_, header, rank, observer_)})
                       .first->second;
  for (const protocol::Order& order : early_orders_) fold.windows.on_order(order);
  return fold;
}

void Fold::on_entry(const store::Entry& entry) {
  if (const auto* header = std::get_if<store::Header>(&entry); header != nullptr && !header_) {
    // The ranks' folds keep a reference to it, and `entry` does not last.
    const store::Header& kept = header_.emplace(*header);
    run_.header = kept;
    run_.is_whole_job = header->launchers == 1;
    const auto own_ranks = static_cast<int64_t>(header->pipe_ranks.size());
    if (!run_.is_whole_job) {
      run_.world_size =
          std::clamp<int64_t>(header->launchers * own_ranks, run_.world_size, protocol::rank_limit);
    }
    if (const auto factor = header->capture_slow) {
      slow_trigger_.emplace(*factor, header->settings.max_iterations);
    }
    if (!header->spawned_ranks) return;
    for (const int rank : header->pipe_ranks) fold_of(kept, rank);
  } else if (const auto* order = std::get_if<protocol::Order>(&entry)) {
    for (auto& [rank, fold] : ranks_) fold.windows.on_order(*order);
    run_.has_orders_at_once |= order->start && order->at_once != protocol::Order::AtOnce::none;
    if (early_orders_.size() == max_early_orders) early_orders_.erase(early_orders_.begin());
    early_orders_.push_back(*order);
  } else if (const auto* reporting = std::get_if<store::Reporting>(&entry)) {
    is_reporting_ = reporting->on;
  } else if (const auto* samples = std::get_if<store::Samples>(&entry)) {
    samples_.add(*samples);
  } else if (const auto* memory = std::get_if<store::Memory>(&entry)) {
    add_memory(*memory);
  } else if (const auto* ending = std::get_if<store::Ending>(&entry);
             ending != nullptr && header_) {
    finish(*header_, *ending);
  } else if (std::holds_alternative<store::PeerJoined>(entry) && header_) {
    header_->launchers = std::max(header_->launchers, 2);
    header_->agrees_on_windows = true;
    run_.header = *header_;
    run_.is_whole_job = false;
  } else if (peer_news_ == PeerNews::heeded) {
    add_peer_news(entry);
  }
}

/// News that comes too late is dropped, so that the merge sees that it was missed.
void Fold::add_peer_news(const store::Entry& entry) {
  if (const auto* window = std::get_if<store::PeerWindow>(&entry)) {
    const StepId first{window->attempt, window->lap, Stage::fit, window->first};
    if (run_.horizon().id < first) run_.disturbances.add_peers_window(first, window->last);
  } else if (const auto* evaluation = std::get_if<store::PeerEvaluation>(&entry)) {
    if (!run_.horizon().reaches_evaluation(evaluation->key))
      run_.disturbances.add_evaluation(evaluation->key, evaluation->seconds);
  }
}

std::vector<int> Fold::ranks() const {
  const auto numbers = std::views::keys(ranks_);
  return {numbers.begin(), numbers.end()};
}

Seconds Fold::elapsed() const {
  return header_ ? std::max(now_ - header_->started, store::Time{}) : Seconds{};
}

void Fold::add_memory(const store::Memory& memory) {
  for (const store::RankMemory& reading : memory.ranks) {
    // A job without steps may have sent no event at all.
    if (header_ && !has_steps_ && std::ranges::count(header_->pipe_ranks, reading.rank) > 0)
      fold_of(*header_, reading.rank);
    const auto fold = ranks_.find(reading.rank);
    if (fold == ranks_.end()) continue;
    Rank& rank = run_.ranks.at(reading.rank);
    rank.clock.latest = elapsed();
    rank.memory.add(reading, now_, fold->second.steps.training_position());
  }
  limits_.add(memory, now_, has_steps_);
  for (const auto& [number, fold] : ranks_) run_.ranks.at(number).limits = limits_;
}

void Fold::add_hello(int rank, RankFold& fold, const protocol::Hello& hello) {
  if (fold.steps.on_hello(hello)) {
    run_.ranks[rank].facts.final_checkpoint_seconds.reset();
    fold.precedence.clear();
    run_.ranks[rank].memory.forget_trends();
  }
  if (std::exchange(fold.torchrun_restarts, hello.restarts) < hello.restarts)
    run_.ranks[rank].clock.on_restart();
  fold.windows.on_agent();
  run_.has_separate_trainings = run_.has_separate_trainings || hello.separate;
  run_.world_size = std::max(run_.world_size, hello.world_size.value_or(0));
  observer_.on_activity();
  observer_.on_hello(rank, hello);
}

void Fold::add_facts(int rank, RankFold& fold, const protocol::Facts& facts) {
  Rank& stats = run_.ranks.at(rank);
  stats.facts.add(facts);
  if (const std::optional<double>& bytes = stats.facts.gpu_allocated_bytes)
    stats.memory.gpu_allocated.add({now_, fold.steps.training_position(), *bytes});
}

void Fold::finish(const store::Header& header, const store::Ending& ending) {
  if (ending.failure) {
    fold_of(header, ending.failure->rank);
    for (int rank = launched_ranks_.first; rank < launched_ranks_.second; ++rank)
      fold_of(header, rank);
  }
  if (ranks_.empty()) fold_of(header, header.pipe_ranks.front());
  for (auto& [rank, fold] : ranks_) {
    fold.steps.finish();
    fold.windows.finish();
    run_.ranks[rank].has_whole_journal = true;
    run_.ranks[rank].clock.latest = elapsed();
  }
  samples_.finish();
  store::Ending& shown = run_.ending.emplace(ending_.emplace(ending));
  if (shown.failure) run_.capture_stalls.explain(*shown.failure);
}

void Fold::on_event(store::SourceId source, store::Time time, protocol::Event& event,
                    int64_t untimed) {
  if (!header_) return;
  const store::Header& header = *header_;
  const int rank = event.rank.value_or(rank_of_pipe(header, source));
  try {
    if (!add_process_event(header, rank, event.payload))
      add_event(header, rank, time, event, untimed);
  } catch (const std::exception& error) {
    warn(rank,
         std::string("profrun failed on an event, and went on with the next: ") + error.what());
  }
}

bool Fold::add_process_event(const store::Header& header, int rank,
                             const protocol::Payload& payload) {
  if (const auto* note = std::get_if<protocol::Note>(&payload)) {
    if (note->idle) {
      run_.idle_cause = note->text;
    } else {
      warn(rank, note->text);
    }
  } else if (const auto* exit = std::get_if<protocol::Exit>(&payload)) {
    const auto count = static_cast<int>(std::min(exit->local_ranks.value_or(0), max_local_ranks));
    if (count > 0 && !exit->error.empty() && header.launchers == 1 && !header.spawned_ranks)
      launched_ranks_ = {rank - rank % count, rank - rank % count + count};
    observer_.on_exit(rank, *exit);
  } else if (const auto* stall = std::get_if<protocol::CaptureStall>(&payload)) {
    run_.capture_stalls.add(rank, *stall);
    observer_.on_stall(rank, stall->on);
  } else {
    return false;
  }
  return true;
}

void Fold::add_event(const store::Header& header, int rank, store::Time time,
                     protocol::Event& event, int64_t untimed) {
  RankFold& fold = fold_of(header, rank);
  for (const std::string& name : event.left_out)
    warn(rank, "a value of " + excerpt(name) + " on the pipe was no number, and is left out");
  if (auto* step = std::get_if<protocol::Step>(&event.payload)) {
    if (!has_steps_ && !step->duration && untimed >= 5 &&
        time - header.started > store::Time(500'000)) {
      warn(rank,
           "the first steps arrived in one piece, so their times are not their own; flush "
           "the pipe after each line, or send each step's duration");
    }
    add_step(rank, fold, *step, fold.steps.likely_end(time, untimed),
             event.rank && !step->agent && !header.spawned_ranks);
  } else if (auto* part = std::get_if<protocol::Part>(&event.payload)) {
    if (*part == protocol::Part{}) observer_.on_activity();
    fold.steps.add(std::move(*part));
  } else if (const auto* late = std::get_if<protocol::Late>(&event.payload)) {
    fold.steps.add(*late);
  } else if (const auto* device_time = std::get_if<protocol::DeviceTime>(&event.payload)) {
    add_device_time(fold, *device_time);
  } else if (const auto* profile = std::get_if<protocol::Profile>(&event.payload)) {
    const bool for_one = event.rank || header.spawned_ranks;
    add_profile(header, for_one ? std::optional(rank) : std::nullopt,
                profile->action == protocol::Profile::Action::start);
  } else if (const auto* hello = std::get_if<protocol::Hello>(&event.payload)) {
    add_hello(rank, fold, *hello);
  } else if (const auto* window = std::get_if<protocol::WindowUpdate>(&event.payload)) {
    fold.windows.on_update(*window, fold.steps.training_id(window->start), elapsed());
    observer_.on_activity();
  } else if (const auto* device = std::get_if<protocol::Device>(&event.payload)) {
    run_.ranks[rank].device.add(*device);
  } else if (const auto* facts = std::get_if<protocol::Facts>(&event.payload)) {
    add_facts(rank, fold, *facts);
  } else if (const auto* side_step = std::get_if<protocol::SideStep>(&event.payload)) {
    fold.steps.add(*side_step);
  } else if (const auto* compilation = std::get_if<protocol::Compilation>(&event.payload)) {
    run_.ranks[rank].compilations.add(*compilation);
    run_.ranks[rank].clock.on_compilation(compilation->duration, elapsed());
  }
  if (fold.steps.take_overflow()) {
    reject(rank, {"the rank has over 10,000 names", "its step and known names still count"}, "");
  }
}

bool Fold::apply_precedence(int rank, RankFold& fold, const protocol::Step& step) {
  const bool is_training = step.stage == Stage::fit;
  const auto decision = fold.precedence[step.stage].decide(step.agent && step.agent->automatic);
  if (decision.is_first_detected) fold.steps.save(step.stage);
  // A single detected step is just the program's first, which the adapter saw end sooner.
  if (decision.replaces > 1) {
    warn(rank, "the program's own steps replace those that had been detected before them");
    // The agent runs its schedule anew, in the program's steps.
    if (step.agent && is_training) fold.windows.forget(fold.steps.training_id(0).attempt);
  }
  if (decision.replaces > 0) {
    fold.steps.roll_back(step.stage);
    observer_.on_replaced(rank, step.stage);
  }
  if (decision.counts) return true;

  const StageStats* own = run_.ranks[rank].stage(step.stage);
  if (own != nullptr && is_training && run_.header.settings.start &&
      std::abs(step.step.value_or(0) - own->last_step) > 2) {
    warn(rank,
         "the window counts the optimizer's steps, and those on the pipe are numbered otherwise; "
         "call profrun.step() instead, and it will count yours");
  }
  return false;
}

void Fold::add_step(int rank, RankFold& fold, protocol::Step& step, store::Time time,
                    bool rank_was_named) {
  has_steps_ = true;
  if (!step.duration && !step.agent) has_steps_without_duration_ = true;
  if (step.agent) run_.ranks[rank].dropped_events += step.agent->dropped;
  if (!apply_precedence(rank, fold, step)) return;

  FoldedStep folded = fold.steps.add(step, time, is_reporting_);
  folded.rank_was_named = rank_was_named;
  constexpr int64_t min_restarts = 10;
  const bool went_back = folded.is_first && !step.agent && step.stage == Stage::fit;
  fold.restarts += went_back ? 1 : 0;
  if (went_back && fold.restarts >= min_restarts &&
      4 * fold.restarts > run_.ranks[rank].stages[step.stage].steps) {
    warn(
        rank,
        R"(steps on the pipe keep going back, as if two processes wrote as the same rank at once; give each its own "rank")");
  }
  WallClock& clock = run_.ranks[rank].clock;
  clock.latest = elapsed();
  clock.on_step(step, clock.latest, run_.disturbances_of(step.stage).cover(folded.id));
  samples_.on_step(folded);
  fold.windows.on_step(folded, time);
  observer_.on_step(folded);
  if (!folded.awaits_device_time)
    check_slow_trigger(rank, folded.id, folded.position,
                       folded.is_first ? std::nullopt : step.duration);
  if (slow_trigger_ && folded.is_first && step.stage == Stage::fit) slow_trigger_->forget(rank);
}

void Fold::add_device_time(RankFold& fold, const protocol::DeviceTime& time) {
  const std::optional<DeviceTimedStep> step = fold.steps.add(time);
  if (!step) return;
  // The GPU ends a step later than the host does.
  WallClock& clock = run_.ranks[step->rank].clock;
  clock.latest = elapsed();
  if (time.duration)
    clock.last_end = std::max(clock.last_end.value_or(Seconds{}), clock.latest - time.ago);
  observer_.on_device_time(*step);
  if (!step->is_first) check_slow_trigger(step->rank, step->id, step->position, time.duration);
}

void Fold::check_slow_trigger(int rank, const StepId& id, int64_t position,
                              std::optional<Seconds> time) {
  if (!slow_trigger_ || id.stage != Stage::fit) return;
  if (!time || is_reporting_ || run_.disturbances.cover(id)) return;
  const auto spell = slow_trigger_->add(rank, id.step, position, *time);
  if (!spell) return;
  run_.slow_spells.push_back(*spell);
  int64_t start = 0;
  for (const auto& [number, fold] : ranks_)
    start = std::max(start, fold.steps.next_training_step());
  for (auto& [number, fold] : ranks_) fold.windows.on_slow({start, start + spell->window_steps});
  observer_.on_slow(*spell);
}

void Fold::add_profile(const store::Header& header, std::optional<int> rank, bool start) {
  if (rank && !header.settings.ranks.contains(*rank)) return;
  observer_.on_profile(rank, start);
  for (auto& [number, fold] : ranks_) {
    if (rank && number != *rank) continue;
    if (const auto note = fold.windows.on_profile(start, fold.steps.next_training_step())) {
      warn(number, *note);
    }
  }
}

void Fold::on_unknown(const std::string& event) {
  ++run_.unknown_events;
  if (run_.unknown_names.size() < Run::max_unknown_names) run_.unknown_names.insert(excerpt(event));
}

void Fold::on_rejected(store::SourceId source, const protocol::Rejected& rejected,
                       std::string_view line) {
  if (!header_) return;
  const int rank = rejected.rank.value_or(rank_of_pipe(*header_, source));
  fold_of(*header_, rank);
  reject(rank, rejected.why, line);
}

void Fold::reject(int rank, const protocol::Rejection& why, std::string_view line) {
  Rejections& rejections = run_.ranks[rank].rejections[why.kind];
  if (rejections.count++ == 0) rejections.first = excerpt(line);
  if (!rejected_kinds_.insert(why.kind).second) return;
  observer_.on_warning(fmt::format("rank {}: a line on the pipe was rejected: {}{}{}", rank,
                                   why.kind,
                                   why.detail.empty() ? "" : " (" + excerpt(why.detail) + ")",
                                   line.empty() ? "" : ": " + excerpt(line)));
}

void Fold::warn(int rank, const std::string& text) {
  if (run_.notes.find(text) == nullptr) {
    if (++notes_ > max_notes) return;
    observer_.on_warning(fmt::format("rank {}: {}", rank, text));
  }
  run_.notes[text].insert(rank);
}

}  // namespace profrun::stats
