#pragma once

#include "report/assessment.hpp"

namespace profrun::report::html {

/// The text of report.html: one file, with no script, that loads nothing. Its size is bounded.
std::string page(const Assessment& assessment);

}  // namespace profrun::report::html
