#include "report/html/markup.hpp"

#include <fmt/format.h>

#include "sys/text.hpp"

namespace profrun::report::html {

std::string escaped(std::string_view text, size_t limit) {
  std::string result;
  for (const char c : sys::shortened(sys::printable(text), limit)) {
    switch (c) {
      case '<': result += "&lt;"; break;
      case '>': result += "&gt;"; break;
      case '&': result += "&amp;"; break;
      case '"': result += "&quot;"; break;
      case '\'': result += "&#39;"; break;
      default: result += c;
    }
  }
  return result;
}

std::string table_of(const TitledTable& exhibit) {
  constexpr size_t max_rows = 128;
  const auto& rows = exhibit.table.rows();
  std::string text = R"(<div class="scroll"><table>)";
  for (size_t i = 0; i < std::min(rows.size(), max_rows + 1); ++i) {
    text += "<tr>";
    for (const std::string& cell : rows[i]) {
      text += fmt::format("<{0}>{1}</{0}>", i == 0 ? "th" : "td", escaped(cell, 200));
    }
    text += "</tr>\n";
  }
  std::string note = escaped(exhibit.note);
  if (rows.size() > max_rows + 1)
    note += fmt::format(" summary.txt has {} more rows.", rows.size() - max_rows - 1);
  return text + "</table></div>" + (note.empty() ? "" : R"(<p class="note">)" + note + "</p>") +
         "\n";
}

std::string key(std::string_view style, std::string_view label) {
  return fmt::format(R"(<span class="key"><i class="{}"></i>{}</span>)", style, escaped(label));
}

}  // namespace profrun::report::html
