#pragma once

#include <string>
#include <vector>

/// Plain text for 100 columns. Whatever goes in comes out printable.
namespace profrun::report {

inline constexpr size_t page_width = 100;

/// Breaks at spaces, and indents the later lines. Ends with a newline.
std::string paragraph(const std::string& text, size_t indent = 0);

/// With a capital and a full stop.
std::string sentence(std::string text);

/// Names in the first column, and numbers in the others.
class Table {
 public:
  /// What to do with a name that leaves the numbers no room.
  enum class LongNames { own_line, shorten };

  explicit Table(std::vector<std::string> headings, LongNames long_names = LongNames::own_line);

  void add(std::vector<std::string> cells);
  [[nodiscard]] std::string text() const;
  /// The headings come first.
  [[nodiscard]] const std::vector<std::vector<std::string>>& rows() const { return rows_; }
  [[nodiscard]] bool empty() const { return rows_.size() == 1; }

 private:
  std::vector<std::vector<std::string>> rows_;
  LongNames long_names_;
};

/// A titled part of a report.
struct Section {
  std::string title;
  std::string body;
};

/// A titled table, for any of the formats.
struct TitledTable {
  std::string title;
  Table table;
  std::string note;

  [[nodiscard]] Section section() const {
    return {title, table.text() + (note.empty() ? "" : paragraph(note))};
  }
};

/// In the frame of Lightning's profiler reports.
std::string section_text(const Section& section, const std::string& rank);

}  // namespace profrun::report
