#pragma once

#include <string>

#include "report/assessment.hpp"

namespace profrun::report {

/// The text of summary.json, as share/profrun/schema/summary.schema.json describes it.
std::string summary_json(const Assessment& assessment);

}  // namespace profrun::report
