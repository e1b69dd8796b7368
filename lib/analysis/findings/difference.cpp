#include "analysis/findings/rules.hpp"

namespace profrun::analysis::rules {

Difference largest_difference(const PhaseSums& here, const PhaseSums& elsewhere, Among among) {
  Difference rest{Difference::Unnamed::whole_step, here.rest, elsewhere.rest};
  std::optional<Difference> largest;
  for (const protocol::PhaseTraits& row : protocol::phase_table) {
    if (row.kind == PhaseKind::wait || here.phases[row.phase] <= 0) continue;
    rest.part = Difference::Unnamed::outside_phases;
    if (row.kind == PhaseKind::stall && among == Among::work) continue;
    const Difference phase{row.phase, here.phases[row.phase], elsewhere.phases[row.phase]};
    if (phase.excess() > largest.value_or(rest).excess()) largest = phase;
  }
  return largest.value_or(rest);
}

}  // namespace profrun::analysis::rules
