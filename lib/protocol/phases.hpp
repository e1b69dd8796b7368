#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <string_view>

#include "protocol/names.hpp"

namespace profrun::protocol {

/// The parts of a step that are always timed. Reports show them as ranges of the same names.
enum class Phase { data, forward, backward, wait, optimizer, gc, checkpoint };

enum class PhaseKind {
  compute,  ///< The model's own work, whose speed follows that of the processor or the GPU.
  stall,    ///< Host work that holds training up, and is a cause of its own.
  wait,     ///< Time in which the rank waits for other ranks.
};

struct PhaseTraits {
  Phase phase;
  std::string_view name;
  PhaseKind kind;
  std::string_view color;  ///< In charts.
};

inline constexpr std::array phase_table = {
    PhaseTraits{Phase::data, "data", PhaseKind::stall, "#e69f00"},
    PhaseTraits{Phase::forward, "forward", PhaseKind::compute, "#56b4e9"},
    PhaseTraits{Phase::backward, "backward", PhaseKind::compute, "#0072b2"},
    PhaseTraits{Phase::wait, "wait", PhaseKind::wait, "#b9c0c8"},
    PhaseTraits{Phase::optimizer, "optimizer", PhaseKind::compute, "#009e73"},
    PhaseTraits{Phase::gc, "gc", PhaseKind::stall, "#cc79a7"},
    PhaseTraits{Phase::checkpoint, "checkpoint", PhaseKind::stall, "#d55e00"},
};

constexpr const PhaseTraits& traits_of(Phase phase) {
  return phase_table[static_cast<size_t>(phase)];
}

static_assert(std::ranges::all_of(phase_table,
                                  [](const PhaseTraits& row) {
                                    return &traits_of(row.phase) == &row;
                                  }),
              "The table must be in the order of the enum.");

template <>
inline constexpr auto names_of<Phase> = [] {
  std::array<std::string_view, phase_table.size()> names;
  std::ranges::transform(phase_table, names.begin(), &PhaseTraits::name);
  return names;
}();

}  // namespace profrun::protocol
