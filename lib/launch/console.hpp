#pragma once

#include <array>
#include <chrono>
#include <memory>
#include <string>
#include <string_view>

#include "sys/worker.hpp"

namespace profrun::launch {

/// "profrun: <text>\n", safe for a terminal.
std::string message_line(std::string_view text);

enum class Tone { plain, finding, failure };
/// Writes such a line to stderr, and waits for it. A terminal gets colour, unless $NO_COLOR is set.
void print_message(std::string_view text, Tone tone = Tone::plain);
/// Whether stderr is a terminal that may be sent escape sequences.
bool takes_escapes();

/// The launcher's stdout and stderr, written on another thread, since their reader may stall.
class Console {
 public:
  enum class Stream { out, err };
  /// Tells apart those who write: a rank's index, or profrun itself.
  using Writer = int;
  static constexpr Writer launcher = -1;

  explicit Console(bool job_shares_streams);

  /// If another writer has left a line unfinished there, this starts a new one.
  void write(Stream stream, std::string text, Writer writer = launcher);
  void say(std::string_view text) { write(Stream::err, message_line(text)); }
  /// Ends any unfinished line on stderr, for a process that is about to write there.
  void end_line() { write(Stream::err, ""); }

  /// Whether the stream's reader has gone, as `head` does.
  [[nodiscard]] bool is_closed(Stream stream) const;
  /// Whether so much waits that the job should wait too.
  [[nodiscard]] bool is_congested() const;
  bool drain(std::chrono::milliseconds patience) { return worker_.drain(patience); }

 private:
  struct Shared;

  std::shared_ptr<Shared> shared_;
  bool job_shares_streams_;
  bool same_file_;
  std::array<Writer, 2> mid_line_ = {launcher, launcher};
  sys::Worker worker_;
};

}  // namespace profrun::launch
