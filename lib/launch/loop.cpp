#include "launch/loop.hpp"

#include <fcntl.h>

// Boost 1.74's Asio needs it, and does not include it.
#include <utility>

#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/steady_timer.hpp>

namespace profrun::launch {

namespace asio = boost::asio;

struct Loop::Context {
  asio::io_context io{1};
  asio::steady_timer timer{io};

  void schedule(const std::function<std::chrono::milliseconds()>& tick) {
    timer.expires_after(tick());
    timer.async_wait([this, &tick](const boost::system::error_code& error) {
      if (!error) schedule(tick);
    });
  }
};

struct Loop::Watch::State {
  /// A duplicate, so that the watch and the descriptor's owner can go in either order.
  asio::posix::stream_descriptor descriptor;
  std::function<void()> on_readable;

  State(asio::io_context& io, int fd, std::function<void()> handler)
      : descriptor(io, ::fcntl(fd, F_DUPFD_CLOEXEC, 0)), on_readable(std::move(handler)) {}
  // Closing alone would leave it registered, since the original stays open.
  ~State() { ::close(descriptor.release()); }
};

Loop::Watch::Watch(Loop& loop, int fd, std::function<void()> on_readable)
    : state_(std::make_shared<State>(loop.context_->io, fd, std::move(on_readable))) {
  arm(state_);
}

void Loop::Watch::arm(const std::shared_ptr<State>& state) {
  state->descriptor.async_wait(
      asio::posix::stream_descriptor::wait_read,
      [weak = std::weak_ptr(state)](const boost::system::error_code& error) {
        const auto alive = weak.lock();
        if (error || !alive) return;
        alive->on_readable();
        if (alive.use_count() > 1) arm(alive);
      });
}

Loop::Loop() : context_(std::make_unique<Context>()) {}
Loop::~Loop() = default;

void Loop::run(const std::function<std::chrono::milliseconds()>& tick) {
  context_->schedule(tick);
  context_->io.run();
}

void Loop::stop() { context_->io.stop(); }

}  // namespace profrun::launch
