#include "trace/bare_words.hpp"

#include <algorithm>
#include <string_view>

namespace profrun::trace {

bool BareWords::may_continue_after(char last) {
  return std::string_view("-InfinityNa").find(last) != std::string_view::npos;
}

void BareWords::blank_out(std::span<char> block) {
  for (size_t at = 0; at < block.size(); ++at) {
    const char next = block[at];
    if (next == '"' && !escaped_) in_string_ = !in_string_;
    escaped_ = in_string_ && next == '\\' && !escaped_;
    if (in_string_ || !may_continue_after(next)) continue;
    const size_t sign = next == '-' ? 1 : 0;
    const std::string_view rest(block.data() + at + sign, block.size() - at - sign);
    for (const std::string_view word : {"Infinity", "NaN", "inf", "nan"}) {
      if (!rest.starts_with(word)) continue;
      std::ranges::fill(block.subspan(at, sign + word.size()), ' ');
      block[at] = block[at + 1] = '"';
      ++at;
      break;
    }
  }
}

}  // namespace profrun::trace
