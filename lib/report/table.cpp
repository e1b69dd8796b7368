#include "report/table.hpp"

#include <algorithm>
#include <cctype>
#include <sstream>
#include <utility>

#include "sys/text.hpp"

namespace profrun::report {
namespace {

constexpr size_t gutter = 2;
constexpr size_t narrowest_names = 12;

std::string padding(const std::string& cell, size_t width) {
  std::string spaces(width - std::min(width, sys::width(cell)), ' ');
  return spaces;
}

}  // namespace

std::string paragraph(const std::string& text, size_t indent) {
  // The lines of a traceback keep their indentation.
  size_t column = std::min(text.find_first_not_of(' '), text.size());
  std::istringstream words(sys::printable(text.substr(column)));
  std::string result(column, ' ');
  const size_t margin = column;
  for (std::string word; std::getline(words, word, ' ');) {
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

std::string sentence(std::string text) {
  if (!text.empty())
    text.front() = static_cast<char>(std::toupper(static_cast<unsigned char>(text.front())));
  return text + ".";
}

Table::Table(std::vector<std::string> headings, LongNames long_names) : long_names_(long_names) {
  add(std::move(headings));
}

void Table::add(std::vector<std::string> cells) {
  for (std::string& cell : cells) cell = sys::printable(cell);
  rows_.push_back(std::move(cells));
}

std::string Table::text() const {
  std::vector<size_t> widths(rows_.front().size());
  for (const auto& row : rows_) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], sys::width(row[i]));
  }
  size_t numbers = 0;
  for (size_t i = 1; i < widths.size(); ++i) numbers += gutter + widths[i];
  widths[0] = std::min(widths[0], page_width - std::min(numbers, page_width - narrowest_names));

  std::string result;
  for (const auto& row : rows_) {
    std::string line =
        long_names_ == LongNames::shorten ? sys::shortened(row[0], widths[0]) : row[0];
    if (sys::width(line) > widths[0]) result += std::exchange(line, "") + "\n";
    line += padding(line, widths[0]);
    for (size_t i = 1; i < row.size(); ++i) line += padding(row[i], gutter + widths[i]) + row[i];
    result += line.substr(0, line.find_last_not_of(' ') + 1) + "\n";
    if (&row == rows_.data()) result += std::string(widths[0] + numbers, '-') + "\n";
  }
  return result;
}

std::string section_text(const Section& section, const std::string& rank) {
  return "\nProfile stats for: " + section.title + " rank: " + rank + "\n" + section.body;
}

}  // namespace profrun::report
