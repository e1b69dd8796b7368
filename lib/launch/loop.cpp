#include "launch/loop.hpp"

#include <fcntl.h>

// Boost 1.74's Asio needs <utility>, and does not include it.
#include <utility>

#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/steady_timer.hpp>

#include "sys/fd.hpp"

namespace profrun::launch {

namespace {

namespace asio = boost::asio;

int duplicate(int fd) {
  const int copy = ::fcntl(fd, F_DUPFD_CLOEXEC, 0);
  if (copy < 0) sys::throw_errno("cannot watch a pipe");
  return copy;
}

}  // namespace

struct Loop::Context {
  asio::io_context io{1};
  asio::steady_timer timer{io};
  std::function<void(const std::exception&)> on_failure;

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
  Context& context;

  State(Context& of, int fd, std::function<void()> handler)
      : descriptor(of.io, duplicate(fd)), on_readable(std::move(handler)), context(of) {}
  // Closing alone would leave it registered with epoll, since the original stays open.
  ~State() { ::close(descriptor.release()); }
};

Loop::Watch::Watch(Loop& loop, int fd, std::function<void()> on_readable)
    : state_(std::make_shared<State>(*loop.context_, fd, std::move(on_readable))) {
  arm(state_);
}

void Loop::Watch::arm(const std::shared_ptr<State>& state) {
  state->descriptor.async_wait(
      asio::posix::stream_descriptor::wait_read,
      [weak = std::weak_ptr(state)](const boost::system::error_code& error) {
        const auto alive = weak.lock();
        if (error || !alive) return;
        try {
          alive->on_readable();
        } catch (const std::exception& failure) {
          alive->context.on_failure(failure);
        }
        if (alive.use_count() > 1) arm(alive);
      });
}

Loop::Loop(std::function<void(const std::exception&)> on_failure)
    : context_(std::make_unique<Context>()) {
  context_->on_failure = std::move(on_failure);
}

Loop::~Loop() = default;

void Loop::run(const std::function<std::chrono::milliseconds()>& tick) {
  context_->schedule(tick);
  context_->io.run();
}

void Loop::stop() { context_->io.stop(); }

}  // namespace profrun::launch
