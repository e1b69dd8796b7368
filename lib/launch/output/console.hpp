#pragma once

#include <unistd.h>

#include <array>
#include <atomic>
#include <chrono>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "publish/messages.hpp"
#include "stats/observer.hpp"
#include "store/secrets.hpp"
#include "sys/worker.hpp"

namespace profrun::launch {

/// The launcher's stdout and stderr, written on another thread, since their reader may stall.
/// A stream is STDOUT_FILENO or STDERR_FILENO.
class Console : public stats::Observer {
 public:
  /// A rank's index on this node, or `launcher`.
  using Writer = int;
  static constexpr Writer launcher = -1;

  /// `live_bar` is Scratch::live_bar().
  Console(bool job_shares_streams, const store::Secrets& secrets, std::filesystem::path live_bar);

  /// Starts a new line first if another writer has left one unfinished on the stream. The
  /// launcher's own text is masked, and goes above a live progress bar.
  void write(int stream, std::string text, Writer writer = launcher);
  void say(std::string_view text) { write(STDERR_FILENO, publish::message_line(text)); }
  void on_warning(const std::string& text) override { say(text); }
  /// Ends any unfinished line on stderr, for a process that is about to write there.
  void end_line() { write(STDERR_FILENO, ""); }
  /// Writes the launcher's text that has waited for a bar to be at rest. `show_job_output` must
  /// write all that the job has printed so far.
  void tick(const std::function<void()>& show_job_output);
  /// The job has ended, perhaps without taking its bar away.
  void forget_live_bar();

  /// Whether the stream's reader has gone, as `head` does.
  [[nodiscard]] bool is_closed(int stream) const { return shared_->closed.at(stream); }
  /// Whether so much output is queued that no more should be read from the job.
  [[nodiscard]] bool is_congested() const { return shared_->backlog > max_backlog; }
  bool drain(std::chrono::milliseconds timeout) { return worker_.drain(timeout); }

 private:
  static constexpr size_t max_backlog = size_t{16} << 20U;
  struct Shared {
    std::atomic<size_t> backlog = 0;
    std::array<std::atomic<bool>, 3> closed{};  ///< By stream.
  };

  void write_in_turn(int stream, std::string text, Writer writer);
  void post(int stream, std::string text, bool needs_fresh_line);

  const store::Secrets& secrets_;
  std::filesystem::path live_bar_;
  std::vector<std::pair<int, std::string>> waiting_for_bar_;  ///< With their streams.
  std::chrono::nanoseconds waiting_since_{};
  std::shared_ptr<Shared> shared_ = std::make_shared<Shared>();
  bool job_shares_streams_;
  bool same_file_;
  std::array<Writer, 3> mid_line_ = {launcher, launcher, launcher};  ///< By stream.
  sys::Worker worker_;
};

}  // namespace profrun::launch
