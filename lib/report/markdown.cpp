#include "report/markdown.hpp"

#include <fmt/format.h>

#include <cctype>

#include "report/summary_tables.hpp"
#include "report/trace_sections.hpp"
#include "report/verdict.hpp"
#include "report/warnings.hpp"
#include "sys/text.hpp"

namespace profrun::report {
namespace {

/// A job summary holds 1 MiB, and a comment 64 KiB.
constexpr size_t max_rows = 64;
constexpr size_t max_cell = 160;

bool needs_backslash(std::string_view text, size_t at) {
  const auto is_letter = [&](size_t index) {
    return index < text.size() && std::isalnum(static_cast<unsigned char>(text[index])) != 0;
  };
  const std::string_view before = text.substr(0, at);
  const bool would_be_a_list = at + 1 == text.size() || text[at + 1] == ' ';
  switch (text[at]) {
    case '_': return !is_letter(at - 1) || !is_letter(at + 1);
    case ':': return is_letter(at + 1) || text.substr(at).starts_with("://");
    case '-':
    case '+':
    case '=': return at == 0 && text.size() > 1 && !is_letter(1);
    case '.':
    case ')':
      return before.ends_with("www") ||
             (would_be_a_list && before.find_first_not_of("0123456789") == std::string_view::npos);
    default: return std::string_view("\\`*[]#|~$@").find(text[at]) != std::string_view::npos;
  }
}

std::string row_of(const std::vector<std::string>& cells, size_t columns) {
  std::string row = "|";
  for (size_t i = 0; i < columns; ++i) {
    row += " " + (i < cells.size() ? markdown_text(sys::shortened(cells[i], max_cell)) : "") + " |";
  }
  return row + "\n";
}

}  // namespace

std::string markdown_text(std::string_view text) {
  const std::string plain =
      sys::printable(text.substr(std::min(text.find_first_not_of(' '), text.size())));
  std::string result;
  for (size_t at = 0; at < plain.size(); ++at) {
    switch (plain[at]) {
      case '<': result += "&lt;"; break;
      case '>': result += "&gt;"; break;
      case '&': result += "&amp;"; break;
      default: result.append(needs_backslash(plain, at) ? 1 : 0, '\\') += plain[at];
    }
  }
  return result;
}

std::string markdown_list(const std::vector<std::string>& items) {
  std::string text;
  for (const std::string& item : items) text += "- " + markdown_text(item) + "\n";
  return text.empty() ? text : text + "\n";
}

std::string markdown_findings(const analysis::Findings& findings) {
  std::string text;
  for (const analysis::Finding& finding : findings) {
    text += fmt::format("1. **{}**: {}. {}\n", name_of(finding.cause),
                        markdown_text(finding.message), markdown_text(finding.advice));
  }
  return text.empty() ? text : text + "\n";
}

std::string markdown_exhibit(const TitledTable& exhibit) {
  const auto& rows = exhibit.table.rows();
  const size_t columns = rows.front().size();
  std::string text =
      "### " + markdown_text(exhibit.title) + "\n\n" + row_of(rows.front(), columns) + "|:--|";
  for (size_t i = 1; i < columns; ++i) text += "--:|";
  text += "\n";
  for (size_t i = 1; i < std::min(rows.size(), max_rows + 1); ++i) text += row_of(rows[i], columns);
  if (rows.size() > max_rows + 1)
    text += fmt::format("\nAnd {} more.\n", rows.size() - max_rows - 1);
  return text + (exhibit.note.empty() ? "\n" : "\n" + markdown_text(exhibit.note) + "\n\n");
}

std::string summary_markdown(const Assessment& assessment) {
  const stats::Run& run = assessment.run;
  const auto status = assessment.exit_code();
  std::string text = fmt::format(
      "## profrun: {}\n\nRun {}{}: {}\n\n", markdown_text(headline(run)),
      markdown_text(run.header.run_id), status ? fmt::format(", exit status {}", *status) : "",
      markdown_text(sys::shortened(sys::printable(sys::shell_words(run.header.command)), 1000)));
  text +=
      markdown_list(closing_lines(assessment)) + markdown_findings(assessment.diagnosis.findings);
  if (const std::string& clear = assessment.diagnosis.all_clear; !clear.empty()) {
    text += markdown_text(sentence(clear)) + "\n\n";
  }
  text += markdown_list(remarks(assessment));
  for (const TitledTable& exhibit : summary_exhibits(assessment)) text += markdown_exhibit(exhibit);
  if (const auto gpus = gpu_windows(assessment); !gpus.empty()) {
    text += markdown_exhibit(kernel_exhibit(*gpus.front().gpu, "kernels of " + gpus.front().name));
  }
  return text;
}

}  // namespace profrun::report
