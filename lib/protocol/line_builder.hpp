#pragma once

#include <array>
#include <charconv>
#include <cstring>
#include <span>
#include <string>
#include <string_view>

#include "protocol/event.hpp"

namespace profrun::protocol {

/// Builds a JSON object on a line of its own. The line also begins with a newline, so that another
/// writer's unfinished line cannot spoil it. A step is written on the training thread, so a line
/// that fits a pipe takes no allocation.
class LineBuilder {
 public:
  LineBuilder() { put("\n{"); }
  LineBuilder(const LineBuilder&) = delete;
  LineBuilder& operator=(const LineBuilder&) = delete;

  /// A key of ours, which needs no escapes.
  LineBuilder& key(std::string_view name) {
    separate();
    put("\"");
    put(name);
    put("\":");
    return *this;
  }
  /// A key that the program chose.
  LineBuilder& name(std::string_view name) {
    string(name, max_name_bytes);
    put(":");
    return *this;
  }

  /// The string is cut short if it would take over `limit` bytes.
  void string(std::string_view value, size_t limit);
  void string(std::string_view value) { string(value, longest_string); }
  void number(double value);
  void seconds(Seconds time);
  void whole(int64_t value) { digits(value); }
  /// A word such as `true`, or an opening bracket.
  void begin(std::string_view token) {
    separate();
    put(token);
  }
  void put(std::string_view bytes) {
    std::memcpy(room_for(bytes.size()), bytes.data(), bytes.size());
    size_ += bytes.size();
  }

  std::string_view finish() {
    put("}\n");
    return {text_.data(), size_};
  }

  size_t longest_string = SIZE_MAX / 2;
  /// Whether to leave out the members that are false, zero or empty.
  bool omits_zeros = false;

 private:
  char* room_for(size_t bytes) {
    if (bytes > text_.size() - size_) grow(bytes);
    return text_.data() + size_;
  }
  void grow(size_t bytes);

  void separate() {
    const char last = text_[size_ - 1];
    if (last != '{' && last != '[' && last != ':') put(",");
  }

  template <typename Number>
  void digits(Number value) {
    constexpr size_t most = 32;
    separate();
    char* const first = room_for(most);
    size_ += static_cast<size_t>(std::to_chars(first, first + most, value).ptr - first);
  }

  std::array<char, atomic_line_bytes> short_text_;
  std::string long_text_;
  std::span<char> text_ = short_text_;
  size_t size_ = 0;
};

}  // namespace profrun::protocol
