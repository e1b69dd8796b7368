#include "analysis/failure/blame.hpp"

#include <sys/wait.h>

#include <algorithm>

#include "analysis/failure/current_step.hpp"
#include "analysis/failure/out_of_step.hpp"
#include "analysis/failure/signatures.hpp"
#include "sys/process.hpp"

namespace profrun::analysis {
namespace {

using namespace std::chrono_literals;

using Reason = store::FailureReason;

constexpr size_t max_processes = 100'000;

}  // namespace

bool Blame::Process::has_failed() const {
  if (wait_status) return *wait_status != 0;
  return exception || (died && !reported_clean_exit);
}

std::optional<store::Time> Blame::Process::failed_at() const {
  return exception ? exception->at : died;
}

bool Blame::Process::raised(std::span<const char* const> signature) const {
  return exception && std::ranges::any_of(signature, [&](const char* text) {
           return exception->error.find(text) != std::string::npos;
         });
}

bool Blame::Process::lost_a_peer() const { return raised(signatures::lost_peer); }

bool Blame::Process::timed_out() const {
  return exception && signatures::is_collective_timeout(traceback.message);
}

bool Blame::Process::lost_a_child() const { return !is_rank && raised(signatures::failed_child); }

void Blame::on_child(pid_t pid, int rank) {
  processes_[pid] = {.rank = rank, .is_child = true};
  ++children_;
}

void Blame::on_hello(pid_t pid, int rank) {
  // A rank that is started again has had its failure dealt with.
  std::erase_if(processes_, [&](const auto& entry) {
    return entry.first != pid && entry.second.rank == rank && !entry.second.is_child;
  });
  processes_[pid].rank = rank;
  processes_[pid].is_rank = true;
}

void Blame::on_exit_report(pid_t pid, int rank, const protocol::Exit& report,
                           const std::string& traceback) {
  if (!processes_.contains(pid) && processes_.size() < max_processes) processes_[pid].rank = rank;
  const auto process = processes_.find(pid);
  if (process == processes_.end()) return;
  if (report.error.empty()) {
    process->second.reported_clean_exit = report.at;
    return;
  }
  // An exception that follows another at once comes from cleaning up after the first.
  auto& exception = process->second.exception;
  if (exception && report.at - exception->at < 5s) return;
  exception = report;
  process->second.traceback = parse_traceback(traceback.empty() ? report.traceback : traceback);
  // It is lost if only the end of a long traceback came.
  if (process->second.traceback.stack.empty())
    process->second.traceback.message.insert(0, report.error + "\n");
  process->second.steps_since_exception = 0;
  process->second.has_local_ranks = report.local_ranks.has_value();
  raised_.insert(pid);
}

void Blame::on_crash(pid_t pid, int rank, const Crash& crash, store::Time when) {
  Process& process = processes_.try_emplace(pid, Process{.rank = rank}).first->second;
  process.crash = crash;
  process.died = process.died.value_or(when);
  process.wait_status = process.wait_status.value_or(W_EXITCODE(0, crash.signal));
}

void Blame::on_step(int rank) {
  std::erase_if(raised_, [&](pid_t pid) {
    const auto found = processes_.find(pid);
    if (found == processes_.end()) return true;
    // On its way out, a rank still closes the step before the exception.
    if (found->second.rank != rank || ++found->second.steps_since_exception < 2) return false;
    found->second.exception.reset();
    if (found->second.is_helper()) processes_.erase(found);
    return true;
  });
}

RankConditions Blame::conditions(const std::function<bool(pid_t)>& is_suspended) const {
  RankConditions all;
  for (const auto& [pid, process] : processes_) {
    if (!process.is_rank && !(process.is_child && children_ > 1)) continue;
    if (!process.is_rank &&
        std::ranges::any_of(processes_, [rank = process.rank](const auto& other) {
          return other.second.is_rank && other.second.rank == rank;
        })) {
      continue;
    }
    if (process.died) {
      all[process.rank] = {Condition::Kind::exited};
    } else if (is_suspended(pid)) {
      all[process.rank] = {Condition::Kind::suspended};
    } else if (process.exception && !process.lost_a_peer()) {
      all[process.rank] = {Condition::Kind::raised, process.exception->error};
    }
  }
  return all;
}

std::map<int, Stack> Blame::ranks_that_gave_up() const {
  std::map<int, Stack> stacks;
  for (const auto& [pid, process] : processes_) {
    if (process.crash && process.crash->is_by_nccl_watchdog()) {
      stacks[process.rank] = process.crash->stack;
    } else if ((process.timed_out() || process.lost_a_peer()) && !process.lost_a_child()) {
      stacks[process.rank] = process.traceback.stack;
    }
  }
  return stacks;
}

std::vector<int> Blame::finished_ranks() const {
  std::set<int> ranks;
  for (const auto& [pid, process] : processes_) {
    const bool is_rank = process.is_rank || (process.is_child && children_ > 1);
    const std::optional<store::Time> ended =
        process.reported_clean_exit ? process.reported_clean_exit : process.died;
    const bool is_clean = process.reported_clean_exit || process.wait_status == 0;
    const bool has_failed_since = process.has_failed() && !was_stopped(process);
    if (is_rank && is_clean && !process.exception && !has_failed_since &&
        (!stopped_ || ended <= stopped_))
      ranks.insert(process.rank);
  }
  return {ranks.begin(), ranks.end()};
}

std::optional<store::Failure> Blame::exception_of(int rank, const stats::Run& run) const {
  for (const auto& [pid, process] : processes_) {
    if (!process.is_rank || process.rank != rank || process.died || !process.exception) continue;
    store::Failure failure = describe(process, run, {});
    if (failure.reason == Reason::exception) return failure;
  }
  return std::nullopt;
}

void Blame::on_death(pid_t pid, std::optional<int> wait_status, store::Time now) {
  const auto found = processes_.find(pid);
  if (found == processes_.end()) return;
  Process& process = found->second;
  process.died = process.died.value_or(now);
  if (wait_status) process.wait_status = wait_status;
  if (process.is_child && wait_status.value_or(0) != 0) failed_children_.push_back(pid);
}

void Blame::on_stop(store::Time now, std::optional<int> users_signal) {
  if (stopped_) return;
  stopped_ = now;
  users_signal_ = users_signal;
}

bool Blame::was_stopped(const Process& process) const {
  return stopped_ && process.failed_at() > stopped_;
}

bool Blame::is_wrapper(const Process& process, const stats::Run& run) const {
  return process.is_child && !process.is_rank && !run.header.spawned_ranks && processes_.size() > 1;
}

bool Blame::has_own_cause(const Process& process) const {
  if (was_stopped(process)) return false;
  if (!process.exception) return WIFSIGNALED(process.wait_status.value_or(0));
  return !process.lost_a_peer() && !process.lost_a_child() &&
         !process.raised(signatures::system_exit);
}

bool Blame::job_survived(const Process& helper, const stats::Run& run) const {
  const store::Time raised = helper.failed_at().value_or(store::Time{});
  const auto any_later = [&](const auto& condition) {
    return std::ranges::any_of(processes_, [&](const auto& entry) {
      const Process& other = entry.second;
      return other.failed_at() > raised && condition(other);
    });
  };
  const bool is_worker = helper.has_local_ranks && !run.header.spawned_ranks;
  if (any_later([&](const Process& other) {
        return other.rank == helper.rank && has_own_cause(other) &&
               !(is_worker && is_wrapper(other, run));
      })) {
    return true;
  }
  const bool has_launcher =
      is_worker || any_later([](const Process& other) { return other.lost_a_child(); });
  // A launcher takes its time to stop the other ranks. A shell that ends because of a Python
  // exception does so at once, and with Python's status.
  const Process& child = processes_.at(failed_children_.front());
  if (!helper.died) return raised + 10s < child.died;
  if (has_launcher) return *helper.died + 60s < child.died;
  const bool has_other_status =
      child.rank == helper.rank && sys::shell_status(child.wait_status.value_or(0)) != 1;
  return *helper.died + (has_other_status ? 0s : 1s) <= child.died;
}

store::Time Blame::onset(const Process& process, const stats::Run& run) const {
  store::Time time = process.failed_at().value_or(store::Time{});
  // A rank may notice a peer's death, and raise, before profrun has seen that death.
  if (process.lost_a_peer()) time += 5s;
  if (was_stopped(process)) time += 1h;
  if (is_wrapper(process, run)) time += 2h;
  return time;
}

Death Blame::death_of(const Process& process) const {
  Death death{.rank = process.rank, .crash = process.crash};
  if (was_stopped(process)) death.users_signal = users_signal_;
  // A launcher's exception and status say nothing of how its child ended.
  if (process.lost_a_child() && process.raised(signatures::failed_launch)) return death;
  death.wait_status = process.wait_status;
  if (process.exception) death.exception = process.traceback;
  return death;
}

void Blame::blame_finished_ranks(store::Failure& failure, const NodeEvidence& node,
                                 bool is_whole_job) const {
  const std::vector<int> finished = finished_ranks();
  if (finished.empty() || failure.cause.kind != store::FailureKind::network) return;
  failure.rank = finished.front();
  // A failure on another node would explain the broken connection better.
  failure.is_consequence = !is_whole_job;
  failure.cause = cause_of_early_finish(finished, failure.cause.where, node.loaders);
}

store::Failure Blame::describe(const Process& culprit, const stats::Run& run,
                               const NodeEvidence& node) const {
  const bool is_launcher = is_wrapper(culprit, run) && run.ranks.size() > 1;
  const Death death = death_of(culprit);
  store::Failure failure{
      .rank = culprit.rank,
      .is_consequence = culprit.lost_a_peer() || culprit.timed_out() || death.users_signal,
      .cause = cause_of_death(death, node, run)};
  store::ProcessEnd& end = failure.end.emplace();
  end.wait_status = culprit.wait_status;
  end.stop_signal = death.users_signal;
  if (is_launcher) {
    failure.cause.ranks.clear();
  } else {
    end.rank = culprit.rank;
    end.step = current_step(run, culprit.rank);
    end.lacks_first_step = !end.step && run.has_steps();
  }
  const int status = culprit.wait_status.value_or(0);
  if (!end.stop_signal && culprit.exception &&
      !culprit.exception->error.starts_with("SystemExit")) {
    failure.reason = Reason::exception;
    end.error = culprit.exception->error;
    end.traceback = culprit.exception->traceback;
    if (culprit.raised(signatures::timeout)) failure.gave_up_at = culprit.exception->at;
  } else if (WIFSIGNALED(status)) {
    failure.reason = Reason::signal;
    // NCCL's watchdog ends a rank that has timed out with SIGABRT.
    if (WTERMSIG(status) == SIGABRT && !end.stop_signal) failure.gave_up_at = culprit.died;
  }
  return failure;
}

store::Ending Blame::verdict(const stats::Run& run, const NodeEvidence& node) const {
  if (failed_children_.empty()) return {};
  const Process& first_child = processes_.at(failed_children_.front());
  const Process* culprit = &first_child;
  std::vector<int> failed_ranks;
  for (const auto& [pid, process] : processes_) {
    if (!process.has_failed()) continue;
    if (process.is_helper() && job_survived(process, run)) continue;
    if (onset(process, run) < onset(*culprit, run)) culprit = &process;
    if (!is_wrapper(process, run)) failed_ranks.push_back(process.rank);
  }

  store::Failure failure = describe(*culprit, run, node);
  if (culprit->lost_a_peer()) blame_finished_ranks(failure, node, run.is_whole_job);
  std::erase(failed_ranks, culprit->rank);
  if (failure.rank == culprit->rank && !(users_signal_ && was_stopped(*culprit)))
    failure.later_ranks = std::move(failed_ranks);
  // The job's status is that of the child that has the culprit's rank, if that child failed.
  const Process* child = &first_child;
  for (const pid_t pid : failed_children_) {
    if (processes_.at(pid).rank == culprit->rank) child = &processes_.at(pid);
  }
  // A rank that had raised, and that we then had to stop, still gets Python's status.
  const int status = child->wait_status.value_or(0);
  const bool cut_short =
      failure.reason == Reason::exception && WIFSIGNALED(status) && child->died > stopped_;
  return {cut_short ? 1 : sys::shell_status(status), std::move(failure)};
}

}  // namespace profrun::analysis
