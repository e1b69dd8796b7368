#include "launch/output/spare_relay.hpp"

#include <poll.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <exception>

#include "sys/process.hpp"

namespace profrun::launch {
namespace {

using Channel = SpareRelay::Channel;

/// Gives whether the channel is still of use.
bool pass_on(const Channel& channel) {
  std::array<char, 65536> block;
  const ssize_t got = ::read(channel.from, block.data(), block.size());
  if (got < 0 && errno == EAGAIN) return true;
  if (got <= 0) {
    channel.log("");
    return false;
  }
  const std::string text(block.data(), static_cast<size_t>(got));
  channel.log(text);
  return sys::write_all(channel.to, text) || errno != EPIPE;
}

void close_channels(std::vector<Channel>& channels,
                    const std::function<bool(const Channel&)>& is_done) {
  std::erase_if(channels,
                [&](const Channel& each) { return is_done(each) && ::close(each.from) == 0; });
}

int run_spare(int commands, std::vector<Channel>& channels) {
  // Under another name, so that it outlives a `pkill -9 profrun`.
  sys::rename_self("output-relay");
  std::vector<int> kept = {commands, STDOUT_FILENO, STDERR_FILENO};
  for (const Channel& channel : channels) kept.push_back(channel.from);
  sys::close_all_but(kept);
  // Each byte names a stream that has closed. The end of the pipe is the supervisor's death.
  for (char closed = 0; ::read(commands, &closed, 1) > 0;)
    close_channels(channels, [&](const Channel& each) { return each.to == closed; });
  while (!channels.empty()) {
    std::vector<pollfd> waits;
    waits.reserve(channels.size());
    for (const Channel& channel : channels) waits.push_back({channel.from, POLLIN, 0});
    ::poll(waits.data(), waits.size(), -1);
    close_channels(channels, [](const Channel& each) { return !pass_on(each); });
  }
  return 0;
}

}  // namespace

SpareRelay::SpareRelay(std::vector<Channel> channels) {
  sys::Pipe pipe = sys::make_pipe();
  process_ = sys::fork_with([&] { return run_spare(pipe.read.get(), channels); });
  commands_ = std::move(pipe.write);
}

SpareRelay::~SpareRelay() {
  if (std::uncaught_exceptions() == 0) sys::kill_helper(process_);
}

void SpareRelay::close(int to) {
  const auto byte = static_cast<char>(to);
  [[maybe_unused]] const bool told = sys::write_all(commands_.get(), {&byte, 1});
}

}  // namespace profrun::launch
