#include "agent/agent.hpp"

#include <pthread.h>
#include <unistd.h>

#include <algorithm>

#include "sys/clock.hpp"
#include "sys/pid_namespace.hpp"
#include "sys/process.hpp"
#include "sys/text.hpp"

namespace profrun::agent {

using capture::python::ask_if_possible;
using protocol::Stage;

namespace {

std::optional<int64_t> number_in(const char* variable) {
  return protocol::parse_whole(sys::environment(variable).value_or(""));
}

/// From torch.distributed or the like, else from the environment.
Identity find_identity() {
  Identity identity{.rank = protocol::rank_from_environment().value_or(0)};
  const std::string answer = ask_if_possible("rank");
  if (answer == "none") return {};
  if (const auto rank = protocol::parse_rank(answer)) identity.rank = rank;
  const auto count = [](std::optional<int64_t> number) {
    return number > 0 && number <= protocol::rank_limit ? number : std::nullopt;
  };
  for (const char* name : {"LOCAL_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS"}) {
    if (!identity.local_ranks) identity.local_ranks = count(number_in(name));
  }
  identity.world_size = count(protocol::parse_whole(ask_if_possible("world_size")));
  if (!identity.world_size) identity.world_size = count(number_in("WORLD_SIZE"));
  return identity;
}

void offer_stacks(int rank) { ask_if_possible("offer_stacks", std::to_string(rank)); }

/// The lowest number above all the ranks of this process's job.
int above_own_job(int rank, std::optional<int64_t> world_size) {
  int64_t above = std::max<int64_t>(rank + 1, world_size.value_or(0));
  for (const char* name : {"SLURM_NTASKS", "OMPI_COMM_WORLD_SIZE", "PMI_SIZE"})
    above = std::max(above, number_in(name).value_or(0));
  return static_cast<int>(std::min<int64_t>(above, protocol::rank_limit));
}

/// `steps` is negative if the optimizer does not count them.
std::string resume_notice(int64_t steps) {
  const std::string start =
      "the job has restored its optimizer, but profrun counts its steps from 0, also for --start. ";
  if (steps < 0) return start + "To count on, add --first-step N";
  return start + "To count on from " + std::to_string(steps) + ", add --first-step auto";
}

}  // namespace

Agent::Agent(const std::filesystem::path& pipe) : outbox_(pipe) {
  if (const auto& first = settings().first_step) accumulator_.set_step(*first);
}

void Agent::note(const protocol::Note& note) {
  outbox_.send_anyway(protocol::rank_from_environment().value_or(0), note);
}

/// Runs a call of the recorder that may open or close a window, and leaves the time that this takes
/// out of the step.
template <typename Edge>
void Agent::at_edge(const Edge& edge, Nanos before) {
  // An edge runs Python, and with it signal handlers and finalizers, which may call us again.
  if (at_edge_) return;
  struct Guard {
    bool& flag;
    ~Guard() { flag = false; }
  } const guard{at_edge_ = true};
  if (edge()) accumulator_.skip({before, sys::monotonic_now()});
}

bool Agent::identify() {
  if (announced_) return true;
  identity_ = find_identity();
  if (identity_.rank && claim_.is_held_by_ancestor(*identity_.rank)) identity_ = {};
  at_edge([&] {
    if (identity_.rank) recorder_.set_rank(*identity_.rank);
    return false;
  });
  return identity_.rank.has_value();
}

bool Agent::become_rank() {
  if (announced_) return true;
  if (!identify() || !identity_.rank) return false;
  const int own_rank = *identity_.rank;
  const int64_t restarts =
      std::clamp<int64_t>(number_in("TORCHELASTIC_RESTART_COUNT").value_or(0), 0, INT32_MAX);
  // After a restart, the process that was this rank may still be on its way out.
  const int rank =
      claim_.take(own_rank, restarts > 0 ? protocol::rank_limit
                                         : above_own_job(own_rank, identity_.world_size));
  identity_.rank = rank;
  at_edge([&] {
    recorder_.set_rank(rank);
    return false;
  });
  accumulator_.beacon().training_thread = ::pthread_self();
  outbox_.announce(rank, {.pid = ::getpid(),
                          .local_ranks = identity_.local_ranks,
                          .world_size = identity_.world_size,
                          .restarts = restarts,
                          .since = created_,
                          .pid_namespace = sys::own_pid_namespace(),
                          .separate = rank != own_rank,
                          .activity = reinterpret_cast<intptr_t>(&accumulator_.beacon()),
                          .thread = ::pthread_self()});
  if (rank != own_rank) {
    note({"two processes train at once as rank " + std::to_string(own_rank) +
          ", so the later one is reported as rank " + std::to_string(rank) +
          "; the progress lines average them, and a profrun for each would keep them apart"});
  }
  offer_stacks(rank);
  announced_ = true;
  return true;
}

void Agent::apply(const steps::Action& action) {
  using Kind = steps::Action::Kind;
  switch (action.kind) {
    case Kind::begin_step: return begin_step();
    case Kind::restart_step: return restart_step();
    case Kind::end_step: return end_step(Ending::detected);
    case Kind::end_step_at_mark: return end_step(Ending::detected_at_mark);
    case Kind::end_own_step: return end_own_step();
    case Kind::begin_lap:
    case Kind::split_lap:
    case Kind::resume_lap: return begin_lap(action);
    case Kind::set_progress: return set_progress(action);
    default: return accumulator_.apply(action);
  }
}

void Agent::begin_step() {
  const std::lock_guard lock(steps_);
  if (!step_began_) begin(false);
}

void Agent::restart_step() {
  const std::lock_guard lock(steps_);
  if (precedence_in(Stage::fit).has_own_steps()) return;
  accumulator_.restart(sys::monotonic_now());
  started_ = true;
  step_began_.reset();
}

void Agent::begin(bool step_is_over, Nanos now) {
  if (!started_.exchange(true) && !step_is_over) accumulator_.restart(sys::monotonic_now());
  const StepAccumulator::Position position = accumulator_.position();
  if (position.stage != Stage::fit) return;
  if (identify()) at_edge([&] { return recorder_.before_step(position.step, step_is_over); }, now);
  // Only a window needs the exact moment.
  step_began_ = timeline_.is_open() ? sys::monotonic_now() : now;
}

void Agent::begin_lap(const steps::Action& action) {
  const std::lock_guard lock(steps_);
  if (precedence_in(Stage::fit).has_own_steps()) return;
  if (action.kind == steps::Action::Kind::split_lap) return accumulator_.apply(action);
  if (std::exchange(step_began_, std::nullopt) && has_ended_step_) {
    at_edge([&] {
      recorder_.on_renumbering();
      return false;
    });
  }
  if (action.kind == steps::Action::Kind::resume_lap) return accumulator_.apply(action);
  restored_steps_.reset();
  // A framework that has not resumed leaves the numbering to --first-step.
  if (action.first > 0 || has_ended_step_) accumulator_.apply(action);
  numbering_offset_ = accumulator_.training_step() - action.first;
  precedence_in(Stage::fit) = {};
}

void Agent::set_progress(steps::Action action) {
  if (action.second >= 0 && action.second < protocol::step_limit)
    action.second += numbering_offset_;
  accumulator_.apply(action);
}

void Agent::on_restored(int64_t steps) {
  const std::lock_guard lock(steps_);
  if (has_ended_step_) return;
  restored_steps_ = steps;
  if (steps < 0) return;
  outbox_.send(protocol::Facts{{{"restored_steps", static_cast<double>(steps)}}});
  if (!settings().resumes_numbering) return;
  accumulator_.set_step(steps);
  if (std::exchange(step_began_, std::nullopt)) begin(false);
}

bool Agent::has_edge_outside_steps(bool is_training) {
  const std::lock_guard lock(steps_);
  return !has_ended_step_ && !at_edge_ && identify() &&
         recorder_.has_edge_outside_steps(is_training);
}

void Agent::follow_outside_steps(bool is_training) {
  const std::lock_guard lock(steps_);
  if (has_ended_step_ || !identify()) return;
  at_edge(
      [&] { return recorder_.follow_outside_steps(accumulator_.training_step(), is_training); });
}

void Agent::await_steps() {
  const std::lock_guard lock(steps_);
  at_edge([&] { return recorder_.await_steps(); });
}

void Agent::end_step(Ending ending) {
  const std::lock_guard lock(steps_);
  const Stage stage = accumulator_.position().stage;
  const bool own = ending == Ending::own || ending == Ending::own_range;
  if (!own && precedence_in(stage).has_own_steps()) return;

  const bool was_timed = started_ || stage != Stage::fit;
  if (!was_timed) accumulator_.restart(sys::monotonic_now());
  const std::optional<int> guessed_rank = identity_.rank;
  if (!become_rank()) return;
  if (identity_.rank != guessed_rank) step_began_.reset();
  if (stage == Stage::fit && !step_began_) begin(true);

  const auto ruling = precedence_in(stage).decide(!own);
  // Only training steps have windows, and a first detected step that may be part of an own one.
  const int64_t replaced = stage == Stage::fit ? ruling.replaces : 0;
  auto [step, ended] = accumulator_.take({.at_mark = ending == Ending::detected_at_mark,
                                          .includes_previous = replaced == 1,
                                          .has_known_start = was_timed && replaced <= 1});
  if (!was_timed) step.duration.reset();
  if (step.agent) step.agent->automatic = !own;
  if (stage != Stage::fit) return send(std::move(step));

  has_ended_step_ = true;
  accumulator_.beacon().training_thread.store(::pthread_self(), std::memory_order_relaxed);
  if (const auto restored = std::exchange(restored_steps_, std::nullopt);
      restored && step.step == 0 && !settings().first_step)
    note({resume_notice(*restored)});
  if (ruling.is_first_detected) first_detected_step_ = step;
  const bool window_knows = replaced > 0 && replace_detected_steps(step, replaced);
  const int64_t number = step.step.value_or(0);
  send(std::move(step));
  if (replaced > 1) {
    at_edge([&] {
      recorder_.rearm();
      return recorder_.before_step(number, true);
    });
  }
  if (!window_knows) {
    const Interval interval{std::exchange(step_began_, std::nullopt).value_or(ended), ended};
    at_edge([&] { return recorder_.after_step(number, interval); },
            own ? ended : sys::monotonic_now());
  }
  device_.on_step(ended);
  if (recorder_.scratch_was_repaired()) {
    claim_.renew();
    offer_stacks(identity_.rank.value_or(0));
  }
  if (ending == Ending::own && !step_began_) begin(false, ended);
}

void Agent::send(protocol::Step&& step) {
  const bool on_device = step.agent && step.agent->on_device;
  outbox_.send(std::move(step));
  if (on_device) accumulator_.send_device_times();
}

bool Agent::replace_detected_steps(protocol::Step& step, int64_t replaced) {
  const protocol::Step& first = first_detected_step_;
  step.step = first.step;
  accumulator_.set_step(first.step.value_or(0) + 1);
  if (replaced > 1) {
    step.duration.reset();
    return false;
  }
  // With one detected step, `optimizer.step(); profrun.step()` ended one step twice.
  std::vector<protocol::Metric> metrics = first.metrics;
  std::erase_if(metrics, [&](const protocol::Metric& metric) {
    return std::ranges::count(step.metrics, metric.name, &protocol::Metric::name) > 0;
  });
  step.metrics.insert(step.metrics.begin(), metrics.begin(), metrics.end());
  step.timers.insert(step.timers.begin(), first.timers.begin(), first.timers.end());
  if (step.duration && first.duration) *step.duration += *first.duration;
  return true;
}

void Agent::start_profile() {
  const std::lock_guard lock(steps_);
  if (!become_rank()) return;
  begin_step();
  at_edge([&] { return recorder_.start(accumulator_.training_step()); });
}

void Agent::stop_profile() {
  const std::lock_guard lock(steps_);
  if (identify()) at_edge([&] { return recorder_.stop(); });
}

void Agent::yield_to_program_profiler() {
  const std::lock_guard lock(steps_);
  at_edge([&] { return recorder_.yield_to_program_profiler(); });
}

void Agent::cut_window(CutCause cause) {
  const std::lock_guard lock(steps_);
  at_edge([&] {
    // The next thread to step may then open a window that has had no step yet.
    if (cause == CutCause::thread_ended) step_began_.reset();
    return recorder_.cut(cause);
  });
}

void Agent::set_stalling(bool is_stalling) {
  outbox_.send_anyway(identity_.rank.value_or(0),
                      protocol::CaptureStall{is_stalling, recorder_.journal_time()});
}

void Agent::shutdown() {
  const std::lock_guard lock(steps_);
  if (accumulator_.flush() && !announced_ && identify()) {
    note(
        {"a process logged values or ranges but never called profrun.step(), so they are left "
         "out"});
  }
  device_.finish();
  at_edge([&] {
    recorder_.shutdown();
    return true;
  });
  if (announced_) report_exit("", "");
  claim_.release();
}

void Agent::report_exit(const std::string& error, const std::string& traceback) {
  const protocol::Time now = recorder_.journal_time();
  const Identity identity = announced_ ? identity_ : find_identity();
  // A loader worker's exception is raised again in its rank.
  if (!identity.rank) return;
  outbox_.send_anyway(*identity.rank,
                      protocol::Exit{.pid = ::getpid(),
                                     .at = now,
                                     .error = sys::shortened(error, protocol::max_name_bytes),
                                     .traceback = traceback,
                                     .pid_namespace = sys::own_pid_namespace(),
                                     .local_ranks = identity.local_ranks});
}

}  // namespace profrun::agent
