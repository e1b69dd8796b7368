#include "launch/failure/failure_inquiry.hpp"

#include <fcntl.h>

#include "analysis/failure/signatures.hpp"
#include "launch/failure/exit_files.hpp"
#include "protocol/scratch.hpp"
#include "sys/clock.hpp"

namespace profrun::launch {
namespace {

using namespace std::chrono_literals;
using store::FailureKind;
namespace signatures = analysis::signatures;

constexpr auto stacks_wait_after_timeout = 3s;
/// A job that is preempted needs its time to save.
constexpr auto stacks_wait_before_stop = 500ms;
/// On its way out, a rank still closes the step before its exception.
constexpr int steps_to_forget_timeout = 3;

}  // namespace

FailureInquiry::FailureInquiry(const Job& job, store::Directory directory, const stats::Run& run,
                               const analysis::Blame& blame, HangGuard& hang_guard,
                               StackCollector& collector, SourceLines& source_lines,
                               std::function<void()> tell_peers)
    : directory_(std::move(directory)),
      stacks_folder_(protocol::Scratch{job.header.scratch}.stacks()),
      run_(run),
      blame_(blame),
      hang_guard_(hang_guard),
      collector_(collector),
      source_lines_(source_lines),
      tell_peers_(std::move(tell_peers)) {}

void FailureInquiry::on_step(const stats::FoldedStep& step) {
  // The job has got over it, as after a restart.
  if (has_timeout_ && !deadline_ && ++steps_since_timeout_[step.rank] >= steps_to_forget_timeout) {
    has_timeout_ = false;
    at_timeout_.reset();
    steps_since_timeout_.clear();
  }
}

void FailureInquiry::on_exit(int /*rank*/, const protocol::Exit& exit) {
  if (signatures::is_collective_timeout(exit.error)) on_timeout(false);
  if (exit.error.find(signatures::loader_timeout) != std::string::npos)
    take_stacks(stacks_wait_after_timeout,
                [this](const auto& diagnosis) { at_loader_timeout_ = diagnosis; });
}

void FailureInquiry::on_timeout(bool is_of_other_node) {
  if (has_stop_request_ || std::exchange(has_timeout_, true)) return;
  is_timeout_of_other_node_ = is_of_other_node;
  if (!is_of_other_node) tell_peers_();
  take_stacks(stacks_wait_after_timeout,
              [this](const auto& diagnosis) { at_timeout_ = diagnosis; });
}

void FailureInquiry::on_stop_request() {
  const std::optional<store::Silence> silence = hang_guard_.silence();
  if (std::exchange(has_stop_request_, true) || !silence || has_timeout_) return;
  take_stacks(
      stacks_wait_before_stop, [this, silence = *silence, is_stall = hang_guard_.is_stalled()](
                                   const analysis::HangDiagnosis& diagnosis) {
        if (!diagnosis.has_stacks) return;
        hang_guard_.print("SIGTERM came with " + analysis::silence_text(silence), diagnosis);
        at_stop_ = {diagnosis, is_stall ? std::optional(silence) : std::nullopt};
      });
}

void FailureInquiry::take_stacks(
    std::chrono::nanoseconds patience,
    const std::function<void(const analysis::HangDiagnosis&)>& handler) {
  deadline_ = std::min(sys::monotonic_now() + patience,
                       deadline_.value_or(std::chrono::nanoseconds::max()));
  hang_guard_.diagnose([this, handler](const analysis::HangDiagnosis& diagnosis) {
    deadline_.reset();
    handler(diagnosis);
  });
}

void FailureInquiry::hurry() {
  // Cleared first, so that a failure of ours cannot keep the job from being stopped.
  if (std::exchange(deadline_, std::nullopt)) collector_.conclude();
}

void FailureInquiry::tick() {
  if (deadline_ && sys::monotonic_now() > *deadline_) hurry();
  if (hang_guard_.silence() && std::exchange(has_peers_timeout_, false)) on_timeout(true);
}

void FailureInquiry::finish() {
  hurry();
  // gloo shows nothing pending on a rank that has timed out and has yet to say so. By now it has.
  if (at_timeout_ && blame_.ranks_that_gave_up().size() > 1) {
    take_stacks(stacks_wait_after_timeout, [this](const analysis::HangDiagnosis& diagnosis) {
      if (diagnosis.is_deadlock) at_timeout_ = diagnosis;
    });
    hurry();
  }
}

/// Only with --nproc-per-node does the launcher see a rank's output.
std::string FailureInquiry::abort_text(int rank) const {
  constexpr off_t tail_bytes = 32'768;
  const sys::Fd log =
      sys::try_open_fd(directory_.log(run_.header, rank), O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
  if (!log) return "";
  const std::string tail =
      sys::read_at(log.get(), std::max<off_t>(sys::size_of(log.get()) - tail_bytes, 0), tail_bytes);
  constexpr std::string_view opening = "what():  ";
  const size_t at = tail.find(opening, tail.rfind("terminate called"));
  return at == std::string::npos ? "" : tail.substr(at + opening.size());
}

analysis::NodeEvidence FailureInquiry::node_evidence() const {
  analysis::NodeEvidence node{.abort_text = [this](int rank) { return abort_text(rank); }};
  if (const auto kills = sys::count_oom_kills(); kills && oom_kills_at_start_)
    node.oom_kills = *kills - *oom_kills_at_start_;
  for (const CrashFile& file : read_crashes(stacks_folder_)) {
    if (file.is_worker) node.worker_crashes.push_back({file.rank, file.pid, file.crash});
  }
  analysis::DumpReader reader;
  for (const auto& [rank, answer] : read_last_answers(stacks_folder_, reader)) {
    if (answer.loader) node.loaders[rank] = *answer.loader;
  }
  return node;
}

void FailureInquiry::add_diagnoses(store::Failure& failure) const {
  // NCCL's watchdog aborts on a CUDA error too.
  const std::string aborted_with = abort_text(failure.rank);
  const bool has_timed_out =
      failure.gave_up_at && failure.cause.kind == FailureKind::unknown &&
      (aborted_with.empty() || signatures::is_collective_timeout(aborted_with));
  failure.is_consequence = failure.is_consequence || (has_timed_out && has_timeout_);
  const bool is_timeouts_doing = is_timeout_of_other_node_ ? failure.is_consequence : has_timed_out;
  if (at_timeout_ && is_timeouts_doing && !run_.capture_stalls.behind(failure))
    return analysis::blame_for_timeout(*at_timeout_, failure);
  if (at_stop_ && failure.cause.kind == FailureKind::preempted)
    return analysis::blame_for_stop(at_stop_->diagnosis, at_stop_->stall, failure);
  if (at_loader_timeout_ && failure.cause.kind == FailureKind::stuck) {
    const auto stuck = at_loader_timeout_->busy_workers.find(failure.rank);
    if (stuck != at_loader_timeout_->busy_workers.end())
      failure.cause.where.insert(failure.cause.where.begin(), stuck->second);
  }
}

store::Ending FailureInquiry::ending(const std::optional<store::Ending>& own_ending) const {
  store::Ending ending = own_ending ? *own_ending : blame_.verdict(run_, node_evidence());
  if (std::optional<store::Failure>& failure = ending.failure) {
    if (!own_ending) add_diagnoses(*failure);
    analysis::add_gpu_faults(*failure, run_);
    source_lines_.add_to(failure->cause);
  }
  return ending;
}

}  // namespace profrun::launch
