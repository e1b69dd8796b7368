#include "launch/blame.hpp"

#include <fmt/format.h>
#include <sys/wait.h>

#include <algorithm>
#include <sstream>

#include "launch/stack_report.hpp"
#include "sys/process.hpp"

namespace profrun::launch {
namespace {

using namespace std::chrono_literals;

constexpr size_t max_suspects = 100'000;

std::string where_it_was(const stats::Run& run, int rank) {
  const auto found = run.ranks.find(rank);
  const stats::StageStats* fit =
      found != run.ranks.end() ? found->second.stage(protocol::Stage::fit) : nullptr;
  if (fit == nullptr) return run.has_steps() ? " before its first step ended" : "";
  return fmt::format(" at step {}", fit->last_step + 1);
}

}  // namespace

bool Blame::Suspect::has_failed() const {
  if (wait_status) return *wait_status != 0;
  return exception || (died && !said_farewell);
}

bool Blame::Suspect::raised_any_of(std::initializer_list<const char*> signs) const {
  return exception && std::ranges::any_of(signs, [&](const char* sign) {
           return exception->error.find(sign) != std::string::npos;
         });
}

bool Blame::Suspect::lost_a_peer() const {
  return raised_any_of({"closed by peer", "reset by peer", "Broken pipe", "DistNetworkError",
                        "DistBackendError", "remote process exited"});
}

bool Blame::Suspect::lost_a_child() const {
  return !is_rank && raised_any_of({"ChildFailedError", "ProcessRaisedException",
                                    "ProcessExitedException", "CalledProcessError"});
}

void Blame::on_child(pid_t pid, int rank) { suspects_[pid] = {.rank = rank, .is_child = true}; }

void Blame::on_hello(pid_t pid, int rank) {
  // A rank that is started again has had its failure dealt with.
  std::erase_if(suspects_, [&](const auto& entry) {
    return entry.first != pid && entry.second.rank == rank && !entry.second.is_child;
  });
  suspects_[pid].rank = rank;
  suspects_[pid].is_rank = true;
}

void Blame::on_report(pid_t pid, int rank, const protocol::Exit& report) {
  if (!suspects_.contains(pid) && suspects_.size() < max_suspects) suspects_[pid].rank = rank;
  const auto suspect = suspects_.find(pid);
  if (suspect == suspects_.end()) return;
  if (report.error.empty()) {
    suspect->second.said_farewell = true;
    return;
  }
  // One that follows at once comes of cleaning up after the first.
  auto& exception = suspect->second.exception;
  if (exception && store::Time(report.at - exception->at) < 5s) return;
  exception = report;
  suspect->second.steps_since_exception = 0;
  suspect->second.has_local_ranks = report.local_ranks.has_value();
  raised_.insert(pid);
}

void Blame::on_step(int rank) {
  std::erase_if(raised_, [&](pid_t pid) {
    const auto found = suspects_.find(pid);
    if (found == suspects_.end()) return true;
    // On its way out, a rank still closes the step before the exception.
    if (found->second.rank != rank || ++found->second.steps_since_exception < 2) return false;
    found->second.exception.reset();
    if (found->second.is_helper()) suspects_.erase(found);
    return true;
  });
}

std::map<int, std::string> Blame::conditions() const {
  std::map<int, std::string> all;
  for (const auto& [pid, suspect] : suspects_) {
    if (!suspect.is_rank) continue;
    if (suspect.died) {
      all[suspect.rank] = has_exited;
    } else if (sys::is_suspended(pid)) {
      all[suspect.rank] = "is suspended by a signal or a debugger";
    } else if (suspect.exception && !suspect.lost_a_peer()) {
      all[suspect.rank] = "has raised " + suspect.exception->error;
    }
  }
  return all;
}

std::optional<store::Failure> Blame::exception_of(int rank, const stats::Run& run) const {
  for (const auto& [pid, suspect] : suspects_) {
    if (!suspect.is_rank || suspect.rank != rank || suspect.died || !suspect.exception) continue;
    store::Failure failure = describe(suspect, run);
    if (failure.reason == "exception") return failure;
  }
  return std::nullopt;
}

void Blame::on_death(pid_t pid, std::optional<int> wait_status, store::Time now) {
  const auto found = suspects_.find(pid);
  if (found == suspects_.end()) return;
  Suspect& suspect = found->second;
  suspect.died = suspect.died.value_or(now);
  if (wait_status) suspect.wait_status = wait_status;
  if (suspect.is_child && wait_status.value_or(0) != 0) failed_children_.push_back(pid);
}

void Blame::on_stop(store::Time now, std::optional<int> users_signal) {
  if (stopped_) return;
  stopped_ = now;
  users_signal_ = users_signal;
}

bool Blame::was_stopped(const Suspect& suspect) const {
  return stopped_ &&
         (suspect.exception ? store::Time(suspect.exception->at) : suspect.died) > stopped_;
}

bool Blame::is_wrapper(const Suspect& suspect, const stats::Run& run) const {
  return suspect.is_child && !suspect.is_rank && !run.header.spawned_ranks && suspects_.size() > 1;
}

bool Blame::has_own_cause(const Suspect& suspect) const {
  if (was_stopped(suspect)) return false;
  if (!suspect.exception) return WIFSIGNALED(suspect.wait_status.value_or(0));
  return !suspect.lost_a_peer() && !suspect.lost_a_child() &&
         !suspect.raised_any_of({"SystemExit"});
}

bool Blame::was_lived_through(const Suspect& helper, const stats::Run& run) const {
  const store::Time raised(helper.exception ? helper.exception->at : 0);
  const auto any_later = [&](const auto& condition) {
    return std::ranges::any_of(suspects_, [&](const auto& entry) {
      const Suspect& other = entry.second;
      return (other.exception ? store::Time(other.exception->at) : other.died) > raised &&
             condition(other);
    });
  };
  const bool is_worker = helper.has_local_ranks && !run.header.spawned_ranks;
  if (any_later([&](const Suspect& other) {
        return other.rank == helper.rank && has_own_cause(other) &&
               !(is_worker && is_wrapper(other, run));
      })) {
    return true;
  }
  const bool has_launcher =
      is_worker || any_later([](const Suspect& other) { return other.lost_a_child(); });
  // A launcher takes its time to stop the other ranks. A shell that ends because of a Python's
  // exception does so at once, and with Python's status.
  const Suspect& child = suspects_.at(failed_children_.front());
  if (!helper.died) return raised + 10s < child.died;
  if (has_launcher) return *helper.died + 60s < child.died;
  const bool has_other_status =
      child.rank == helper.rank && sys::shell_status(child.wait_status.value_or(0)) != 1;
  return *helper.died + (has_other_status ? 0s : 1s) <= child.died;
}

store::Time Blame::onset(const Suspect& suspect, const stats::Run& run) const {
  store::Time time =
      suspect.exception ? store::Time(suspect.exception->at) : suspect.died.value_or(store::Time{});
  // We learn of a death only after the process's peers may have.
  if (suspect.lost_a_peer()) time += 5s;
  if (was_stopped(suspect)) time += 1h;
  if (is_wrapper(suspect, run)) time += 2h;
  return time;
}

store::Failure Blame::describe(const Suspect& culprit, const stats::Run& run) const {
  const bool is_launcher = is_wrapper(culprit, run) && run.ranks.size() > 1;
  const std::string who = is_launcher ? "the command" : fmt::format("rank {}", culprit.rank);
  const std::string where = is_launcher ? "" : where_it_was(run, culprit.rank);
  store::Failure failure{
      .rank = culprit.rank, .reason = "exit", .is_consequence = culprit.lost_a_peer()};
  const int status = culprit.wait_status.value_or(0);
  const bool raised = culprit.exception && !culprit.exception->error.starts_with("SystemExit");

  if (users_signal_ && was_stopped(culprit)) {
    failure.reason = WIFSIGNALED(status) ? "signal" : "exit";
    failure.is_consequence = true;
    failure.message =
        fmt::format("{} was stopped by {}{}", who, sys::signal_name(*users_signal_), where);
  } else if (raised && culprit.exception) {
    failure.reason = "exception";
    failure.message = fmt::format("{} failed{}: {}", who, where, culprit.exception->error);
    if (culprit.raised_any_of({"imed out", "imeout"}))
      failure.gave_up_at = store::Time(culprit.exception->at);
    std::istringstream traceback(culprit.exception->traceback);
    for (std::string line; std::getline(traceback, line);) failure.details.push_back("  " + line);
  } else if (WIFSIGNALED(status)) {
    failure.reason = "signal";
    failure.message =
        fmt::format("{} was killed by {}{}", who, sys::signal_name(WTERMSIG(status)), where);
    // That is how NCCL's watchdog ends a rank.
    if (WTERMSIG(status) == SIGABRT) failure.gave_up_at = culprit.died;
    if (WTERMSIG(status) == SIGKILL) {
      failure.message +=
          "; unless someone killed it, it ran out of memory: look for the OOM killer in dmesg";
    }
  } else if (culprit.wait_status) {
    failure.message = fmt::format("{} exited with status {}{}", who, WEXITSTATUS(status), where);
  } else {
    failure.message = fmt::format("{} ended abruptly{}", who, where);
  }
  return failure;
}

store::Ending Blame::verdict(const stats::Run& run) const {
  if (failed_children_.empty()) return {};
  const Suspect& first_child = suspects_.at(failed_children_.front());
  const Suspect* culprit = &first_child;
  std::vector<int> fallen;
  for (const auto& [pid, suspect] : suspects_) {
    if (!suspect.has_failed()) continue;
    if (suspect.is_helper() && was_lived_through(suspect, run)) continue;
    if (onset(suspect, run) < onset(*culprit, run)) culprit = &suspect;
    if (!is_wrapper(suspect, run)) fallen.push_back(suspect.rank);
  }

  store::Failure failure = describe(*culprit, run);
  std::erase(fallen, culprit->rank);
  if (!fallen.empty() && !(users_signal_ && was_stopped(*culprit))) {
    failure.details.push_back(fmt::format("{} ended as a consequence of rank {}'s failure",
                                          protocol::RankSet::of(fallen).phrase(), culprit->rank));
  }
  const Suspect* holder = &first_child;
  for (const pid_t pid : failed_children_) {
    if (suspects_.at(pid).rank == culprit->rank) holder = &suspects_.at(pid);
  }
  // If it took so long over its exception that we had to stop it, the status is still Python's.
  const int status = holder->wait_status.value_or(0);
  const bool cut_short =
      failure.reason == "exception" && WIFSIGNALED(status) && holder->died > stopped_;
  return {cut_short ? 1 : sys::shell_status(status), std::move(failure)};
}

store::Ending failure_to_start(const Job& job, int rank, std::error_code error) {
  const int cause = error.value();
  const bool ours = cause == EAGAIN || cause == EMFILE || cause == ENFILE || cause == ENOMEM;
  // The program itself was there a moment ago.
  const std::string why = cause == ENOENT ? "its interpreter was not found" : error.message();
  return {ours              ? exit_cannot_set_up
          : cause == ENOENT ? exit_not_found
                            : exit_cannot_run,
          store::Failure{rank, "exit",
                         fmt::format("cannot run {}: {}", job.header.command.front(), why)}};
}

}  // namespace profrun::launch
