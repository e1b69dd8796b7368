#include "agent/outbox.hpp"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <stdexcept>

#include "protocol/encoder.hpp"
#include "sys/clock.hpp"

namespace profrun::agent {
namespace {

constexpr size_t max_held = 256;

sys::Fd open_pipe(const std::filesystem::path& path) {
  if (!std::filesystem::is_fifo(path)) throw std::runtime_error(path.string() + " is not a FIFO");
  // Read-write, so that a dead launcher cannot raise SIGPIPE in the job.
  return sys::open_fd(path, O_RDWR | O_NONBLOCK);
}

}  // namespace

Outbox::Outbox(const std::filesystem::path& pipe)
    : scratch_{pipe.parent_path()}, pipe_(open_pipe(pipe)) {}

void Outbox::announce(int rank, const protocol::Hello& hello) {
  const std::lock_guard lock(mutex_);
  rank_ = rank;
  deliver(rank, hello);
  for (const protocol::Payload& payload : std::exchange(held_, {})) deliver(rank, payload);
}

void Outbox::send(protocol::Payload payload) {
  const std::lock_guard lock(mutex_);
  if (rank_) {
    deliver(*rank_, payload);
  } else if (held_.size() < max_held) {
    held_.push_back(std::move(payload));
  } else {
    ++dropped_;
  }
}

void Outbox::send_anyway(int rank, const protocol::Payload& payload) {
  const std::lock_guard lock(mutex_);
  protocol::encode(rank_.value_or(rank), payload, [&](std::string_view line) { write(line); });
}

void Outbox::deliver(int rank, const protocol::Payload& payload) {
  if (dropped_ > 0) {
    protocol::encode(rank, protocol::Part{.dropped = dropped_}, [&](std::string_view line) {
      if (write(line)) dropped_ = 0;
    });
  }
  protocol::encode(rank, payload, [&](std::string_view line) {
    if (!write(line)) ++dropped_;
  });
}

bool Outbox::write(std::string_view line) {
  // A pipe takes a line of this size whole or not at all.
  // Not write(), at which a thread can be cancelled with our locks held.
  const auto to_pipe = [&] {
    return ::syscall(SYS_write, pipe_.get(), line.data(), line.size()) > 0;
  };
  // With the disk full, a line out of order is better than a lost one.
  return spill_ ? spill(line) || to_pipe() : to_pipe() || spill(line);
}

bool Outbox::spill(std::string_view line) {
  if (!spill_) {
    const std::string name =
        std::to_string(::getpid()) + "-" + std::to_string(sys::wall_now().count());
    spill_ = sys::try_open_fd(scratch_.spills() / name, O_WRONLY | O_CREAT | O_APPEND, 0600);
    // A write beyond this limit would kill the job with SIGXFSZ.
    rlimit limit{};
    spill_room_ = ::getrlimit(RLIMIT_FSIZE, &limit) == 0 ? limit.rlim_cur : SIZE_MAX;
  }
  if (!spill_ || line.size() > spill_room_) return false;
  spill_room_ -= line.size();
  return sys::write_all(spill_.get(), line);
}

}  // namespace profrun::agent
