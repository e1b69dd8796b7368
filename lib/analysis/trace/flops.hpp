#pragma once

#include <string_view>

namespace profrun::analysis {

/// Estimates an operator's floating-point operations from its inputs, for the operators that
/// torch.profiler does: matrix products, 2-D convolutions, add and mul. Otherwise gives 0.
/// torch leaves its own estimates out of the trace.
double estimate_flops(std::string_view op, std::string_view shapes, std::string_view scalars);

}  // namespace profrun::analysis
