#include "launch/stack_collector.hpp"

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>
#include <sstream>

#include "launch/exit_files.hpp"
#include "launch/process_tree.hpp"
#include "sys/clock.hpp"
#include "sys/files.hpp"
#include "sys/pid_namespace.hpp"

namespace profrun::launch {
namespace {

using namespace std::chrono_literals;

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
  outside_stacks_.clear();
  for (std::filesystem::path path : sys::list_directory(folder_)) {
    if (path.extension() != ".who") continue;
    Target target;
    char dash = 0;
    std::istringstream(path.stem().string()) >> target.pid_namespace >> dash >> target.pid;
    std::istringstream who(sys::read_file(path).value_or(""));
    who >> target.rank >> target.signalled_thread >> target.signal >> target.training_thread;
    target.dump = path.replace_extension(".dump");
    target.flight_record = path.replace_extension(".flight");
    ::unlink(target.flight_record.c_str());
    target.requests = path.replace_extension(".ask");
    ::unlink(target.dump.c_str());
    const sys::Fd ask = open_requests(target.requests);
    target.has_thread = ask && ::write(ask.get(), "?", 1) == 1;
    const std::optional<pid_t> pid = sys::outer_pid(target.pid_namespace, target.pid);
    if (who && (target.has_thread || (pid && process_tree::includes(*pid))))
      targets_.push_back(std::move(target));
  }
  start_reading_from_outside();
}

void StackCollector::start_reading_from_outside() {
  std::map<pid_t, int> known;
  for (const Target& target : targets_) {
    if (const auto pid = sys::outer_pid(target.pid_namespace, target.pid))
      known[*pid] = target.rank;
  }
  const auto task = std::make_shared<std::packaged_task<std::map<int, RankStacks>()>>(
      [known, children = children_] { return read_stacks_from_outside(known, children); });
  outside_reading_ = task->get_future();
  outside_reader_.post([task] { (*task)(); });
}

void StackCollector::take_outside_stacks(std::chrono::milliseconds patience) {
  if (outside_reading_.valid() && outside_reading_.wait_for(patience) == std::future_status::ready)
    outside_stacks_ = outside_reading_.get();
}

void StackCollector::tick() {
  if (handlers_.empty()) return;
  const auto waited = sys::monotonic_now() - asked_at_;
  take_outside_stacks(0ms);
  bool is_over = !outside_reading_.valid() || waited >= driver_timeout;
  for (Target& target : targets_) is_over = !follow(target, waited) && is_over;
  if (is_over) conclude();
}

bool StackCollector::follow(Target& target, std::chrono::nanoseconds waited) {
  const auto outside = outside_stacks_.find(target.rank);
  const bool was_read = outside != outside_stacks_.end() && !outside->second.main.empty();
  const bool is_done = target.has_thread ? ::access(target.flight_record.c_str(), F_OK) == 0 ||
                                               !open_requests(target.requests)
                                         : was_read;
  if (is_done) return false;
  if (sys::read_file(target.dump).value_or("").ends_with("end\n")) return waited < driver_timeout;
  // A thread of ours is silent while C code holds the GIL. No stack can change then.
  const bool is_signal_due = target.has_thread ? waited > signal_after : !outside_reading_.valid();
  if (is_signal_due && !std::exchange(target.was_signalled, true)) send_signal(target);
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
    if (!stacks.main.empty()) evidence.stacks[rank] = std::move(stacks.main);
    evidence.helpers[rank] = std::move(stacks.helpers);
  }
  analysis::DumpReader reader;
  std::map<int, analysis::RankAnswer> last_answers = read_last_answers(folder_, reader);
  std::map<int, analysis::RankAnswer> answers;
  for (const int rank : evidence.finished) answers[rank].loader = last_answers[rank].loader;
  for (const Target& target : targets_) {
    const std::string dump = sys::read_file(target.dump).value_or("");
    if (auto stack = analysis::parse_stack(dump, target.training_thread); !stack.empty())
      evidence.stacks[target.rank] = std::move(stack);
    if (const auto answer = sys::read_file(target.flight_record))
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
