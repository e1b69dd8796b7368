#include "analysis/trace/matched_collectives.hpp"

#include <cmath>
#include <map>
#include <span>

#include "analysis/statistics.hpp"

namespace profrun::analysis {
namespace {

/// A collective ends on all its ranks at once, so two clocks differ by the same at each. This much
/// scatter, in nanoseconds, still counts as the same.
constexpr double max_scatter = 200e3;
/// How many collectives one rank's trace may begin before another's, beyond their counts'
/// difference.
constexpr ptrdiff_t max_shift = 256;
constexpr ptrdiff_t pairs_tried = 32;

struct Call {
  const CollectiveKernel* kernel;
  size_t capture;
};
using Calls = std::vector<Call>;
/// Each rank's calls of one kind in a group; or, once matched, the ranks' calls of each collective.
using Table = std::vector<Calls>;

/// The collectives of the steps in which all ranks have equally many.
Table match_by_step(const Table& ranks) {
  std::map<std::string, Table> by_step;
  for (size_t rank = 0; rank < ranks.size(); ++rank) {
    for (const Call& call : ranks[rank]) {
      if (!call.kernel->step.empty())
        by_step.try_emplace(call.kernel->step, ranks.size()).first->second[rank].push_back(call);
    }
  }
  Table matched;
  for (const auto& [step, of_ranks] : by_step) {
    const Calls& first = of_ranks.front();
    if (!std::ranges::all_of(of_ranks,
                             [&](const Calls& calls) { return calls.size() == first.size(); }))
      continue;
    for (size_t index = 0; index < first.size(); ++index) {
      Calls& collective = matched.emplace_back();
      for (const Calls& calls : of_ranks) collective.push_back(calls[index]);
    }
  }
  return matched;
}

/// How well `other[i + shift]` fits `first[i]`.
struct Fit {
  ptrdiff_t shift;
  double scatter;
  double clock_offset;
};

std::optional<Fit> fit_of(const Calls& first, const Calls& other, ptrdiff_t shift) {
  const ptrdiff_t begin = std::max<ptrdiff_t>(0, -shift);
  const ptrdiff_t end = std::min(std::ssize(first), std::ssize(other) - shift);
  const ptrdiff_t shorter = std::min(std::ssize(first), std::ssize(other));
  if (end - begin < std::max(std::min<ptrdiff_t>(3, shorter), shorter / 2)) return std::nullopt;
  std::vector<double> offsets;
  for (ptrdiff_t i = begin; i < end; i += (end - begin + pairs_tried - 1) / pairs_tried) {
    offsets.push_back(static_cast<double>(other[i + shift].kernel->end.count()) -
                      static_cast<double>(first[i].kernel->end.count()));
  }
  const double offset = median(offsets);
  for (double& each : offsets) each = std::abs(each - offset);
  const double scatter = quantile(offsets, 0.75);
  return scatter <= max_scatter ? std::optional(Fit{shift, scatter, std::abs(offset)})
                                : std::nullopt;
}

std::optional<ptrdiff_t> shift_between(const Calls& first, const Calls& other) {
  const ptrdiff_t excess = std::ssize(other) - std::ssize(first);
  std::vector<Fit> fits;
  for (ptrdiff_t shift = std::min<ptrdiff_t>(excess, 0) - max_shift;
       shift <= std::max<ptrdiff_t>(excess, 0) + max_shift; ++shift) {
    if (const auto fit = fit_of(first, other, shift)) fits.push_back(*fit);
  }
  if (fits.empty()) return std::nullopt;
  // Steady steps fit several shifts about equally well. Then the clocks are taken to be right.
  const double good = 2 * std::ranges::min(fits, {}, &Fit::scatter).scatter + 5e3;
  return std::ranges::min(
             fits, {},
             [&](const Fit& fit) { return std::pair(fit.scatter > good, fit.clock_offset); })
      .shift;
}

Table match_by_time(const Table& ranks) {
  std::vector<ptrdiff_t> shifts = {0};
  for (const Calls& calls : std::span(ranks).subspan(1)) {
    const std::optional<ptrdiff_t> shift = shift_between(ranks.front(), calls);
    if (!shift) return {};
    shifts.push_back(*shift);
  }
  Table matched;
  for (ptrdiff_t index = 0; index < std::ssize(ranks.front()); ++index) {
    Calls collective;
    for (size_t rank = 0; rank < ranks.size(); ++rank) {
      const ptrdiff_t own = index + shifts[rank];
      if (own >= 0 && own < std::ssize(ranks[rank])) collective.push_back(ranks[rank][own]);
    }
    if (collective.size() == ranks.size()) matched.push_back(std::move(collective));
  }
  return matched;
}

/// The calls of each kind in each process group, by the rank or process that made them.
std::vector<Table> groups_in(const std::vector<GpuCapture>& captures) {
  std::map<std::array<std::string, 4>, std::map<std::string, Calls>> groups;
  for (size_t index = 0; index < captures.size(); ++index) {
    const GpuCapture& capture = captures[index];
    const std::string name = capture.name();
    for (const CollectiveKernel& kernel : capture.gpu->collectives)
      groups[{capture.rank ? "" : capture.file, kernel.group, kernel.members, kernel.kind}][name]
          .push_back({&kernel, index});
  }
  std::vector<Table> tables;
  for (auto& [key, by_name] : groups) {
    Table& table = tables.emplace_back();
    for (auto& [name, calls] : by_name) table.push_back(std::move(calls));
  }
  return tables;
}

struct RowSums {
  CollectiveRow row;
  std::map<std::string, Nanos> caused;  ///< The lateness, by who came last.

  void add(const Calls& collective, const std::vector<GpuCapture>& captures,
           std::vector<CaptureWaits>& waits) {
    const Call last =
        std::ranges::min(collective, {}, [](const Call& call) { return call.kernel->duration; });
    const CollectiveKernel& kernel = *last.kernel;
    if (row.calls++ == 0)
      row = {kernel.group, kernel.kind, kernel.group_size, std::ssize(collective), 1, 0};
    const bool is_sized = row.bytes && kernel.bytes >= 0 && kernel.bytes < INT64_MAX - *row.bytes;
    row.bytes = is_sized ? std::optional(*row.bytes + kernel.bytes) : std::nullopt;
    row.transfer += kernel.duration;
    if (collective.size() == 1) return;
    Nanos lateness{};
    for (const Call& call : collective) {
      const Nanos own = call.kernel->duration - kernel.duration;
      lateness += own / std::ssize(collective);
      ++waits[call.capture].matched;
      const Nanos exposed = std::clamp(call.kernel->exposed - kernel.exposed, Nanos{}, own);
      waits[call.capture].exposed_lateness += exposed;
      // It ends on all ranks at once, so this is how much sooner the trace began.
      const GpuBreakdown& gpu = *captures[call.capture].gpu;
      if (gpu.later.steps == 0 && call.kernel == gpu.collectives.data())
        waits[call.capture].skew =
            std::clamp(call.kernel->traced - kernel.traced, Nanos{}, exposed);
    }
    row.lateness = row.lateness.value_or(Nanos{}) + lateness;
    if (lateness > Nanos{}) caused[captures[last.capture].name()] += lateness;
  }
};

}  // namespace

std::optional<double> CollectiveRow::bus_bandwidth() const {
  if (!bytes || group_size < 2 || transfer <= Nanos{}) return std::nullopt;
  // A lone receive may be nothing but waiting.
  if (kind == "send_recv" && traces < 2) return std::nullopt;
  const double others = 1 - 1 / static_cast<double>(group_size);
  const bool is_from_one_rank = kind == "broadcast" || kind == "reduce" || kind == "send_recv";
  const double factor = kind == "all_reduce" ? 2 * others : is_from_one_rank ? 1 : others;
  return factor * static_cast<double>(*bytes) / protocol::Seconds(transfer).count();
}

MatchedCollectives::MatchedCollectives(const std::vector<GpuCapture>& captures)
    : waits(captures.size()) {
  for (const Table& ranks : groups_in(captures)) {
    Table matched = ranks.size() > 1 ? match_by_step(ranks) : Table();
    if (matched.empty()) matched = match_by_time(ranks);
    // What cannot be matched is shown as the first rank saw it.
    if (matched.empty()) matched = match_by_time({ranks.front()});
    RowSums sums;
    for (const Calls& collective : matched) sums.add(collective, captures, waits);
    const auto most =
        std::ranges::max_element(sums.caused, {}, [](const auto& each) { return each.second; });
    if (most != sums.caused.end()) sums.row.latest = most->first;
    rows.push_back(std::move(sums.row));
  }
  std::ranges::stable_sort(rows, std::greater(), [](const CollectiveRow& row) {
    return row.transfer + row.lateness.value_or(Nanos{});
  });
}

}  // namespace profrun::analysis
