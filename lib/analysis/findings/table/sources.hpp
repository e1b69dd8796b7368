#pragma once

#include "analysis/findings/input.hpp"
#include "analysis/findings/table/time_table.hpp"

/// What fills the table. Hooks and stamps time the steps; samples and traces divide what those
/// leave to the model.
namespace profrun::analysis::rules {

TimeTable table_of(const Input& input);

/// The parts of table_of(). Until its end, Part::transfer has all of a rank's waiting.
void add_sampled_parts(TimeTable& table, const Input& input);
void add_captured_parts(TimeTable& table, std::vector<GpuUse> uses);

}  // namespace profrun::analysis::rules
