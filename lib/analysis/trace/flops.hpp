#pragma once

#include <string_view>

namespace profrun::analysis {

/// Estimates an operator's floating-point operations from its inputs, since torch.profiler leaves
/// its own estimates out of the trace. Covers the same operators as torch does: matrix products,
/// 2-D convolutions, add and mul. Gives 0 for any other.
double estimate_flops(std::string_view op, std::string_view shapes, std::string_view scalars);

}  // namespace profrun::analysis
