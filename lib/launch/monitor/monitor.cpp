#include "launch/monitor/monitor.hpp"

#include <fmt/format.h>
#include <sys/prctl.h>

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <random>

#include "analysis/time_account.hpp"
#include "analysis/wording.hpp"
#include "launch/monitor/process_census.hpp"
#include "launch/monitor/rank_memory.hpp"
#include "launch/monitor/sampled_lines.hpp"
#include "launch/monitor/sampling_pace.hpp"
#include "sys/clock.hpp"
#include "sys/memory.hpp"

namespace profrun::launch {
namespace {

using namespace std::chrono_literals;
using Nanos = std::chrono::nanoseconds;

Nanos thread_time() {
  timespec time{};
  ::clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return std::chrono::seconds(time.tv_sec) + Nanos(time.tv_nsec);
}

}  // namespace

struct StacksRequest {
  std::map<pid_t, int> announced;
  std::promise<std::map<int, RankStacks>> answer;
};

/// A task that is done ever more rarely: after a share of the time since it was first done.
class Schedule {
 public:
  Schedule(int64_t divisor, Nanos shortest, Nanos longest)
      : divisor_(divisor), shortest_(shortest), longest_(longest) {}

  bool is_due(Nanos now) {
    if (now < due_) return false;
    due_ = now + std::clamp((now - first_.value_or(now)) / divisor_, shortest_, longest_);
    first_ = first_.value_or(now);
    return true;
  }
  void postpone_to(Nanos time) { due_ = std::max(due_, time); }

 private:
  int64_t divisor_;
  Nanos shortest_;
  Nanos longest_;
  std::optional<Nanos> first_;
  Nanos due_{};
};

struct Monitor::Shared {
  const std::shared_ptr<SharedProcessTable> table;
  const std::optional<double> sample_rate;
  const store::Secrets secrets;
  const protocol::Scratch scratch;
  sys::Locked<std::vector<store::Entry>> entries;
  std::mutex mutex;  ///< Guards the rest.
  std::condition_variable wake_up;
  bool is_stopped = false;
  std::vector<int> new_pipe_ranks;
  std::vector<StacksRequest> stacks_requests;
  std::map<pid_t, std::string> start_up_activities;
  std::optional<Nanos> stands_still_since;
};

/// The monitor's thread.
class Monitor::Reader {
 public:
  explicit Reader(Shared& shared) : shared_(shared), table_(*shared.table) {}

  void run() {
    Nanos spent = thread_time();
    for (Nanos before = began_; wait();) {
      const Nanos now = sys::monotonic_now();
      const bool was_training = sampler_.has_had_rank();
      take_census(now);
      answer_requests(now);
      // A longer gap means that the launcher was suspended, and the job with it.
      const Nanos elapsed = std::min(now - std::exchange(before, now), 4 * pause() + 200ms);
      if (shared_.sample_rate != 0) sampler_.sample(now, elapsed);
      if (!sampler_.workers().empty() && memory_schedule_.is_due(now)) read_memory(now);
      if (limit_schedule_.is_due(now)) read_limits();
      if (!sampler_.has_had_rank() && unranked_memory_schedule_.is_due(now)) read_unranked_memory();
      if (journal_schedule_.is_due(now)) hand_over_samples();
      if (status_schedule_.is_due(now)) describe_start_up(now);
      // With the wake-up, which on a virtual machine costs more than the reading.
      const Nanos spent_before = std::exchange(spent, thread_time());
      pace_.count_round(elapsed, spent - spent_before, sampler_.count_possible_ranks());
      if (sampler_.has_had_rank() && !was_training) pace_.begin_training();
    }
    follow_table(sys::monotonic_now());
    sampler_.adopt_unranked();
    hand_over_samples();
    if (sampler_.has_had_rank() || unranked_memory_.empty()) return;
    store::Memory memory;
    for (const auto& [rank, reading] : unranked_memory_) memory.ranks.push_back(reading);
    shared_.entries->emplace_back(std::move(memory));
  }

 private:
  [[nodiscard]] Nanos pause() const { return std::chrono::round<Nanos>(pace_.pause()); }

  /// Returns false once the monitor is stopped. The pauses vary, so that no period in the job can
  /// line up with them.
  bool wait() {
    const auto varied = std::chrono::round<Nanos>(pause() * (0.5 + jitter_(random_)));
    std::unique_lock lock(shared_.mutex);
    shared_.wake_up.wait_for(
        lock, varied, [&] { return shared_.is_stopped || !shared_.stacks_requests.empty(); });
    pipe_ranks_ = std::exchange(shared_.new_pipe_ranks, {});
    requests_ = std::exchange(shared_.stacks_requests, {});
    return !shared_.is_stopped;
  }

  void take_census(Nanos now) {
    const bool is_urgent = !pipe_ranks_.empty() || !requests_.empty() ||
                           table_->version() != sampler_.table().version();
    if (!is_urgent && now < census_due_) return;
    // A process that has ended costs only some empty samples until it is noticed.
    if (!census_.may_have_grown() && !is_urgent && now < listed_at_ + 1s) {
      census_due_ = now + std::min<Nanos>((now - began_) / 16, 100ms);
      return;
    }
    listed_at_ = now;
    const Nanos cost_before = thread_time();
    const std::map<pid_t, pid_t>& parents = census_.update();
    table_->set_parents(parents);
    follow_table(now);
    // Listing a large host's processes takes milliseconds. Ranks start early, and workers later.
    census_due_ = now + std::clamp<Nanos>(1000 * (thread_time() - cost_before), 0ns,
                                          std::min<Nanos>((now - began_) / 16, 5s));
  }

  void follow_table(Nanos now) {
    for (const int rank : std::exchange(pipe_ranks_, {})) take_pipe_rank(rank);
    if (table_->version() != sampler_.table().version()) sampler_.follow(table_.copy(), now);
  }

  /// It is the launcher's child, or the Python that a shell runs there.
  void take_pipe_rank(int rank) {
    const std::map<pid_t, sampler::NodeId> pythons = sampler_.starting_stacks();
    const auto table = table_.lock();
    if (std::ranges::any_of(table->rows(), [&](const auto& row) {
          return row.second.hello && row.second.rank == rank;
        }))
      return;
    for (const auto& [pid, row] : sampler_.table().rows()) {
      if (row.started_as != rank) continue;
      const auto python = std::ranges::find_if(pythons, [&, child = pid](const auto& each) {
        return table->is_within(each.first, child);
      });
      return table->set_rank(python != pythons.end() ? python->first : pid, rank);
    }
  }

  void answer_requests(Nanos now) {
    for (StacksRequest& request : std::exchange(requests_, {})) {
      ProcessTable table = sampler_.table();
      for (const auto& [pid, rank] : request.announced) {
        if (table.find(pid) != nullptr) table.set_rank(pid, rank);
      }
      request.answer.set_value(sampler_.all_stacks(std::move(table), now));
    }
  }

  void read_memory(Nanos now) {
    const Nanos cost_before = thread_time();
    store::Memory memory;
    for (const auto& [pid, workers] : sampler_.workers()) {
      const int rank = sampler_.table().rows().at(pid).rank;
      if (const auto reading = memory_readers_[pid].read(pid, rank, workers))
        memory.ranks.push_back(*reading);
    }
    // For the workers' private pages, the kernel walks their page tables.
    memory_schedule_.postpone_to(now + 200 * (thread_time() - cost_before));
    shared_.entries->emplace_back(std::move(memory));
  }

  void read_limits() {
    store::Memory memory{.cpu_quota = sys::cgroup_cpu_quota()};
    if (const sys::SharedLimit limit = sys::shared_memory_limit();
        limit.bytes < protocol::step_limit) {
      (limit.is_cgroups ? memory.left_in_cgroup : memory.left) = std::max<int64_t>(limit.left, 0);
      memory.limit = limit.bytes;
    }
    shared_.entries->emplace_back(std::move(memory));
  }

  /// In case no process ever becomes a rank: keeps the peaks of the largest process below each of
  /// the launcher's children, for which all the others count as workers.
  void read_unranked_memory() {
    const ProcessTable& table = sampler_.table();
    for (const auto& [child, rank] : table.children()) {
      std::optional<store::RankMemory> largest;
      int64_t all = 0;
      for (const auto& [pid, row] : table.rows()) {
        if (!table.is_within(pid, child)) continue;
        const auto reading = RankMemoryReader().read(pid, rank, {});
        all += reading ? reading->resident : 0;
        if (reading && (!largest || reading->resident > largest->resident)) largest = reading;
      }
      if (!largest) continue;
      store::RankMemory& kept = unranked_memory_.try_emplace(rank, *largest).first->second;
      const int64_t workers = std::max(kept.workers, all - largest->resident);
      if (largest->peak_resident >= kept.peak_resident) kept = *largest;
      kept.workers = workers;
    }
  }

  void hand_over_samples() {
    std::optional<store::Samples> samples = sampler_.batch().take();
    if (!samples || shared_.sample_rate == 0) return;
    traits_.extend();
    lines_.add_to(*samples, sampler_.batch(), traits_);
    shared_.entries->emplace_back(std::move(*samples));
  }

  void describe_start_up(Nanos now) {
    constexpr size_t max_lines = 8;
    traits_.extend();
    std::map<pid_t, std::string> activities;
    bool is_at_work = false;
    for (const auto& [pid, stack] : sampler_.starting_stacks()) {
      // These stay below one line of the user's, however well they go.
      is_at_work =
          is_at_work ||
          (traits_[stack].has(analysis::compiling | analysis::importing | analysis::restoring) &&
           std::exchange(latest_stacks_[pid], stack) != stack);
      if (activities.size() < max_lines) activities[pid] = activity_text(stack);
    }
    const std::lock_guard lock(shared_.mutex);
    if (is_at_work || activities != shared_.start_up_activities)
      shared_.stands_still_since = activities.empty() ? std::nullopt : std::optional(now);
    shared_.start_up_activities = std::move(activities);
  }

  [[nodiscard]] std::string activity_text(sampler::NodeId stack) {
    const analysis::StackTraits::Stack& traits = traits_[stack];
    return fmt::format(
        "{}, at {}",
        traits.has(analysis::compiling) ? analysis::label_of(analysis::TimeUse::compile)
                                        : label_of(analysis::start_up_part_of(traits)),
        analysis::place_text(with_relative_path(traits_.tree().frame_of(traits_.place_of(stack)))));
  }

  Shared& shared_;
  SharedProcessTable& table_;
  ProcessCensus census_;
  JobSampler sampler_;
  analysis::StackTraits traits_{sampler_.batch().tree()};
  SampledLines lines_{shared_.secrets, shared_.scratch};
  std::vector<int> pipe_ranks_;
  std::vector<StacksRequest> requests_;
  std::map<pid_t, sampler::NodeId> latest_stacks_;
  std::map<int, store::RankMemory> unranked_memory_;
  std::map<pid_t, RankMemoryReader> memory_readers_;

  Nanos began_ = sys::monotonic_now();
  SamplingPace pace_{shared_.sample_rate};
  Nanos census_due_{};
  Nanos listed_at_{};
  Schedule memory_schedule_{16, 100ms, 10s};
  Schedule unranked_memory_schedule_{16, 250ms, 10s};
  /// The last reading is all that shows why the kernel has killed a whole container.
  Schedule limit_schedule_{8, 250ms, 3s};
  Schedule journal_schedule_{100, 250ms, 30s};
  Schedule status_schedule_{1, 250ms, 250ms};
  std::minstd_rand random_{std::random_device()()};
  std::uniform_real_distribution<double> jitter_;
};

Monitor::Monitor(std::shared_ptr<SharedProcessTable> table, const Job& job)
    : shared_(new Shared{std::move(table), job.sample_rate, job.secrets, {job.header.scratch}}) {}

Monitor::~Monitor() { signal_stop(); }

void Monitor::signal_stop() {
  const std::lock_guard lock(shared_->mutex);
  shared_->is_stopped = true;
  shared_->wake_up.notify_all();
}

void Monitor::start() {
  worker_.post([shared = shared_] {
    ::prctl(PR_SET_NAME, "sampler");
    try {
      Reader(*shared).run();
    } catch (const std::exception& error) {
      shared->entries->emplace_back(
          store::Samples{.problems = {std::string("profrun failed at it: ") + error.what()}});
    }
  });
}

void Monitor::on_step(const stats::FoldedStep& step) {
  if (!step.is_first || step.event.agent || step.rank_was_named ||
      !pipe_ranks_.insert(step.rank).second)
    return;
  const std::lock_guard lock(shared_->mutex);
  shared_->new_pipe_ranks.push_back(step.rank);
}

std::future<std::map<int, RankStacks>> Monitor::all_stacks(std::map<pid_t, int> announced) {
  const std::lock_guard lock(shared_->mutex);
  shared_->wake_up.notify_all();
  return shared_->stacks_requests.emplace_back(std::move(announced)).answer.get_future();
}

void Monitor::stop() {
  signal_stop();
  worker_.drain(1s);
}

std::vector<store::Entry> Monitor::take_entries() {
  return std::exchange(shared_->entries.lock().value, {});
}

Nanos Monitor::standstill() const {
  const std::lock_guard lock(shared_->mutex);
  const Nanos now = sys::monotonic_now();
  return now - shared_->stands_still_since.value_or(now);
}

std::map<pid_t, std::string> Monitor::start_up_activities() const {
  const std::lock_guard lock(shared_->mutex);
  return shared_->start_up_activities;
}

}  // namespace profrun::launch
