#include "protocol/line_splitter.hpp"

#include "protocol/event.hpp"

namespace profrun::protocol {

void LineSplitter::feed(std::string_view bytes, const Handler& handle) {
  while (!bytes.empty()) {
    const size_t end = bytes.find('\n');
    const bool whole = end != std::string_view::npos;
    const std::string_view piece = bytes.substr(0, end);
    bytes.remove_prefix(whole ? end + 1 : bytes.size());

    if (skipping_) {
      skipping_ = !whole;
    } else if (partial_.size() + piece.size() > max_line_bytes) {
      handle(partial_.empty() ? piece : partial_, true);
      partial_ = std::string();
      skipping_ = !whole;
    } else if (whole && partial_.empty()) {
      if (!piece.empty()) handle(piece, false);
    } else {
      partial_ += piece;
      if (whole) finish(handle);
    }
  }
}

void LineSplitter::finish(const Handler& handle) {
  if (!partial_.empty()) handle(partial_, false);
  partial_.clear();
}

}  // namespace profrun::protocol
