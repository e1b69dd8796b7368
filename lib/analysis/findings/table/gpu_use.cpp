#include "analysis/findings/table/gpu_use.hpp"

#include "analysis/findings/table/sources.hpp"

namespace profrun::analysis::rules {
namespace {

using enum IdleCause;

constexpr std::array idle_parts = {Part::data, Part::host_code, Part::gpu_idle};

void add_idle(GpuUse& use, const IdleTime& idle) {
  for (const IdleCause cause : idle_causes)
    use.idle[cause] += Seconds(idle.by_cause[cause]).count();
  for (const IdleSource& source : idle.sources) {
    const auto same = std::ranges::find_if(use.idle_sources, [&](const IdleSource& each) {
      return std::tie(each.reason, each.activity, each.place) ==
             std::tie(source.reason, source.activity, source.place);
    });
    if (same == use.idle_sources.end()) {
      use.idle_sources.push_back(source);
    } else {
      same->time += source.time;
    }
  }
  std::ranges::stable_sort(use.idle_sources, std::greater(), &IdleSource::time);
}

void add(GpuUse& use, const GpuCapture& capture, const CaptureWaits& waits) {
  const LaterSteps& later = capture.gpu->later;
  const GpuTotals& totals = later.steps > 0 ? later.totals : capture.gpu->totals;
  use.lacks_first_step |= later.steps > 0;
  use.span += Seconds(totals.span - waits.skew).count();
  use.busy += Seconds(totals.busy - waits.skew).count();
  use.compute += Seconds(totals.compute).count();
  use.communication += Seconds(totals.communication - waits.skew).count();
  use.exposed += Seconds(totals.exposed_communication - waits.skew).count();
  use.undisturbed +=
      std::min<Seconds>(capture.undisturbed.value_or(totals.span), totals.span - waits.skew)
          .count();
  add_idle(use, later.steps > 0 ? later.idle : capture.gpu->idle);
  use.launches = capture.gpu->launches;
  use.matched += waits.matched;
  use.lateness += Seconds(waits.exposed_lateness - waits.skew).count();
  use.may_be_overhead |= capture.is_ours && !capture.undisturbed;
  for (const Gap& gap : later.steps > 0 ? later.gaps : capture.gpu->gaps) {
    if (use.longest_gap == nullptr || gap.duration > use.longest_gap->duration)
      use.longest_gap = &gap;
  }
}

/// Takes `cost` from the first of the causes, and what that lacks from the next.
void subtract_idle(GpuUse& use, double cost, std::initializer_list<IdleCause> order) {
  for (const IdleCause cause : order) {
    const double taken = std::clamp(cost, 0.0, use.idle_costs[cause]);
    use.idle_costs[cause] -= taken;
    cost -= taken;
  }
}

/// The shares of a step that a rank's captures add to what its steps and samples have shown.
Cell captured_shares(GpuUse& use, const Cell& known, double step_time) {
  for (const IdleCause cause : idle_causes) use.idle_costs[cause] = use.idle[cause] / use.whole();
  // A capture slows the launches down, and the idle time that this adds is our own doing.
  subtract_idle(use, use.span / use.whole() - 1, {data, launch, other, host, sync, transfer});
  // The steady steps judge loading better than a window does.
  const double loading = known[Part::data] / step_time;
  if (loading > 0)
    subtract_idle(use, std::max(loading, use.idle_costs[data]),
                  {data, host, sync, transfer, launch, other});
  subtract_idle(use, known.total(Part::host_code) / step_time - loading,
                {host, sync, transfer, launch, data, other});
  Cell shares;
  // The samples have named the host's work, and the capture has measured more of it.
  if (known[Part::host_code] >= min_cost * step_time)
    shares[Part::host_code] = static_cast<float>(std::exchange(use.idle_costs[host], 0));
  for (const IdleCause cause : idle_causes) {
    const bool is_cause_of_its_own = cause == data && use.idle_costs[cause] >= min_cost;
    shares[is_cause_of_its_own ? Part::data : Part::gpu_idle] +=
        static_cast<float>(use.idle_costs[cause]);
  }
  shares[Part::transfer] = static_cast<float>(use.lateness / use.whole());
  return shares;
}

/// The share of a step that every GPU which communicates waits, beyond its matched lateness. More
/// waiting means something only in collectives that were found on other ranks too.
double common_waiting(const std::vector<GpuUse>& uses) {
  std::optional<double> least_exposed;
  double least_lateness = 1;
  for (const GpuUse& use : uses) {
    if (use.communication <= 0) continue;
    least_exposed = std::min(least_exposed.value_or(1), use.exposed / use.whole());
    least_lateness = std::min(least_lateness, use.lateness / use.whole());
  }
  return least_exposed ? *least_exposed - least_lateness : 0;
}

/// Without steps, the captures are one row, in which each GPU has the same time.
void begin_with(TimeTable& table, const std::vector<GpuUse>& uses) {
  table.step_time = std::ranges::max_element(uses, {}, &GpuUse::whole)->whole();
  Row& row = table.rows.emplace_back(Row{.weight = 1});
  for (const GpuUse& use : uses) {
    row.cells.emplace_back(Cell{{static_cast<uint32_t>(table.ranks.size())}})[Part::model] =
        static_cast<float>(table.step_time);
    table.ranks.push_back({use.rank});
  }
}

}  // namespace

std::vector<GpuUse> gpu_uses(const std::vector<GpuCapture>& captures,
                             const MatchedCollectives& collectives) {
  std::vector<GpuUse> uses;
  for (size_t index = 0; index < captures.size(); ++index) {
    const GpuCapture& capture = captures[index];
    if (capture.has_peers && capture.gpu->later.steps == 0) continue;
    const auto same = std::ranges::find(uses, capture.rank, &GpuUse::rank);
    add(capture.rank && same != uses.end()
            ? *same
            : uses.emplace_back(GpuUse{capture.rank, capture.name()}),
        capture, collectives.waits[index]);
  }
  std::erase_if(uses, [](const GpuUse& use) { return use.whole() <= 0; });
  return uses;
}

void add_captured_parts(TimeTable& table, std::vector<GpuUse> uses) {
  if (uses.empty()) return;
  const bool has_steps = !table.rows.empty();
  if (!has_steps) begin_with(table, uses);
  const bool are_matched = std::ranges::count(uses, 0, &GpuUse::matched) + 1 < std::ssize(uses);
  table.is_coupled |= are_matched;
  table.compares_ranks |= are_matched;

  const double transfer = common_waiting(uses);
  std::map<size_t, Cell> shares;
  // A rank that was not captured is taken to be as little idle as any, and to wait as long as any.
  Cell others;
  for (const Part part : idle_parts) others[part] = 1;
  for (size_t index = 0; index < uses.size(); ++index) {
    const auto rank = has_steps
                          ? std::ranges::find(table.ranks, uses[index].rank, &TableRank::number)
                          : table.ranks.begin() + static_cast<ptrdiff_t>(index);
    if (rank == table.ranks.end()) continue;
    Cell& own = shares[static_cast<size_t>(rank - table.ranks.begin())] =
        captured_shares(uses[index], rank->mean, table.step_time);
    own[Part::transfer] += static_cast<float>(transfer);
    for (const Part part : idle_parts) others[part] = std::min(others[part], own[part]);
    others[Part::transfer] = std::max(others[Part::transfer], own[Part::transfer]);
    rank->gpu = std::move(uses[index]);
  }
  if (shares.empty()) return;
  table.apply([&](Row& row) {
    const double time = row.time();
    for (Cell& cell : row.cells) {
      const Cell& own = shares.contains(cell.rank) ? shares.at(cell.rank) : others;
      const double timed = table.ranks[cell.rank].mean[Part::transfer] / table.step_time;
      cell.carve(Part::transfer, (own[Part::transfer] - timed) * time);
      for (const Part part : idle_parts) cell.carve(part, own[part] * time);
    }
  });
}

}  // namespace profrun::analysis::rules
