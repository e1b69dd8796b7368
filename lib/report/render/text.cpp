
#include "sys/text.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "report/render/render.hpp"

namespace profrun::report {
namespace {

constexpr size_t page_width = 100;
constexpr size_t column_gap = 2;
constexpr size_t min_name_width = 12;
constexpr size_t hanging_indent = 2;

std::string padding(const std::string& cell, size_t width) {
  std::string spaces(width - std::min(width, sys::width(cell)), ' ');
  return spaces;
}

std::string paragraphs(const std::vector<std::string>& lines) {
  std::string text;
  for (const std::string& line : lines) text += paragraph(line, hanging_indent);
  return text;
}

std::string text_of(const Paragraph& text) { return paragraph(text); }
std::string text_of(const List& list) { return paragraphs(list.items); }
std::string text_of(const Alert& alert) { return paragraphs(alert.lines); }

std::string text_of(const FindingList& list) {
  std::string text;
  int number = 0;
  for (const analysis::Finding& finding : list.findings) {
    text +=
        paragraph(fmt::format("{}. {}: {}.", ++number, name_of(finding.cause), finding.message), 3);
    text += paragraph("   " + finding.advice, 3);
  }
  if (!list.all_clear.empty()) text += paragraph(list.all_clear);
  return text.empty() ? text : "\n" + text;
}

std::string text_of(const Table& table) {
  std::vector<Cells> rows = table.rows;
  rows.insert(rows.begin(), table.headings);
  std::vector<size_t> widths(table.headings.size());
  for (Cells& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) {
      row[i] = sys::printable(row[i]);
      widths[i] = std::max(widths[i], sys::width(row[i]));
    }
  }
  size_t numbers_width = 0;
  for (size_t i = 1; i < widths.size(); ++i) numbers_width += column_gap + widths[i];
  widths[0] =
      std::min(widths[0], page_width - std::min(numbers_width, page_width - min_name_width));
  size_t longest_name = SIZE_MAX;
  if (table.long_names == Table::LongNames::shortened) longest_name = widths[0];
  if (table.long_names == Table::LongNames::own_line_shortened) longest_name = page_width;

  std::string text;
  for (const Cells& row : rows) {
    std::string line = sys::shortened(row[0], longest_name);
    if (sys::width(line) > widths[0]) text += std::exchange(line, "") + "\n";
    line += padding(line, widths[0]);
    for (size_t i = 1; i < row.size(); ++i)
      line += padding(row[i], column_gap + widths[i]) + row[i];
    text += line.substr(0, line.find_last_not_of(' ') + 1) + "\n";
    if (&row == rows.data()) text += std::string(widths[0] + numbers_width, '-') + "\n";
  }
  return table.note.empty() ? text : text + paragraph(table.note);
}

std::string text_of(const Chart& /*chart*/) { return ""; }

std::string text_of(const Blocks& blocks) {
  std::string text;
  for (const Block& block : blocks)
    text += std::visit([](const auto& each) { return text_of(each); }, block);
  return text;
}

}  // namespace

std::string paragraph(const std::string& text, size_t indent) {
  // The lines of a traceback keep their indentation.
  size_t column = std::min(text.find_first_not_of(' '), text.size());
  const std::string words = sys::printable(std::string_view(text).substr(column));
  std::string result(column, ' ');
  const size_t margin = column;
  for (size_t at = 0; at < words.size();) {
    const auto word = std::string_view(words).substr(at, words.find(' ', at) - at);
    at += word.size() + 1;
    if (column > indent && column + 1 + sys::width(word) > page_width) {
      result += "\n" + std::string(indent, ' ');
      column = indent;
    } else if (result.size() > margin) {
      result += ' ';
      ++column;
    }
    result += word;
    column += sys::width(word);
  }
  return result + "\n";
}

std::string to_text(const Document& document) {
  const bool has_banner = !document.banner.empty();
  std::string text = (has_banner ? paragraph(document.banner) : "") + paragraphs(document.origin);
  if (!document.headline.empty())
    text += (text.empty() ? "" : "\n") + paragraph(document.headline, hanging_indent);
  text += text_of(document.lead);
  for (const Section& section : document.sections) {
    const std::string body = text_of(section.blocks);
    if (body.empty()) continue;
    text += "\n";
    if (has_banner)
      text += paragraph(fmt::format("Profile stats for: {} rank: {}", section.title, section.rank));
    text += body;
  }
  return text;
}

}  // namespace profrun::report
