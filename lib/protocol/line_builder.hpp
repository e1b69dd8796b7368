#pragma once

#include <array>
#include <charconv>
#include <cstring>
#include <optional>
#include <string_view>

#include "protocol/encoder.hpp"

namespace profrun::protocol {

/// Builds one line of JSON. A step is written on the training thread, so this allocates nothing.
class LineBuilder {
 public:
  LineBuilder(std::string_view event, int rank) {
    put("\n{\"event\":\"");
    put(event);
    put("\",\"rank\":");
    whole(rank);
  }

  /// A key of the protocol, which needs no escapes.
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
  void string(std::string_view value, size_t limit = max_string_bytes);
  void number(double value);
  void seconds(Seconds time);
  void whole(int64_t value) { digits(value); }
  void punctuation(char mark) { put({&mark, 1}); }

  void whole_if(std::string_view name, std::optional<int64_t> value) {
    if (value) key(name).whole(*value);
  }
  void count_if(std::string_view name, int64_t value) {
    if (value > 0) key(name).whole(value);
  }
  void flag_if(std::string_view name, bool value) {
    if (value) key(name).put("true");
  }

  /// Ends the line. None if it is too long for one atomic write to the pipe.
  std::optional<std::string_view> finish() {
    put("}\n");
    return fits_ ? std::optional(std::string_view(text_.data(), size_)) : std::nullopt;
  }

 private:
  void put(std::string_view bytes) {
    fits_ = fits_ && bytes.size() <= text_.size() - size_;
    if (!fits_) return;
    std::memcpy(text_.data() + size_, bytes.data(), bytes.size());
    size_ += bytes.size();
  }

  void separate() {
    const char last = text_[size_ - 1];
    if (last != '{' && last != '[' && last != ':') put(",");
  }

  template <typename Number>
  void digits(Number value) {
    separate();
    const auto [end, error] =
        std::to_chars(text_.data() + size_, text_.data() + text_.size(), value);
    fits_ = fits_ && error == std::errc();
    if (fits_) size_ = static_cast<size_t>(end - text_.data());
  }

  std::array<char, atomic_line_bytes> text_;
  size_t size_ = 0;
  bool fits_ = true;
};

}  // namespace profrun::protocol
