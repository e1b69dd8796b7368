#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace profrun::sys {

/// `text` on one line and safe for a terminal: control characters and bytes that are not UTF-8
/// become escapes such as \n and \x1b.
std::string printable(std::string_view text);

/// The number of characters in valid UTF-8.
size_t width(std::string_view text);
/// Valid UTF-8 cut to `limit` characters, ending in "..." if anything was cut.
std::string shortened(std::string_view text, size_t limit);

/// "1 step", "2 steps".
std::string counted(int64_t count, std::string_view noun);
std::string joined(const std::vector<std::string>& parts, std::string_view separator);
/// The words as one would type them in a shell.
std::string shell_words(const std::vector<std::string>& words);

}  // namespace profrun::sys
