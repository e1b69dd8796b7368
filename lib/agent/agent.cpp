#include "agent/agent.hpp"

#include <unistd.h>

#include <algorithm>

#include "sys/clock.hpp"
#include "sys/pid_namespace.hpp"
#include "sys/process.hpp"

namespace profrun::agent {

using protocol::Stage;

namespace {

std::optional<int64_t> number_in(const char* variable) {
  return protocol::parse_whole(sys::environment(variable).value_or(""));
}

/// No rank of the job that this process belongs to is as high as this.
int above_own_job(int rank, std::optional<int64_t> world_size) {
  int64_t above = std::max<int64_t>(rank + 1, world_size.value_or(0));
  for (const char* name : {"SLURM_NTASKS", "OMPI_COMM_WORLD_SIZE", "PMI_SIZE"})
    above = std::max(above, number_in(name).value_or(0));
  return static_cast<int>(std::min<int64_t>(above, protocol::rank_limit));
}

int64_t microseconds_now() {
  return std::chrono::floor<std::chrono::microseconds>(sys::wall_now()).count();
}

/// The program's first own training step replaces those that were detected before it.
DeviceClock::End end_of_step(Agent::Ending ending, bool was_timed, Stage stage, bool is_first_own,
                             int64_t automatic_steps) {
  const int64_t replaced = is_first_own && stage == Stage::fit ? automatic_steps : 0;
  return {.at_mark = ending == Agent::Ending::at_mark,
          .includes_previous = replaced == 1,
          .has_known_start = was_timed && replaced <= 1};
}

}  // namespace

Agent::Agent(const std::filesystem::path& pipe) : outbox_(pipe) {}

void Agent::note(const protocol::Note& note) {
  outbox_.send_anyway(protocol::rank_from_environment().value_or(0), note);
}

/// Runs something of the recorder's, and keeps the time that capture takes out of the step.
template <typename Edge>
void Agent::at_edge(const Edge& edge, Nanos before) {
  // An edge runs Python, and with it signal handlers and finalizers, which may call us again.
  if (at_edge_) return;
  struct Guard {
    bool& flag;
    ~Guard() { flag = false; }
  } const guard{at_edge_ = true};
  if (edge()) meter_.skip({before, sys::monotonic_now()});
}

bool Agent::identify() {
  if (announced_) return true;
  identity_ = PythonBridge::identity();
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
  outbox_.announce(rank, {::getpid(), identity_.local_ranks, identity_.world_size, restarts,
                          created_.count(), sys::own_pid_namespace(), rank != own_rank});
  if (rank != own_rank) {
    note({"two processes train at once as rank " + std::to_string(own_rank) +
          ", so the later one is reported as rank " + std::to_string(rank) +
          "; the progress lines average them, and a profrun for each would keep them apart"});
  }
  PythonBridge::offer_stacks(rank);
  announced_ = true;
  return true;
}

void Agent::begin_step() {
  const std::lock_guard lock(steps_);
  if (!step_began_) begin(false);
}

void Agent::restart_step() {
  const std::lock_guard lock(steps_);
  if (has_own_steps_[static_cast<size_t>(Stage::fit)]) return;
  meter_.restart(sys::monotonic_now());
  started_ = true;
  step_began_.reset();
}

void Agent::begin(bool step_is_over, Nanos now) {
  if (!started_.exchange(true) && !step_is_over) meter_.restart(sys::monotonic_now());
  const StepAccumulator::Position position = meter_.position();
  if (position.stage != Stage::fit) return;
  if (identify()) at_edge([&] { return recorder_.before_step(position.step, step_is_over); }, now);
  step_began_ = sys::monotonic_now();
}

void Agent::set_step(int64_t step) {
  const std::lock_guard lock(steps_);
  if (has_own_steps_[static_cast<size_t>(Stage::fit)]) return;
  meter_.begin_lap(step);
  step_began_.reset();
  automatic_steps_ = 0;
}

void Agent::end_step(Ending ending) {
  const std::lock_guard lock(steps_);
  const Stage stage = meter_.position().stage;
  const bool own = ending == Ending::own || ending == Ending::own_range;
  bool& has_own_steps = has_own_steps_[static_cast<size_t>(stage)];
  if (has_own_steps && !own) return;
  const bool first_own = own && !std::exchange(has_own_steps, true);

  const bool was_timed = started_ || stage != Stage::fit;
  if (!was_timed) meter_.restart(sys::monotonic_now());
  const std::optional<int> guessed_rank = identity_.rank;
  if (!become_rank()) return;
  if (identity_.rank != guessed_rank) step_began_.reset();
  if (stage == Stage::fit && !step_began_) begin(true);

  auto [step, ended] =
      meter_.take(end_of_step(ending, was_timed, stage, first_own, automatic_steps_));
  if (!was_timed) step.duration.reset();
  if (step.agent) step.agent->automatic = !own;
  if (stage != Stage::fit) return send(std::move(step));

  if (!own && automatic_steps_++ == 0) first_automatic_step_ = step;
  const bool window_knows = first_own && replace_automatic_steps(step);
  const int64_t number = step.step.value_or(0);
  send(std::move(step));
  if (first_own && automatic_steps_ > 1) {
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
    PythonBridge::offer_stacks(identity_.rank.value_or(0));
  }
  if (ending == Ending::own && !step_began_) begin(false, ended);
}

void Agent::send(protocol::Step step) {
  const bool on_device = step.agent && step.agent->on_device;
  outbox_.send(std::move(step));
  if (on_device) meter_.send_device_times();
}

bool Agent::replace_automatic_steps(protocol::Step& step) {
  if (automatic_steps_ == 0) return false;
  const protocol::Step& first = first_automatic_step_;
  step.step = first.step;
  meter_.set_step(first.step.value_or(0) + 1);
  if (automatic_steps_ > 1) {
    step.duration.reset();
    return false;
  }
  // The usual case: `optimizer.step(); profrun.step()` ended one step twice.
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
  at_edge([&] { return recorder_.start(meter_.training_step()); });
}

void Agent::stop_profile() {
  const std::lock_guard lock(steps_);
  if (identify()) at_edge([&] { return recorder_.stop(); });
}

void Agent::make_way() {
  const std::lock_guard lock(steps_);
  at_edge([&] { return recorder_.make_way(); });
}

void Agent::cut_window(Recorder::Cut cause) {
  const std::lock_guard lock(steps_);
  at_edge([&] {
    // The next thread to step may then open a window that has had no step yet.
    if (cause == Recorder::Cut::thread_ended) step_began_.reset();
    return recorder_.cut(cause);
  });
}

void Agent::set_stalling(bool is_stalling) {
  outbox_.send_anyway(identity_.rank.value_or(0), protocol::Stall{is_stalling, microseconds_now()});
}

void Agent::shutdown() {
  const std::lock_guard lock(steps_);
  if (meter_.flush() && !announced_ && identify()) {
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
  const int64_t now = microseconds_now();
  const PythonBridge::Identity identity = announced_ ? identity_ : PythonBridge::identity();
  // A loader worker's exception is raised again in its rank.
  if (!identity.rank) return;
  outbox_.send_anyway(*identity.rank,
                      protocol::Exit{::getpid(), now, error, traceback, sys::own_pid_namespace(),
                                     identity.local_ranks});
}

}  // namespace profrun::agent
