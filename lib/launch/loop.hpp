#pragma once

#include <chrono>
#include <exception>
#include <functional>
#include <memory>

namespace profrun::launch {

/// The launcher's event loop, and the only user of Asio. Handlers run one at a time.
class Loop {
 public:
  /// Calls a handler whenever a descriptor is readable, for as long as it exists.
  /// The handler may destroy its own watch.
  class Watch {
   public:
    Watch() = default;
    Watch(Loop& loop, int fd, std::function<void()> on_readable);
    explicit operator bool() const { return state_ != nullptr; }

   private:
    struct State;
    static void arm(const std::shared_ptr<State>& state);
    std::shared_ptr<State> state_;
  };

  /// What a watch's handler throws goes to `on_failure`, and the loop goes on.
  explicit Loop(std::function<void(const std::exception&)> on_failure);
  ~Loop();

  /// Runs until stop(). `tick` gives how long to wait before it is called again.
  void run(const std::function<std::chrono::milliseconds()>& tick);
  void stop();

 private:
  struct Context;
  std::unique_ptr<Context> context_;
};

}  // namespace profrun::launch
