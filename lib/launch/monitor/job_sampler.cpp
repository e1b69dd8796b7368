#include "launch/monitor/job_sampler.hpp"

#include <algorithm>
#include <ranges>
#include <set>

#include "launch/process/process_tree.hpp"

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

using TableRole = ProcessTable::Role;

void watch_beacon(sampler::Interpreter* interpreter, const std::optional<protocol::Hello>& hello) {
  if (interpreter == nullptr || !hello || !hello->activity) return;
  interpreter->watch(static_cast<uintptr_t>(*hello->activity));
  interpreter->prefer(hello->thread.value_or(0));
}

RankStacks stacks_of(std::span<const ThreadStack> threads, const sampler::Frames& frames) {
  RankStacks stacks;
  for (const ThreadStack& thread : threads) {
    analysis::Stack& stack = thread.is_main ? stacks.training : stacks.helpers.emplace_back().stack;
    for (const sampler::FrameId id : thread.frames | std::views::reverse) {
      if (!analysis::is_profruns(frames[id])) stack.push_back(frames[id]);
    }
  }
  return stacks;
}

}  // namespace

void JobSampler::follow(ProcessTable table, Nanos now) {
  const std::vector<pid_t> earlier = table_.listed();
  for (const pid_t pid : earlier | std::views::reverse) {
    if (table.find(pid) == nullptr) end(pid);
  }
  const ProcessTable before = std::exchange(table_, std::move(table));
  const std::vector<pid_t> listed = table_.listed();
  for (const pid_t pid : listed) {
    const ProcessTable::Process& row = table_.rows().at(pid);
    const auto [entry, is_new] =
        processes_.try_emplace(pid, Process{.found_at = now, .sampled_at = now});
    Process& process = entry->second;
    if (row.started_as) process.started_as = row.started_as;
    const auto parent = processes_.find(row.parent);
    if (!is_new || parent == processes_.end()) continue;
    process.started_as = parent->second.started_as;
    // What came before an earlier rank is no part of a restart.
    const ProcessTable::Process* above = before.find(row.parent);
    if (above == nullptr || above->role != TableRole::wrapper)
      process.start_up = parent->second.start_up;
  }
  workers_.clear();
  std::map<int, pid_t> rank_pids;
  for (const pid_t pid : listed) {
    const ProcessTable::Process& row = table_.rows().at(pid);
    if (row.role == TableRole::worker) workers_[rank_pids.at(row.rank)].push_back(pid);
    if (row.role != TableRole::rank) continue;
    workers_[rank_pids[row.rank] = pid];
    const ProcessTable::Process* was = before.find(pid);
    if (was == nullptr || was->role != TableRole::rank || was->hello != row.hello)
      begin_rank(processes_.at(pid), row);
  }
}

void JobSampler::end(pid_t pid) {
  Process ended = std::move(processes_.extract(pid).mapped());
  const auto above = processes_.find(table_.rows().at(pid).parent);
  if (above == processes_.end()) {
    keep_if_longest(ended);
  } else if (!above->second.interpreter && ended.start_up.time() > above->second.start_up.time()) {
    above->second.start_up = std::move(ended.start_up);
  }
}

void JobSampler::keep_if_longest(const Process& process) {
  if (has_had_rank_ || !process.started_as) return;
  SampleSums& longest = longest_start_ups_[*process.started_as];
  if (process.start_up.time() > longest.time()) longest = process.start_up;
}

void JobSampler::begin_rank(Process& process, const ProcessTable::Process& row) {
  has_had_rank_ = true;
  longest_start_ups_.clear();
  process.hello = row.hello;
  watch_beacon(process.interpreter.get(), process.hello);
  if (process.look_at != Nanos::max()) process.look_at = {};
  hand_over(std::exchange(process.start_up, {}), row.rank, Sample::start_up);
}

void JobSampler::adopt_unranked() {
  for (const auto& [pid, process] : processes_) keep_if_longest(process);
  for (const auto& [rank, longest] : longest_start_ups_)
    hand_over(longest, rank, Sample::unknown_step);
}

std::map<int, RankStacks> JobSampler::all_stacks(ProcessTable table, Nanos now) {
  std::map<pid_t, RankStacks> by_process;
  std::vector<pid_t> pythons;
  for (const pid_t pid : table_.listed()) {
    Process& process = processes_.at(pid);
    if (process.look_at != Nanos::max()) process.look_at = {};
    by_process[pid] = stacks_of(read(pid, process, now, Threads::all), batch_.frames());
    if (process.interpreter) pythons.push_back(pid);
  }
  table.guess_ranks(pythons, process_tree::rank_in_environment);
  std::map<int, RankStacks> by_rank;
  for (const pid_t pid : pythons) {
    const ProcessTable::Process& row = table.rows().at(pid);
    if (row.role == TableRole::rank) by_rank[row.rank] = std::move(by_process[pid]);
    if (row.role == TableRole::worker)
      by_rank[row.rank].helpers.push_back({true, std::move(by_process[pid].training)});
  }
  return by_rank;
}

void JobSampler::hand_over(const SampleSums& start_up, int rank, int64_t step) {
  for (Sample sample : start_up.all()) {
    sample.rank = rank;
    sample.activity.step = step;
    batch_.add(sample);
  }
}

std::span<const ThreadStack> JobSampler::read(pid_t pid, Process& process, Nanos now,
                                              Threads threads) {
  if (process.interpreter && process.interpreter->is_gone()) {
    process.interpreter.reset();
    process.hello.reset();
    process.found_at = now;
  }
  if (!process.interpreter && now >= process.look_at) {
    // A shell may become a Python at any time, with exec.
    process.look_at = now + std::min<Nanos>((now - process.found_at) / 4, 10s);
    try {
      // Its number may have gone to another user's process since the census.
      if (process_tree::includes(pid))
        process.interpreter = sampler::Interpreter::find(pid, batch_.frames());
      watch_beacon(process.interpreter.get(), process.hello);
    } catch (const sampler::Unreadable& why) {
      process.look_at = Nanos::max();
      if (table_.rows().at(pid).role != TableRole::worker) batch_.add_problem(why.what());
    }
  }
  return process.interpreter ? process.interpreter->read(threads) : std::span<const ThreadStack>();
}

void JobSampler::sample(Nanos now, Nanos interval) {
  ++rounds_;
  for (const auto& [pid, workers] : workers_) sample_rank(pid, now, interval);
  for (auto& [pid, process] : processes_) {
    if (table_.rows().at(pid).role != TableRole::undecided) continue;
    for (const ThreadStack& main : read(pid, process, now, Threads::main)) {
      process.latest_stack = batch_.stack_of(main.frames, true);
      process.start_up.add(
          {.gil = main.gil, .stack = process.latest_stack, .count = 1, .time = interval});
    }
  }
}

void JobSampler::sample_rank(pid_t pid, Nanos now, Nanos interval) {
  Process& process = processes_.at(pid);
  const bool has_all = rounds_ % rounds_per_threads == 0;
  const auto stacks = read(pid, process, now, has_all ? Threads::all : Threads::main);
  Sample state{.rank = table_.rows().at(pid).rank,
               .activity = {Sample::unknown_step},
               .count = 1,
               .time = interval};
  if (const auto beacon = process.interpreter ? process.interpreter->words() : std::nullopt) {
    const auto [activity, training_thread] = *beacon;
    const auto main = std::ranges::find_if(stacks, &ThreadStack::is_main);
    if (main == stacks.end() || main->thread == training_thread)
      state.activity = protocol::Activity::unpack(activity);
    process.interpreter->prefer(training_thread);
  }
  const auto add = [&](const ThreadStack& thread, Role role, int64_t rounds) {
    Sample sample = state;
    sample.role = role;
    sample.gil = thread.gil;
    sample.stack = batch_.stack_of(thread.frames, state.activity.step == Sample::start_up);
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
  sample_worker(workers_.at(pid), state, now);
}

/// The workers take turns, so that their number does not add to the cost.
void JobSampler::sample_worker(const std::vector<pid_t>& workers, Sample sample, Nanos now) {
  if (workers.empty()) return;
  const pid_t pid =
      std::ranges::min(workers, {}, [&](pid_t each) { return processes_.at(each).sampled_at; });
  Process& worker = processes_.at(pid);
  worker.sampled_at = now;
  sample.role = Role::worker;
  sample.time *= static_cast<double>(workers.size());
  // A worker's phase is not its rank's.
  sample.activity.phase.reset();
  for (const ThreadStack& main : read(pid, worker, now, Threads::main)) {
    sample.gil = main.gil;
    sample.stack = batch_.stack_of(main.frames, sample.activity.step == Sample::start_up);
    batch_.add(sample);
  }
}

size_t JobSampler::count_possible_ranks() const {
  if (!workers_.empty()) return workers_.size();
  std::set<std::string_view> programs;
  for (const auto& [pid, process] : processes_) {
    if (process.interpreter) programs.insert(process.interpreter->program_id());
  }
  return programs.size();
}

std::map<pid_t, sampler::NodeId> JobSampler::starting_stacks() const {
  std::map<pid_t, sampler::NodeId> stacks;
  for (const auto& [pid, process] : processes_) {
    if (table_.rows().at(pid).role == TableRole::undecided && process.latest_stack != 0)
      stacks[pid] = process.latest_stack;
  }
  return stacks;
}

}  // namespace profrun::launch
