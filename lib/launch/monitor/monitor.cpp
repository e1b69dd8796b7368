#include "launch/monitor/monitor.hpp"

#include <fmt/format.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <random>

#include "analysis/time_account.hpp"
#include "analysis/wording.hpp"
#include "launch/monitor/job_sampler.hpp"
#include "launch/monitor/sampling_pace.hpp"
#include "sys/clock.hpp"
#include "sys/files.hpp"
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

std::optional<store::RankMemory> memory_of(pid_t pid, const JobSampler::RankProcesses& rank) {
  const std::optional<sys::ResidentMemory> own = sys::resident_memory_of(pid);
  if (!own) return std::nullopt;
  rlimit limit{};
  ::prlimit(pid, RLIMIT_NOFILE, nullptr, &limit);
  store::RankMemory memory{
      .rank = rank.rank,
      .resident = own->now,
      .peak_resident = own->peak,
      .descriptors = std::ssize(sys::list_numbers(fmt::format("/proc/{}/fd", pid))),
      .descriptor_limit = static_cast<int64_t>(std::min<rlim_t>(limit.rlim_cur, INT32_MAX))};
  for (const pid_t worker : rank.workers)
    memory.workers += sys::resident_memory_of(worker).value_or(sys::ResidentMemory{}).now;
  return memory;
}

}  // namespace

struct RankClaim {
  std::optional<pid_t> pid;  ///< None for a rank without an agent.
  int rank = 0;
  std::optional<int64_t> activity;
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

 private:
  int64_t divisor_;
  Nanos shortest_;
  Nanos longest_;
  std::optional<Nanos> first_;
  Nanos due_{};
};

struct Monitor::Shared {
  explicit Shared(std::optional<double> rate) : sample_rate(rate) {}

  const std::optional<double> sample_rate;
  std::mutex mutex;
  std::condition_variable stopped;
  bool is_stopped = false;
  std::vector<RankClaim> claims;
  std::vector<store::Entry> entries;
  std::string start_up_text;
  std::optional<Nanos> stands_still_since;
};

/// The monitor's thread.
class Monitor::Reader {
 public:
  Reader(Shared& shared, std::vector<std::pair<pid_t, int>> children)
      : shared_(shared), children_(std::move(children)) {}

  void run() {
    Nanos spent = thread_time();
    for (Nanos before = began_; wait();) {
      const Nanos now = sys::monotonic_now();
      const bool is_first_step = !claims_.empty() && !std::exchange(is_training_, true);
      if (!claims_.empty() || now >= census_due_) take_census(now);
      // A longer gap means that the launcher was suspended, and the job with it.
      const Nanos elapsed = std::min(now - std::exchange(before, now), 4 * pause() + 200ms);
      if (shared_.sample_rate != 0) sampler_.sample(now, elapsed);
      if (!sampler_.ranks().empty() && memory_schedule_.is_due(now)) read_memory(now);
      if (!is_training_ && unranked_memory_schedule_.is_due(now)) read_unranked_memory();
      if (journal_schedule_.is_due(now)) hand_over_samples();
      if (status_schedule_.is_due(now)) describe_start_up(now);
      // With the wake-up, which on a virtual machine costs more than the reading.
      const Nanos spent_before = std::exchange(spent, thread_time());
      pace_.count_round(elapsed, spent - spent_before, sampler_.count_possible_ranks());
      if (is_first_step) pace_.begin_training();
    }
    apply_claims();
    for (const auto& [pid, rank] : children_) sampler_.adopt_unranked(pid, rank);
    hand_over_samples();
    if (sampler_.has_had_rank() || unranked_memory_.empty()) return;
    store::Memory memory;
    for (const auto& [rank, reading] : unranked_memory_) memory.ranks.push_back(reading);
    const std::lock_guard lock(shared_.mutex);
    shared_.entries.emplace_back(std::move(memory));
  }

 private:
  [[nodiscard]] Nanos pause() const { return std::chrono::round<Nanos>(pace_.pause()); }

  /// Returns false once the monitor is stopped. The pauses vary, so that no period in the job can
  /// line up with them.
  bool wait() {
    const auto varied = std::chrono::round<Nanos>(pause() * (0.5 + jitter_(random_)));
    std::unique_lock lock(shared_.mutex);
    shared_.stopped.wait_for(lock, varied, [&] { return shared_.is_stopped; });
    claims_ = std::exchange(shared_.claims, {});
    return !shared_.is_stopped;
  }

  void take_census(Nanos now) {
    // A process that has ended costs only some empty samples until it is noticed.
    if (!census_.may_have_grown() && claims_.empty() && now < listed_at_ + 1s) {
      census_due_ = now + std::min<Nanos>((now - began_) / 16, 100ms);
      return;
    }
    listed_at_ = now;
    const Nanos cost_before = thread_time();
    sampler_.follow(census_.update(), now);
    // Listing a large host's processes takes milliseconds. Ranks start early, and workers later.
    census_due_ = now + std::clamp<Nanos>(1000 * (thread_time() - cost_before), 0ns,
                                          std::min<Nanos>((now - began_) / 16, 5s));
    apply_claims();
  }

  void apply_claims() {
    for (const RankClaim& claim : std::exchange(claims_, {})) {
      if (const std::optional<pid_t> pid = claim.pid ? claim.pid : process_started_as(claim.rank))
        sampler_.set_rank(*pid, claim.rank, claim.activity);
    }
  }

  /// The launcher's child, or the Python that a shell runs there.
  std::optional<pid_t> process_started_as(int rank) {
    const auto child = std::ranges::find(children_, rank, &std::pair<pid_t, int>::second);
    if (child == children_.end()) return std::nullopt;
    const auto pythons = sampler_.starting_stacks();
    for (const auto& [pid, stack] : pythons) {
      if (pid == child->first || std::ranges::count(census_.ancestors_of(pid), child->first) > 0)
        return pid;
    }
    return child->first;
  }

  void read_memory(Nanos now) {
    store::Memory memory;
    for (const auto& [pid, rank] : sampler_.ranks()) {
      if (const auto reading = memory_of(pid, rank)) memory.ranks.push_back(*reading);
    }
    if (limit_schedule_.is_due(now)) {
      const sys::SharedLimit limit = sys::shared_memory_limit();
      if (limit.left < protocol::step_limit)
        (limit.is_cgroups ? memory.left_in_cgroup : memory.left) = std::max<int64_t>(limit.left, 0);
    }
    const std::lock_guard lock(shared_.mutex);
    shared_.entries.emplace_back(std::move(memory));
  }

  /// In case no process ever becomes a rank: keeps the peaks of the largest process below each of
  /// the launcher's children, for which all the others count as workers.
  void read_unranked_memory() {
    for (const auto& [child, rank] : children_) {
      std::optional<store::RankMemory> largest;
      int64_t all = 0;
      for (const auto& [pid, parent] : census_.parents()) {
        if (pid != child && std::ranges::count(census_.ancestors_of(pid), child) == 0) continue;
        const auto reading = memory_of(pid, {rank});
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
    const std::lock_guard lock(shared_.mutex);
    if (samples) shared_.entries.emplace_back(std::move(*samples));
  }

  void describe_start_up(Nanos now) {
    constexpr size_t max_lines = 8;
    traits_.extend();
    std::string text;
    bool is_at_work = false;
    for (size_t lines = 0; const auto& [pid, stack] : sampler_.starting_stacks()) {
      // These stay below one line of the user's, however well they go.
      is_at_work =
          is_at_work ||
          (traits_[stack].has(analysis::compiling | analysis::importing | analysis::restoring) &&
           std::exchange(latest_stacks_[pid], stack) != stack);
      if (lines++ >= max_lines) continue;
      text += fmt::format("process {} is starting up: {}\n", pid, activity_text(stack));
    }
    const std::lock_guard lock(shared_.mutex);
    if (is_at_work || text != shared_.start_up_text)
      shared_.stands_still_since = text.empty() ? std::nullopt : std::optional(now);
    shared_.start_up_text = std::move(text);
  }

  [[nodiscard]] std::string activity_text(sampler::NodeId stack) {
    const analysis::StackTraits::Stack& traits = traits_[stack];
    return fmt::format(
        "{}, at {}",
        traits.has(analysis::compiling) ? analysis::label_of(analysis::TimeUse::compile)
                                        : label_of(analysis::start_up_part_of(traits)),
        analysis::place_text(
            sampler_.batch().shown(traits_.tree().frame_of(traits_.place_of(stack)))));
  }

  Shared& shared_;
  std::vector<std::pair<pid_t, int>> children_;
  ProcessCensus census_;
  JobSampler sampler_{census_};
  analysis::StackTraits traits_{sampler_.batch().tree()};
  std::vector<RankClaim> claims_;
  std::map<pid_t, sampler::NodeId> latest_stacks_;
  std::map<int, store::RankMemory> unranked_memory_;

  Nanos began_ = sys::monotonic_now();
  bool is_training_ = false;
  SamplingPace pace_{shared_.sample_rate};
  Nanos census_due_{};
  Nanos listed_at_{};
  Schedule memory_schedule_{16, 100ms, 10s};
  Schedule unranked_memory_schedule_{16, 250ms, 10s};
  Schedule limit_schedule_{4, 500ms, 30s};
  Schedule journal_schedule_{100, 250ms, 30s};
  Schedule status_schedule_{1, 250ms, 250ms};
  std::minstd_rand random_{std::random_device()()};
  std::uniform_real_distribution<double> jitter_;
};

Monitor::Monitor(std::optional<double> sample_rate)
    : shared_(std::make_shared<Shared>(sample_rate)) {}

Monitor::~Monitor() {
  const std::lock_guard lock(shared_->mutex);
  shared_->is_stopped = true;
  shared_->stopped.notify_all();
}

void Monitor::start(std::vector<std::pair<pid_t, int>> children) {
  worker_.post([shared = shared_, children = std::move(children)] {
    ::prctl(PR_SET_NAME, "sampler");
    try {
      Reader(*shared, children).run();
    } catch (const std::exception& error) {
      const std::lock_guard lock(shared->mutex);
      shared->entries.emplace_back(
          store::Samples{.problems = {std::string("profrun failed at it: ") + error.what()}});
    }
  });
}

void Monitor::on_rank(pid_t pid, int rank, std::optional<int64_t> activity) {
  const std::lock_guard lock(shared_->mutex);
  shared_->claims.push_back({pid, rank, activity});
}

void Monitor::on_pipe_rank(int rank) {
  const std::lock_guard lock(shared_->mutex);
  shared_->claims.push_back({.rank = rank});
}

void Monitor::stop() {
  std::unique_lock lock(shared_->mutex);
  shared_->is_stopped = true;
  shared_->stopped.notify_all();
  lock.unlock();
  worker_.drain(1s);
}

std::vector<store::Entry> Monitor::take_entries() {
  const std::lock_guard lock(shared_->mutex);
  return std::exchange(shared_->entries, {});
}

Nanos Monitor::standstill() const {
  const std::lock_guard lock(shared_->mutex);
  const Nanos now = sys::monotonic_now();
  return now - shared_->stands_still_since.value_or(now);
}

std::string Monitor::start_up_text() const {
  const std::lock_guard lock(shared_->mutex);
  return shared_->start_up_text;
}

}  // namespace profrun::launch
