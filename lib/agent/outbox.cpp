#include "agent/outbox.hpp"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <stdexcept>
#include <thread>

#include "protocol/encoder.hpp"
#include "sys/clock.hpp"

namespace profrun::agent {
namespace {

/// A large model can have hundreds of compilations before its first step.
constexpr size_t max_held = 4096;

}  // namespace

Outbox::Outbox(const std::filesystem::path& pipe) : scratch_{pipe.parent_path()} {
  // If $TMPDIR has just been cleaned, the launcher is about to put the pipe back.
  for (int tries = 0; tries < 20 && !std::filesystem::exists(pipe); ++tries)
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  if (!std::filesystem::is_fifo(pipe)) throw std::runtime_error(pipe.string() + " is not a FIFO");
  // Read-write, so that a dead launcher cannot raise SIGPIPE in the job.
  pipe_ = sys::GuestFd(pipe, O_RDWR | O_NONBLOCK);
  if (!pipe_) sys::throw_errno(pipe.string());
}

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
  // With the disk full, a line out of order is better than a lost one.
  if (!spill_) return send_down_pipe(line) || spill(line);
  return spill(line) || send_down_pipe(line);
}

bool Outbox::send_down_pipe(std::string_view line) {
  // A pipe takes a line of this size whole or not at all.
  // Not write(), at which a thread can be cancelled with our locks held.
  return ::syscall(SYS_write, pipe_.get(), line.data(), line.size()) > 0;
}

bool Outbox::spill(std::string_view line) {
  if (!spill_) {
    const std::filesystem::path path =
        scratch_.spills() /
        (std::to_string(::getpid()) + "-" + std::to_string(sys::wall_now().count()));
    spill_ = sys::GuestFd(path, O_WRONLY | O_CREAT | O_APPEND);
    if (!spill_) return false;
    // A write beyond this limit would kill the job with SIGXFSZ.
    rlimit limit{};
    spill_room_ = ::getrlimit(RLIMIT_FSIZE, &limit) == 0 ? limit.rlim_cur : SIZE_MAX;
  }
  if (line.size() > spill_room_) return false;
  spill_room_ -= line.size();
  return sys::write_all(spill_.get(), line);
}

}  // namespace profrun::agent
