#include "capture/device_wait.hpp"

#include <algorithm>

#include "capture/torch_runtime.hpp"
#include "sys/worker.hpp"

namespace profrun::capture {
namespace {

using namespace std::chrono_literals;

std::function<void()> synchronizer() {
  if (!python::sees_graph_captures() || python::is_capturing_graph()) return {};
  const std::optional<int> device = python::cuda_device();
  if (!device) return synchronizer_of_contexts();
  try {
    return [runtime = TorchRuntime(), device] { runtime.synchronize(*device); };
  } catch (const std::runtime_error&) {
    // This torch has its runtime linked statically.
    return synchronizer_of_contexts();
  }
}

}  // namespace

bool DeviceWait::await_synchronization(std::chrono::nanoseconds patience) {
  const auto is_over = [&] {
    return synchronization_.wait_for(200us) == std::future_status::ready;
  };
  // A pause lets the program's other threads run for a moment. It gives false once the GPU has made
  // no progress for `patience`, or if a signal handler of the program's has raised.
  const std::string nanoseconds = std::to_string(patience.count());
  while (!is_over() && python::ask_if_possible("pause_for_device", nanoseconds) == "True") {
  }
  const bool has_ended = is_over();
  // While the GPU is blocked, the framework's profilers stop without synchronizing.
  python::ask_if_possible("end_wait_for_device", has_ended ? "" : "blocked");
  return has_ended;
}

DeviceWait::Outcome DeviceWait::wait() {
  const std::function<void()> synchronize = synchronizer();
  if (!synchronize) return Outcome::not_asked;
  // The program may have seen the blockage end before the thread of the last wait got a core.
  if (synchronization_.valid() && !await_synchronization(100ms)) return Outcome::blocked;
  const auto task = std::make_shared<std::packaged_task<void()>>(synchronize);
  synchronization_ = task->get_future();
  sys::Worker().post([task] { (*task)(); });
  // A job that always has a receive posted must not pay the whole wait at every step.
  const std::chrono::nanoseconds least = was_blocked_ ? 200ms : 5s;
  const auto patience = std::clamp<std::chrono::nanoseconds>(2 * step_time_, least, 60s);
  was_blocked_ = !await_synchronization(patience);
  if (was_blocked_) return Outcome::blocked;
  synchronization_.get();
  return Outcome::idle;
}

void DeviceWait::wait_before_start() {
  if (wait() == Outcome::blocked) throw DeviceBlocked(blockage);
}

}  // namespace profrun::capture
