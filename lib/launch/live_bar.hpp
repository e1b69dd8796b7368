#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace profrun::launch {

/// A progress bar redraws itself from where it left the cursor, so lines that are printed there
/// would be erased, or leave a stale bar behind. This gives `lines` with the escapes that insert
/// them above the bar, and put the cursor back.
///
/// None if `stream` is no terminal that can do so, or if `bar`, which is Scratch::live_bar(), shows
/// no bar.
std::optional<std::string> above_live_bar(std::string_view lines, int stream,
                                          const std::filesystem::path& bar);

}  // namespace profrun::launch
