#include "launch/stack_collector.hpp"

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <sstream>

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

std::string source_line(const analysis::StackFrame& frame) {
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(frame.file, ignored)) return "";
  std::ifstream file(frame.file);
  std::string text;
  for (int line = 0; line < frame.line && file; ++line) std::getline(file, text);
  return file ? text.substr(std::min(text.find_first_not_of(" \t"), text.size()), 200) : "";
}

}  // namespace

void StackCollector::request(Handler handler) {
  handlers_.push_back(std::move(handler));
  if (handlers_.size() > 1) return;
  targets_.clear();
  asked_at_ = sys::monotonic_now();
  signalled_ = false;
  for (std::filesystem::path path : sys::list_directory(folder_)) {
    if (path.extension() != ".who") continue;
    Target target;
    char dash = 0;
    std::istringstream(path.stem().string()) >> target.pid_namespace >> dash >> target.pid;
    std::istringstream who(sys::read_file(path).value_or(""));
    who >> target.rank >> target.helper_thread >> target.signal >> target.training_thread;
    target.dump = path.replace_extension(".dump");
    target.flight_record = path.replace_extension(".flight");
    ::unlink(target.flight_record.c_str());
    // Opening fails if the process is gone.
    const sys::Fd ask = sys::try_open_fd(path.replace_extension(".ask"), O_WRONLY | O_NONBLOCK);
    if (who && ask && ::truncate(target.dump.c_str(), 0) == 0 && ::write(ask.get(), "?", 1) == 1) {
      targets_.push_back(std::move(target));
    }
  }
}

void StackCollector::tick() {
  if (handlers_.empty()) return;
  const auto waited = sys::monotonic_now() - asked_at_;
  const bool time_to_signal = waited > signal_after && !std::exchange(signalled_, true);
  bool is_over = true;
  for (const Target& target : targets_) {
    if (::access(target.flight_record.c_str(), F_OK) == 0) continue;
    const bool has_stacks = sys::read_file(target.dump).value_or("").ends_with("end\n");
    is_over = is_over && waited >= (has_stacks ? driver_timeout : stacks_timeout);
    if (!has_stacks && time_to_signal) signal_helper(target);
  }
  if (!is_over) return;
  const analysis::HangEvidence evidence = read_answers();
  for (const Handler& handler : std::exchange(handlers_, {})) handler(evidence);
}

void StackCollector::signal_helper(const Target& target) {
  const std::optional<pid_t> process = sys::outer_pid(target.pid_namespace, target.pid);
  if (!process || target.signal < SIGRTMIN || !process_tree::includes(*process)) return;
  if (const std::optional<pid_t> thread = sys::outer_thread_id(*process, target.helper_thread))
    ::syscall(SYS_tgkill, *process, *thread, target.signal);
}

analysis::HangEvidence StackCollector::read_answers() const {
  analysis::HangEvidence evidence{.source_line = source_line};
  std::map<int, analysis::FlightRecord> records;
  for (const Target& target : targets_) {
    const std::string dump = sys::read_file(target.dump).value_or("");
    if (auto stack = analysis::parse_stack(dump, target.training_thread); !stack.empty())
      evidence.stacks[target.rank] = std::move(stack);
    if (auto record =
            analysis::parse_flight_record(sys::read_file(target.flight_record).value_or("")))
      records[target.rank] = std::move(*record);
  }
  evidence.graph = analysis::wait_graph(records);
  return evidence;
}

}  // namespace profrun::launch
