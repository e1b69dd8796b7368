#include "launch/stack_collector.hpp"

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>
#include <sstream>

#include "launch/family.hpp"
#include "sys/clock.hpp"
#include "sys/fd.hpp"
#include "sys/files.hpp"
#include "sys/pid_namespace.hpp"

namespace profrun::launch {

using namespace std::chrono_literals;

constexpr auto patience_before_signal = 1s;
constexpr auto patience_for_stacks = 1500ms;
constexpr auto patience_for_driver = 5s;

void StackCollector::request(Handler handler) {
  handlers_.push_back(std::move(handler));
  if (handlers_.size() > 1) return;
  asked_.clear();
  asked_at_ = sys::monotonic_now();
  signalled_ = false;
  for (std::filesystem::path path : sys::list_directory(folder_)) {
    if (path.extension() != ".who") continue;
    Asked asked;
    char dash = 0;
    std::istringstream(path.stem().string()) >> asked.pid_namespace >> dash >> asked.pid;
    std::istringstream who(sys::read_file(path).value_or(""));
    who >> asked.rank >> asked.helper_thread >> asked.signal >> asked.training_thread;
    asked.dump = path.replace_extension(".dump");
    asked.flight_record = path.replace_extension(".flight");
    ::unlink(asked.flight_record.c_str());
    // Opening fails if the process is gone.
    const sys::Fd ask = sys::try_open_fd(path.replace_extension(".ask"), O_WRONLY | O_NONBLOCK);
    if (who && ask && ::truncate(asked.dump.c_str(), 0) == 0 && ::write(ask.get(), "?", 1) == 1) {
      asked_.push_back(std::move(asked));
    }
  }
}

void StackCollector::tick() {
  if (handlers_.empty()) return;
  const auto waited = sys::monotonic_now() - asked_at_;
  const bool time_to_signal = waited > patience_before_signal && !std::exchange(signalled_, true);
  bool is_over = true;
  for (const Asked& asked : asked_) {
    if (::access(asked.flight_record.c_str(), F_OK) == 0) continue;
    const bool has_stacks = sys::read_file(asked.dump).value_or("").ends_with("end\n");
    is_over = is_over && waited >= (has_stacks ? patience_for_driver : patience_for_stacks);
    if (!has_stacks && time_to_signal) signal_helper(asked);
  }
  if (!is_over) return;
  const RankDumps dumps = read_answers();
  for (const Handler& handler : std::exchange(handlers_, {})) handler(dumps);
}

void StackCollector::signal_helper(const Asked& asked) {
  const std::optional<pid_t> process = sys::outer_pid(asked.pid_namespace, asked.pid);
  if (!process || asked.signal < SIGRTMIN || !family::includes(*process)) return;
  if (const std::optional<pid_t> thread = sys::outer_thread_id(*process, asked.helper_thread))
    ::syscall(SYS_tgkill, *process, *thread, asked.signal);
}

RankDumps StackCollector::read_answers() const {
  RankDumps dumps;
  for (const Asked& asked : asked_) {
    const std::string dump = sys::read_file(asked.dump).value_or("");
    if (auto frames = parse_stack(dump, asked.training_thread); !frames.empty()) {
      dumps.stacks[asked.rank] = std::move(frames);
    }
    if (auto text = sys::read_file(asked.flight_record)) {
      dumps.flight_records[asked.rank] = std::move(*text);
    }
  }
  return dumps;
}

}  // namespace profrun::launch
