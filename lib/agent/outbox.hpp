#pragma once

#include <filesystem>
#include <mutex>
#include <optional>
#include <vector>

#include "protocol/event.hpp"
#include "protocol/scratch.hpp"
#include "sys/guest_fd.hpp"

namespace profrun::agent {

/// Sends events to the launcher, from any thread, without ever waiting for it.
///
/// Once the pipe is full, this and all later events go to a spill file that the launcher follows.
/// They stay in order because the launcher empties the pipes before it reads a spill file.
class Outbox {
 public:
  /// Throws unless `pipe` is a FIFO that can be opened.
  explicit Outbox(const std::filesystem::path& pipe);

  /// Makes this process a rank, and sends what was held back.
  void announce(int rank, const protocol::Hello& hello);
  /// Held back until announce(): launchers and loader workers inherit a rank's environment too.
  void send(protocol::Payload payload);
  /// Sent at once, whether or not this process ever becomes a rank.
  void send_anyway(int rank, const protocol::Payload& payload);

  [[nodiscard]] const protocol::Scratch& scratch() const { return scratch_; }

 private:
  void deliver(int rank, const protocol::Payload& payload);
  bool write(std::string_view line);
  bool send_down_pipe(std::string_view line);
  bool spill(std::string_view line);

  protocol::Scratch scratch_;
  std::mutex mutex_;
  sys::GuestFd pipe_;
  sys::GuestFd spill_;
  size_t spill_room_ = 0;
  std::optional<int> rank_;
  std::vector<protocol::Payload> held_;
  int64_t dropped_ = 0;
};

}  // namespace profrun::agent
