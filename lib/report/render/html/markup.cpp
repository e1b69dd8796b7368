#include "report/render/html/markup.hpp"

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

std::string note(std::string_view text) {
  return text.empty() ? "" : R"(<p class="note">)" + escaped(text) + "</p>";
}

std::string legend_entry(std::string_view attribute, std::string_view label) {
  return fmt::format(R"(<span class="key"><i {}></i>{}</span>)", attribute, escaped(label));
}

}  // namespace profrun::report::html
