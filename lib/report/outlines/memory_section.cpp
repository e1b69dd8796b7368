#include "report/numbers.hpp"
#include "report/outlines/sections.hpp"

namespace profrun::report {
namespace {

using stats::MemoryStats;

template <typename Number>
std::string bytes_cell(const std::optional<Number>& bytes) {
  return bytes && *bytes > 0 ? bytes_text(static_cast<double>(*bytes)) : "-";
}

ChartGrid memory_charts(const stats::Run& run) {
  ChartGrid grid{.note =
                     "By step, from the least to the greatest over the ranks. The charts leave out "
                     "mapped files, such as libraries."};
  for (const auto& [trend, label] : {std::pair{&MemoryStats::resident, "A rank's own memory"},
                                     {&MemoryStats::workers, "Its workers' memory"},
                                     {&MemoryStats::gpu_allocated, "Allocated on its GPU"}}) {
    LineChart chart{.label = label, .unit = LineChart::Unit::mebibytes};
    for (const auto& [number, rank] : run.ranks) {
      for (const stats::Trend::Point& point : (rank.memory.*trend).points()) {
        if (point.value > 0) chart.series.add(point.position, point.value / (1U << 20U));
      }
    }
    if (chart.series.bins().size() > 1) grid.charts.push_back(std::move(chart));
  }
  return grid;
}

}  // namespace

void add_memory(Sections& sections, const stats::Run& run, std::optional<int> only_rank) {
  Table table{
      .headings = {"Rank", "Resident", "Workers", "Open files", "GPU allocated", "GPU reserved"},
      .note = "These are peaks. A page that workers share counts in each of them."};
  const auto add_row = [&](int number, const stats::Rank& rank) {
    const MemoryStats& memory = rank.memory;
    if (!memory.peak_resident && !rank.facts.gpu_peak_allocated_bytes) return;
    table.rows.push_back({std::to_string(number), bytes_cell(memory.peak_resident),
                          bytes_cell(memory.peak_workers),
                          memory.peak_descriptors ? std::to_string(*memory.peak_descriptors) : "-",
                          bytes_cell(rank.facts.gpu_peak_allocated_bytes),
                          bytes_cell(rank.facts.gpu_peak_reserved_bytes)});
  };
  Blocks blocks;
  if (only_rank) {
    add_row(*only_rank, run.ranks.at(*only_rank));
  } else {
    for (const auto& [number, rank] : run.ranks) add_row(number, rank);
    if (ChartGrid grid = memory_charts(run); !grid.charts.empty())
      blocks.emplace_back(std::move(grid));
  }
  if (table.rows.empty()) return;
  blocks.emplace_back(std::move(table));
  sections.push_back({"memory", std::move(blocks)});
}

}  // namespace profrun::report
