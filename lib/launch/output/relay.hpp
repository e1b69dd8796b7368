#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <optional>

#include "launch/loop.hpp"
#include "launch/output/bounded_log.hpp"
#include "launch/output/console.hpp"
#include "launch/output/spare_relay.hpp"
#include "store/secrets.hpp"
#include "sys/fd.hpp"

namespace profrun::launch {

/// Passes the ranks' output on in whole lines, and keeps a log of it for each rank.
class Relay {
 public:
  /// `before_output` can print the progress of the steps that a rank had ended before it wrote.
  Relay(Loop& loop, Console& console, const store::Secrets& secrets,
        std::function<void()> before_output)
      : loop_(loop),
        console_(console),
        secrets_(secrets),
        before_output_(std::move(before_output)) {}

  /// Gives the stdout and stderr for a new rank: a pseudo-terminal where ours is a terminal, so
  /// that prompts and progress bars behave, and otherwise a pipe.
  std::array<sys::Fd, 2> add_rank(BoundedLog log);

  /// Call once all ranks have been added.
  void start_spare();

  /// Shows prompts that have waited long enough for their newline, and follows the console's state.
  void tick();
  void resize_terminals();
  /// Relays what is waiting. It does not wait for the streams' ends, which a daemon may hold.
  void finish();

 private:
  struct Log;
  struct Channel {
    sys::Fd fd;
    int stream;
    Console::Writer writer;
    bool is_terminal;
    std::shared_ptr<Log> log;
    store::MaskedStream masked;
    Loop::Watch watch{};
    std::string partial{};
    std::chrono::nanoseconds last_read{};
  };

  sys::Fd add_channel(int stream, const std::shared_ptr<Log>& log);
  void show_all();
  bool read(Channel& channel);
  void show(Channel& channel, size_t size);
  void add_to_log(const std::shared_ptr<Log>& log, std::string text);

  Loop& loop_;
  Console& console_;
  const store::Secrets& secrets_;
  std::function<void()> before_output_;
  std::deque<Channel> channels_;
  sys::Worker log_writer_;
  std::optional<SpareRelay> spare_;
};

}  // namespace profrun::launch
