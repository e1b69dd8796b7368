#pragma once

#include "analysis/findings/finding.hpp"
#include "report/assessment.hpp"
#include "report/table.hpp"

/// GitHub's Markdown, for a job summary or a comment.
namespace profrun::report {

/// Any text, so that it shows as it is, on one line and also in a table.
std::string markdown_text(std::string_view text);
/// Each of these ends with a blank line, unless it is empty.
std::string markdown_list(const std::vector<std::string>& items);
std::string markdown_findings(const analysis::Findings& findings);
std::string markdown_exhibit(const TitledTable& exhibit);

std::string summary_markdown(const Assessment& assessment);

}  // namespace profrun::report
