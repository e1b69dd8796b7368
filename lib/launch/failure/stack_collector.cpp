#include "launch/failure/stack_collector.hpp"

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>
#include <sstream>

#include "launch/failure/exit_files.hpp"
#include "launch/process/process_tree.hpp"
#include "sys/clock.hpp"
#include "sys/files.hpp"
#include "sys/pid_namespace.hpp"

namespace profrun::launch {
namespace {

using namespace std::chrono_literals;

constexpr auto ask_ranks_after = 200ms;
constexpr auto signal_after = 1s;
constexpr auto stacks_timeout = 1500ms;
constexpr auto driver_timeout = 5s;

/// Opening fails if the process is gone.
sys::Fd open_requests(const std::filesystem::path& path) {
  return sys::try_open_fd(path, O_WRONLY | O_NONBLOCK);
}

}  // namespace

void StackCollector::request(Handler handler) {
  handlers_.push_back(std::move(handler));
  if (handlers_.size() > 1) return;
  targets_.clear();
  asked_at_ = sys::monotonic_now();
  has_asked_ranks_ = false;
  outside_stacks_.clear();
  std::map<pid_t, int> announced;
  for (const std::filesystem::path& path : sys::list_directory(folder_)) {
    if (path.extension() != ".who") continue;
    Target target{.files = folder_ / path.stem()};
    char dash = 0;
    std::istringstream(path.stem().string()) >> target.pid_namespace >> dash >> target.pid;
    std::istringstream who(sys::read_file(path).value_or(""));
    who >> target.rank >> target.signalled_thread >> target.signal >> target.training_thread;
    for (const char* answer : {".dump", ".flight"}) ::unlink((target.files + answer).c_str());
    target.has_thread = static_cast<bool>(open_requests(target.files + ".ask"));
    const std::optional<pid_t> pid = sys::outer_pid(target.pid_namespace, target.pid);
    if (!who || !(target.has_thread || (pid && process_tree::includes(*pid)))) continue;
    if (pid) announced[*pid] = target.rank;
    targets_.push_back(std::move(target));
  }
  outside_reading_ = monitor_.all_stacks(std::move(announced));
}

bool StackCollector::was_read(int rank) const {
  return outside_stacks_.contains(rank) && !outside_stacks_.at(rank).training.empty();
}

void StackCollector::ask_ranks() {
  if (std::exchange(has_asked_ranks_, true)) return;
  for (Target& target : targets_) {
    const sys::Fd requests = open_requests(target.files + ".ask");
    target.has_thread =
        requests && sys::write_all(requests.get(), was_read(target.rank) ? "?" : "s");
  }
}

void StackCollector::take_outside_stacks(std::chrono::milliseconds patience) {
  if (outside_reading_.valid() && outside_reading_.wait_for(patience) == std::future_status::ready)
    outside_stacks_ = outside_reading_.get();
}

void StackCollector::tick() {
  if (handlers_.empty()) return;
  const auto waited = sys::monotonic_now() - asked_at_;
  take_outside_stacks(0ms);
  if (outside_reading_.valid() && waited < ask_ranks_after) return;
  ask_ranks();
  bool is_over = !outside_reading_.valid() || waited >= driver_timeout;
  for (Target& target : targets_) is_over = !follow(target, waited) && is_over;
  if (is_over) conclude();
}

bool StackCollector::follow(Target& target, std::chrono::nanoseconds waited) {
  const bool is_done = target.has_thread
                           ? ::access((target.files + ".flight").c_str(), F_OK) == 0 ||
                                 !open_requests(target.files + ".ask")
                           : was_read(target.rank);
  if (is_done) return false;
  if (sys::read_file(target.files + ".dump").value_or("").ends_with("end\n"))
    return waited < driver_timeout;
  // A thread of ours is silent while C code holds the GIL. No stack can change then.
  const bool is_signal_due = target.has_thread ? waited > signal_after : !outside_reading_.valid();
  if (is_signal_due && !was_read(target.rank) && !std::exchange(target.was_signalled, true))
    send_signal(target);
  return waited < stacks_timeout;
}

void StackCollector::conclude() {
  if (handlers_.empty()) return;
  take_outside_stacks(100ms);
  const analysis::HangEvidence evidence = read_answers();
  for (const Handler& handler : std::exchange(handlers_, {})) handler(evidence);
}

void StackCollector::send_signal(const Target& target) {
  const std::optional<pid_t> process = sys::outer_pid(target.pid_namespace, target.pid);
  if (!process || target.signal < SIGRTMIN || !process_tree::includes(*process)) return;
  // It has lost the handler if it has run another program since.
  if (!sys::handles_signal(*process, target.signal)) return;
  if (const std::optional<pid_t> thread = sys::outer_thread_id(*process, target.signalled_thread))
    ::syscall(SYS_tgkill, *process, *thread, target.signal);
}

analysis::HangEvidence StackCollector::read_answers() {
  analysis::HangEvidence evidence{
      .conditions = blame_.conditions(sys::is_suspended),
      .source_line = std::bind_front(&SourceLines::text_at, &source_lines_),
      .finished = blame_.finished_ranks()};
  for (auto& [rank, stacks] : outside_stacks_) {
    // As in dumps and tracebacks, so that a rank is grouped with those that are known by one.
    for (sampler::Frame& frame : stacks.training)
      frame.function = std::string(frame.short_function());
    if (!stacks.training.empty()) evidence.stacks[rank] = std::move(stacks.training);
    evidence.helpers[rank] = std::move(stacks.helpers);
  }
  analysis::DumpReader reader;
  std::map<int, analysis::RankAnswer> last_answers = read_last_answers(folder_, reader);
  std::map<int, analysis::RankAnswer> answers;
  for (const int rank : evidence.finished) answers[rank].loader = last_answers[rank].loader;
  for (const Target& target : targets_) {
    const std::string dump = sys::read_file(target.files + ".dump").value_or("");
    if (auto stack = analysis::parse_stack(dump, target.training_thread); !stack.empty())
      evidence.stacks.try_emplace(target.rank, std::move(stack));
    if (const auto answer = sys::read_file(target.files + ".flight"))
      answers[target.rank] = analysis::parse_rank_answer(*answer, reader);
  }
  // Such a rank has left its wait by now, so what it left at that moment counts.
  for (const auto& [rank, stack] : blame_.ranks_that_gave_up()) {
    evidence.gave_up.insert(rank);
    evidence.stacks[rank] = stack;
    if (last_answers[rank].record) answers[rank] = std::move(last_answers[rank]);
  }
  analysis::add_answers(std::move(answers), evidence);
  return evidence;
}

}  // namespace profrun::launch
