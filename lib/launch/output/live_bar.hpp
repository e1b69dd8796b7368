#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "sys/fd.hpp"

namespace profrun::launch {

/// A progress bar redraws itself from where it left the cursor, so lines that are printed there
/// would be erased, or leave a stale bar behind. They are inserted above it instead.
///
/// The job holds a shared lock on Scratch::live_bar() while it draws. That file is empty while no
/// bar is shown, and otherwise has the number of the bar's rows above the cursor.
class LiveBar {
 public:
  /// Whether the job has ever shown a bar, and `stream` is a terminal that can insert lines.
  static bool may_be_on(int stream, const std::filesystem::path& file);

  /// Keeps the job from drawing for as long as it exists, unless the job is drawing now.
  explicit LiveBar(const std::filesystem::path& file);
  LiveBar(const LiveBar&) = delete;
  LiveBar& operator=(const LiveBar&) = delete;
  ~LiveBar();

  [[nodiscard]] bool is_at_rest() const { return is_at_rest_; }

  /// `lines`, with the escapes that insert them and put the cursor back. None if no bar is shown,
  /// or the screen is too small.
  [[nodiscard]] std::optional<std::string> insertion_of(std::string_view lines, int stream) const;

 private:
  sys::Fd file_;
  bool is_at_rest_;
};

}  // namespace profrun::launch
