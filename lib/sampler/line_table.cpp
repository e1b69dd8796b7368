#include "sampler/line_table.hpp"

#include <climits>

namespace profrun::sampler {
namespace {

/// Python 3.10 has pairs: a length in bytes, and a signed step in lines.
int64_t line_from_pairs(std::string_view table, int64_t line, int64_t instruction) {
  constexpr int no_line = -128;
  int64_t end = 0;
  for (; table.size() >= 2; table.remove_prefix(2)) {
    const auto step = static_cast<int8_t>(table[1]);
    end += static_cast<uint8_t>(table[0]);
    if (step != no_line) line += step;
    if (2 * instruction < end) return step == no_line ? 0 : line;
  }
  return 0;
}

/// Six bits a byte, low bits first, with bit 6 set if more follow. The lowest bit is the sign.
int64_t signed_varint(std::string_view bytes) {
  int64_t value = 0;
  int shift = 0;
  for (const char byte : bytes.substr(0, 6)) {
    value |= int64_t{byte & 63} << shift;
    shift += 6;
    if ((byte & 64) == 0) break;
  }
  return value % 2 == 0 ? value / 2 : -(value / 2);
}

/// From 3.11 on, an entry begins with the bits 1FFFFLLL: its form, and its length less one. No
/// other byte has the top bit, so the columns can be skipped unread.
int64_t line_from_locations(std::string_view table, int64_t line, int64_t instruction) {
  constexpr int same_line = 10, no_columns = 13, long_form = 14, no_line = 15;
  int64_t end = 0;
  for (size_t at = 0; at < table.size(); ++at) {
    const auto byte = static_cast<uint8_t>(table[at]);
    if (byte < 128) continue;
    const int form = byte >> 3 & 15;
    if (form > same_line && form < no_columns) line += form - same_line;
    if (form == no_columns || form == long_form) line += signed_varint(table.substr(at + 1));
    end += (byte & 7) + 1;
    if (instruction < end) return form == no_line ? 0 : line;
  }
  return 0;
}

}  // namespace

int line_of(int minor, std::string_view table, int first_line, int64_t instruction) {
  const int64_t line = minor == 10 ? line_from_pairs(table, first_line, instruction)
                                   : line_from_locations(table, first_line, instruction);
  return line > 0 && line <= INT_MAX ? static_cast<int>(line) : 0;
}

}  // namespace profrun::sampler
