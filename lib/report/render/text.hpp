#pragma once

#include <string>

namespace profrun::report {

/// `text` made printable and broken at spaces for 100 columns, with the later lines indented. Ends
/// with a newline.
std::string paragraph(const std::string& text, size_t indent = 0);

}  // namespace profrun::report
