#include "launch/monitor/job_sampler.hpp"

#include <unistd.h>

#include <algorithm>
#include <set>

#include "launch/process_tree.hpp"

namespace profrun::launch {
namespace {

using namespace std::chrono_literals;
using sampler::Gil;
using sampler::ThreadStack;
using store::Role;
using store::Sample;
using Threads = sampler::Interpreter::Threads;

/// A rank's other threads are many and mostly idle, so they are read on one round in this many.
constexpr int64_t rounds_per_threads = 8;

}  // namespace

void JobSampler::follow(const ProcessCensus::Changes& changes, Nanos now) {
  for (const auto& [pid, parent] : changes.ended) {
    SampleSums start_up = std::move(processes_.extract(pid).mapped().start_up);
    ranks_.erase(pid);
    const auto above = processes_.find(parent);
    if (parent == ::getpid() && !has_had_rank_) {
      if (start_up.time() > 0s) ended_children_[pid] = std::move(start_up);
    } else if (above != processes_.end() && !above->second.interpreter &&
               start_up.time() > above->second.start_up.time()) {
      above->second.start_up = std::move(start_up);
    }
  }
  for (const pid_t pid : changes.begun) {
    Process& process = processes_[pid] = {.found_at = now, .sampled_at = now};
    // What came before an earlier rank is no part of a restart.
    const auto parent = processes_.find(census_.parents().at(pid));
    if (parent != processes_.end() && !parent->second.is_above_rank)
      process.start_up = parent->second.start_up;
  }
  if (!changes.begun.empty() || !changes.ended.empty()) assign_workers();
}

void JobSampler::set_rank(pid_t pid, int rank, std::optional<uintptr_t> activity) {
  const auto found = processes_.find(pid);
  if (found == processes_.end()) return;
  Process& process = found->second;
  has_had_rank_ = true;
  ended_children_.clear();
  std::erase_if(ranks_, [&](const auto& each) { return each.second.rank == rank; });
  ranks_[pid] = {rank};
  process.activity = activity;
  if (process.interpreter && activity) process.interpreter->watch(*activity);
  if (process.look_at != Nanos::max()) process.look_at = {};
  hand_over(std::exchange(process.start_up, {}), rank, Sample::start_up);
  for (const pid_t above : census_.ancestors_of(pid)) processes_.at(above).is_above_rank = true;
  assign_workers();
}

void JobSampler::adopt_unranked(pid_t child, int rank) {
  if (has_had_rank_) return;
  const SampleSums* longest = &ended_children_[child];
  for (const auto& [pid, process] : processes_) {
    const bool is_below = pid == child || std::ranges::count(census_.ancestors_of(pid), child) > 0;
    if (is_below && process.start_up.time() > longest->time()) longest = &process.start_up;
  }
  hand_over(*longest, rank, Sample::unknown_step);
}

void JobSampler::hand_over(const SampleSums& start_up, int rank, int64_t step) {
  for (Sample sample : start_up.all()) {
    sample.rank = rank;
    sample.activity.step = step;
    batch_.add(sample);
  }
}

void JobSampler::assign_workers() {
  for (auto& [pid, rank] : ranks_) rank.workers.clear();
  for (auto& [pid, process] : processes_) {
    const std::vector<pid_t> ancestors = census_.ancestors_of(pid);
    const auto owner =
        std::ranges::find_if(ancestors, [&](pid_t above) { return ranks_.contains(above); });
    process.is_worker = !ranks_.contains(pid) && owner != ancestors.end();
    if (process.is_worker) ranks_.at(*owner).workers.push_back(pid);
  }
}

std::span<const ThreadStack> JobSampler::read(pid_t pid, Process& process, Nanos now,
                                              Threads threads) {
  if (process.interpreter && process.interpreter->is_gone()) {
    process.interpreter.reset();
    process.activity.reset();
    process.found_at = now;
  }
  if (!process.interpreter && now >= process.look_at) {
    // A shell may become a Python at any time, with exec.
    process.look_at = now + std::min<Nanos>((now - process.found_at) / 4, 10s);
    try {
      // Its number may have gone to another user's process since the census.
      if (process_tree::includes(pid))
        process.interpreter = sampler::Interpreter::find(pid, batch_.frames());
      if (process.interpreter && process.activity) process.interpreter->watch(*process.activity);
    } catch (const sampler::Unreadable& why) {
      process.look_at = Nanos::max();
      if (!process.is_worker) batch_.add_problem(why.what());
    }
  }
  return process.interpreter ? process.interpreter->read(threads) : std::span<const ThreadStack>();
}

void JobSampler::sample(Nanos now, Nanos interval) {
  ++rounds_;
  for (const auto& [pid, rank] : ranks_) sample_rank(pid, rank, now, interval);
  for (auto& [pid, process] : processes_) {
    if (process.is_worker || process.is_above_rank || ranks_.contains(pid)) continue;
    for (const ThreadStack& main : read(pid, process, now, Threads::main)) {
      process.latest_stack = batch_.stack_of(main.frames);
      process.start_up.add(
          {.gil = main.gil, .stack = process.latest_stack, .count = 1, .time = interval});
    }
  }
}

void JobSampler::sample_rank(pid_t pid, const RankProcesses& rank, Nanos now, Nanos interval) {
  Process& process = processes_.at(pid);
  const bool has_all = rounds_ % rounds_per_threads == 0;
  const auto stacks = read(pid, process, now, has_all ? Threads::all : Threads::main);
  const auto word =
      process.interpreter && process.activity ? process.interpreter->word() : std::nullopt;
  const Sample state{.rank = rank.rank,
                     .activity = word ? protocol::Activity::unpack(*word)
                                      : protocol::Activity{Sample::unknown_step},
                     .count = 1,
                     .time = interval};
  const auto add = [&](const ThreadStack& thread, Role role, int64_t rounds) {
    Sample sample = state;
    sample.role = role;
    sample.gil = thread.gil;
    sample.stack = batch_.stack_of(thread.frames);
    sample.time *= static_cast<double>(rounds);
    batch_.add(sample);
  };
  bool awaits_gil = false;
  for (const ThreadStack& thread : stacks) {
    thread.is_main ? add(thread, Role::main, 1) : add(thread, Role::thread, rounds_per_threads);
    awaits_gil = awaits_gil || (thread.is_main && thread.gil == Gil::awaited);
  }
  if (awaits_gil) {
    for (const ThreadStack& thread : has_all ? stacks : read(pid, process, now, Threads::all)) {
      if (!thread.is_main && thread.gil == Gil::held) add(thread, Role::gil_holder, 1);
    }
  }
  sample_worker(rank, state, now);
}

/// The workers take turns, so that their number does not add to the cost.
void JobSampler::sample_worker(const RankProcesses& rank, Sample sample, Nanos now) {
  if (rank.workers.empty()) return;
  const pid_t pid = std::ranges::min(rank.workers, {},
                                     [&](pid_t each) { return processes_.at(each).sampled_at; });
  Process& worker = processes_.at(pid);
  worker.sampled_at = now;
  sample.role = Role::worker;
  sample.time *= static_cast<double>(rank.workers.size());
  // A worker's phase is not its rank's.
  sample.activity.phase.reset();
  for (const ThreadStack& main : read(pid, worker, now, Threads::main)) {
    sample.gil = main.gil;
    sample.stack = batch_.stack_of(main.frames);
    batch_.add(sample);
  }
}

size_t JobSampler::count_possible_ranks() const {
  if (!ranks_.empty()) return ranks_.size();
  std::set<std::string_view> programs;
  for (const auto& [pid, process] : processes_) {
    if (process.interpreter) programs.insert(process.interpreter->program_id());
  }
  return programs.size();
}

std::map<pid_t, sampler::NodeId> JobSampler::starting_stacks() const {
  std::map<pid_t, sampler::NodeId> stacks;
  for (const auto& [pid, process] : processes_) {
    const bool is_settled = process.is_worker || process.is_above_rank || ranks_.contains(pid);
    if (!is_settled && process.latest_stack != 0) stacks[pid] = process.latest_stack;
  }
  return stacks;
}

}  // namespace profrun::launch
