#include "sys/text.hpp"

#include <algorithm>
#include <array>

namespace profrun::sys {
namespace {

bool is_continuation(char byte) { return (static_cast<unsigned char>(byte) & 0xC0U) == 0x80U; }

/// The length of the first character, or 0 if it is malformed or a control character.
size_t printable_length(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text.front());
  if (lead < 0x80) return lead >= 0x20 && lead != 0x7F ? 1 : 0;
  if (lead < 0xC2 || lead > 0xF4) return 0;
  const size_t length = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  if (text.size() < length) return 0;
  char32_t code = lead & (0x7FU >> length);
  for (const char byte : text.substr(1, length - 1)) {
    if (!is_continuation(byte)) return 0;
    code = code << 6U | (static_cast<unsigned char>(byte) & 0x3FU);
  }
  // Two-byte characters below U+00A0 are the C1 controls.
  constexpr std::array<char32_t, 5> smallest = {0, 0, 0xA0, 0x800, 0x10000};
  const bool surrogate = code >= 0xD800 && code <= 0xDFFF;
  return code >= smallest[length] && code <= 0x10FFFF && !surrogate ? length : 0;
}

std::string escape(unsigned char byte) {
  constexpr std::string_view digits = "0123456789abcdef";
  switch (byte) {
    case '\n': return "\\n";
    case '\r': return "\\r";
    case '\t': return "\\t";
    default: return {'\\', 'x', digits[byte >> 4U], digits[byte & 15U]};
  }
}

}  // namespace

std::string printable(std::string_view text) {
  std::string result;
  size_t copied = 0;
  for (size_t at = 0; at < text.size();) {
    const size_t length = printable_length(text.substr(at));
    if (length == 0) {
      result.append(text, copied, at - copied) += escape(static_cast<unsigned char>(text[at]));
      copied = at + 1;
    }
    at += std::max<size_t>(length, 1);
  }
  result.append(text, copied);
  return result;
}

size_t width(std::string_view text) {
  return text.size() - static_cast<size_t>(std::ranges::count_if(text, is_continuation));
}

std::string shortened(std::string_view text, size_t limit) {
  if (width(text) <= limit) return std::string(text);
  size_t end = 0;
  for (size_t kept = 0; kept + 3 < limit; ++kept) {
    ++end;
    while (is_continuation(text[end])) ++end;
  }
  return std::string(text.substr(0, end)) + "...";
}

std::string counted(int64_t count, std::string_view noun) {
  const char* plural = noun.ends_with("s") ? "es" : "s";
  return std::to_string(count) + " " + std::string(noun) + (count == 1 ? "" : plural);
}

std::string joined(const std::vector<std::string>& parts, std::string_view separator) {
  std::string result;
  for (const std::string& part : parts) {
    if (&part != parts.data()) result += separator;
    result += part;
  }
  return result;
}

std::string shell_words(const std::vector<std::string>& words) {
  std::vector<std::string> typed;
  for (const std::string& word : words) {
    if (!word.empty() && word.find_first_of(" \t\n'\"\\$`*?[]{}()<>|&;#~!") == std::string::npos) {
      typed.push_back(word);
      continue;
    }
    std::string quoted = "'";
    for (const char c : word) quoted += c == '\'' ? "'\\''" : std::string(1, c);
    typed.push_back(quoted + "'");
  }
  return joined(typed, " ");
}

}  // namespace profrun::sys
