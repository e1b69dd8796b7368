#include "launch/stack_collector.hpp"

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>
#include <sstream>

#include "launch/family.hpp"
#include "protocol/rank_set.hpp"
#include "sys/clock.hpp"
#include "sys/fd.hpp"
#include "sys/files.hpp"

namespace profrun::launch {

using namespace std::chrono_literals;

StackCollector::StackCollector(std::filesystem::path folder) : folder_(std::move(folder)) {
  std::filesystem::create_directory(folder_);
}

void StackCollector::request(Handler handler) {
  handlers_.push_back(std::move(handler));
  if (handlers_.size() > 1) return;
  asked_.clear();
  asked_at_ = sys::monotonic_now();
  signalled_ = false;
  for (std::filesystem::path path : sys::list_directory(folder_)) {
    if (path.extension() != ".who") continue;
    Asked asked{.pid = static_cast<pid_t>(protocol::parse_whole(path.stem().string()).value_or(0))};
    std::istringstream who(sys::read_file(path).value_or(""));
    who >> asked.rank >> asked.helper_thread >> asked.signal >> asked.training_thread;
    asked.dump = path.replace_extension(".dump");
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
  const bool time_to_signal = waited > 1s && !std::exchange(signalled_, true);
  Stacks stacks;
  bool all_answered = true;
  for (const Asked& asked : asked_) {
    const std::string dump = sys::read_file(asked.dump).value_or("");
    if (auto frames = parse_stack(dump, asked.training_thread); !frames.empty()) {
      stacks[asked.rank] = std::move(frames);
    }
    if (dump.ends_with("end\n")) continue;
    all_answered = false;
    if (time_to_signal && asked.signal >= SIGRTMIN && family::includes(asked.pid)) {
      ::syscall(SYS_tgkill, asked.pid, asked.helper_thread, asked.signal);
    }
  }
  if (!all_answered && waited < 1500ms) return;
  for (const Handler& handler : std::exchange(handlers_, {})) handler(stacks);
}

}  // namespace profrun::launch
