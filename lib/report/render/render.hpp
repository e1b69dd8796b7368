#pragma once

#include <string>

#include "report/document.hpp"

namespace profrun::report {

enum class Format { text, markdown, html };

/// For 100 columns, and safe for a terminal.
std::string to_text(const Document& document);
/// GitHub's dialect, for a job summary or a comment. Long tables are cut short.
std::string to_markdown(const Document& document);
/// One page that has no script and loads nothing. Long tables and lists are cut short.
std::string to_html(const Document& document);

inline std::string render(const Document& document, Format format) {
  if (format == Format::html) return to_html(document);
  return format == Format::markdown ? to_markdown(document) : to_text(document);
}

/// `text` made printable and broken at spaces for 100 columns, with the later lines indented. Ends
/// with a newline.
std::string paragraph(const std::string& text, size_t indent = 0);

}  // namespace profrun::report
