#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace profrun::protocol {

/// Cuts a stream that arrives in arbitrary pieces into lines, in bounded memory.
class LineSplitter {
 public:
  /// For a line over the protocol's limit, the handler gets only the beginning, with `too_long`.
  using Handler = std::function<void(std::string_view line, bool too_long)>;

  void feed(std::string_view bytes, const Handler& handle);
  /// Hands over a last line that has no newline.
  void finish(const Handler& handle);

 private:
  std::string partial_;
  bool skipping_ = false;
};

}  // namespace profrun::protocol
