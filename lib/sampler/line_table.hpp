#pragma once

#include <cstdint>
#include <string_view>

namespace profrun::sampler {

/// The line of an instruction, counted in units of two bytes, from the `co_linetable` of Python
/// 3.`minor`. Zero if the instruction has no line, or the table makes no sense.
int line_of(int minor, std::string_view table, int first_line, int64_t instruction);

}  // namespace profrun::sampler
