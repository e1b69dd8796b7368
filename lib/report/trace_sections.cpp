#include "report/trace_sections.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <functional>

#include "report/numbers.hpp"
#include "sys/text.hpp"

namespace profrun::report {
namespace {

using analysis::OperatorRow;
using analysis::WorkRow;
using trace::Nanos;
using Cells = std::vector<std::string>;

constexpr size_t rows_shown = 20;

/// The first rows, and how many more there are.
template <typename Row, typename ToCells>
TitledTable top_rows(Cells headings, const std::vector<Row>& rows, const ToCells& cells,
                     Table::LongNames long_names = Table::LongNames::shorten) {
  Table table(std::move(headings), long_names);
  for (size_t i = 0; i < std::min(rows.size(), rows_shown); ++i) table.add(cells(rows[i]));
  return {"", std::move(table),
          rows.size() > rows_shown ? fmt::format("and {} more", rows.size() - rows_shown) : ""};
}

template <typename Row, typename ToCells>
std::string top(Cells headings, const std::vector<Row>& rows, const ToCells& cells,
                Table::LongNames long_names = Table::LongNames::shorten) {
  return top_rows(std::move(headings), rows, cells, long_names).section().body;
}

template <typename Row>
Nanos sum(const std::vector<Row>& rows, Nanos Row::* member) {
  Nanos total{};
  for (const Row& row : rows) total += row.*member;
  return total;
}

std::string mean_microseconds(Nanos total, int64_t calls) {
  return fmt::format("{:.1f}",
                     static_cast<double>(total.count()) / 1e3 / static_cast<double>(calls));
}

/// Leaves more of the narrow column to what tells kernels apart.
std::string brief_kernel_name(std::string name) {
  if (name.starts_with("void ")) name.erase(0, 5);
  for (const std::string_view noise : {"at::native::", "(anonymous namespace)::"}) {
    for (size_t at = 0; (at = name.find(noise, at)) != std::string::npos;)
      name.erase(at, noise.size());
  }
  return name;
}

TitledTable work_table(
    const char* what, const char* count, const std::vector<WorkRow>& rows,
    const std::function<std::string(const std::string&)>& rename = std::identity()) {
  const Nanos whole = sum(rows, &WorkRow::total);
  return top_rows({what, count, "Mean (us)", "Total (ms)", "Share"}, rows, [&](const WorkRow& row) {
    return Cells{rename(row.name), std::to_string(row.calls),
                 mean_microseconds(row.total, row.calls), milliseconds(row.total),
                 share_text(row.total, whole)};
  });
}

std::string totals_body(const analysis::GpuBreakdown& gpu) {
  const analysis::GpuTotals& all = gpu.totals;
  Table table(totals_headings("Device"));
  for (const auto& each : gpu.devices)
    table.add(totals_cells(std::to_string(each.device), each.totals));
  if (gpu.devices.size() > 1) table.add(totals_cells("any", all));
  return paragraph(fmt::format(
             "The GPU was busy for {} and idle for {} of the {} from its first event to its last. "
             "Communication with no compute beside it took {}.",
             share_text(all.busy, all.span), share_text(all.idle(), all.span),
             duration_text(all.span), share_text(all.exposed_communication, all.span))) +
         table.text();
}

std::string copies_table(const std::vector<WorkRow>& rows) {
  return top(
      {"Copy or memset", "Calls", "Bytes", "Total (ms)", "GB/s"}, rows, [](const WorkRow& row) {
        const auto bytes = static_cast<double>(row.bytes);
        const bool has_rate = row.bytes >= 0 && row.total > Nanos{};
        return Cells{
            row.name, std::to_string(row.calls), row.bytes >= 0 ? bytes_text(bytes) : "-",
            milliseconds(row.total),
            has_rate ? fmt::format("{:.2f}", bytes / static_cast<double>(row.total.count())) : "-"};
      });
}

std::string gaps_table(const std::vector<analysis::Gap>& gaps) {
  return top({"What the host was doing", "Device", "From (ms)", "Idle (ms)"}, gaps,
             [](const analysis::Gap& gap) {
               return Cells{gap.host.empty() ? "(nothing that the trace records)" : gap.host,
                            std::to_string(gap.device), milliseconds(gap.start),
                            milliseconds(gap.duration)};
             });
}

std::string step_label(const std::string& name) {
  return name.starts_with(trace::step_prefix) ? name.substr(trace::step_prefix.size()) : name;
}

std::string cpu_table(const analysis::OperatorTables& tables) {
  const Nanos whole = sum(tables.by_name, &OperatorRow::self_cpu);
  Cells headings = {"Operator", "Calls", "Self CPU (ms)", "Share", "Total CPU (ms)"};
  if (tables.has_flops) headings.emplace_back("FLOPs");
  return top(headings, tables.by_name, [&](const OperatorRow& row) {
    Cells cells = {row.name, std::to_string(row.calls), milliseconds(row.self_cpu),
                   share_text(row.self_cpu, whole), milliseconds(row.total_cpu)};
    if (tables.has_flops) cells.push_back(row.flops > 0 ? si_text(row.flops) : "-");
    return cells;
  });
}

/// The rows that have some of `measure`, with the most first.
template <typename Measure>
std::vector<OperatorRow> ranked(std::vector<OperatorRow> rows, const Measure& measure) {
  using Amount = std::remove_cvref_t<std::invoke_result_t<Measure, OperatorRow>>;
  std::erase_if(rows,
                [&](const OperatorRow& row) { return std::invoke(measure, row) == Amount{}; });
  std::ranges::stable_sort(rows, std::greater(), measure);
  return rows;
}

std::string device_table(const std::vector<OperatorRow>& rows) {
  const Nanos whole = sum(rows, &OperatorRow::self_device);
  return top({"Operator", "Calls", "Self device (ms)", "Share"}, rows, [&](const OperatorRow& row) {
    return Cells{row.name, std::to_string(row.calls), milliseconds(row.self_device),
                 share_text(row.self_device, whole)};
  });
}

/// By device time if there is any, since that is then what matters.
std::string detail_table(const char* what, const std::vector<OperatorRow>& rows) {
  const std::vector<OperatorRow> on_device = ranked(rows, &OperatorRow::self_device);
  Cells headings = {what, "Calls", "Self CPU (ms)"};
  if (!on_device.empty()) headings.emplace_back("Self device (ms)");
  return top(
      headings, on_device.empty() ? rows : on_device,
      [&](const OperatorRow& row) {
        Cells cells = {sys::shortened(sys::printable(row.name + "  " + row.detail), page_width),
                       std::to_string(row.calls), milliseconds(row.self_cpu)};
        if (!on_device.empty()) cells.push_back(milliseconds(row.self_device));
        return cells;
      },
      Table::LongNames::own_line);
}

std::string memory_table(const std::vector<OperatorRow>& rows) {
  const auto bytes = [](const OperatorRow& row) { return row.host_bytes + row.device_bytes; };
  const bool on_device = !ranked(rows, &OperatorRow::device_bytes).empty();
  Cells headings = {"Operator", "Calls", "CPU memory allocated"};
  if (on_device) headings.emplace_back("Device memory allocated");
  return top(headings, ranked(rows, bytes), [&](const OperatorRow& row) {
    Cells cells = {row.name, std::to_string(row.calls),
                   bytes_text(static_cast<double>(row.host_bytes))};
    if (on_device) cells.push_back(bytes_text(static_cast<double>(row.device_bytes)));
    return cells;
  });
}

std::string flops_table(const std::vector<OperatorRow>& rows) {
  return top({"Operator", "Calls", "FLOPs (estimated from shapes)"}, rows,
             [](const OperatorRow& row) {
               return Cells{row.name, std::to_string(row.calls), si_text(row.flops)};
             });
}

std::vector<Section> gpu_sections(const analysis::GpuBreakdown& gpu) {
  std::vector<Section> sections = {{"GPU time", totals_body(gpu)}};
  const auto add = [&](const char* title, const auto& rows, std::string body) {
    if (!rows.empty()) sections.push_back({title, std::move(body)});
  };
  add("kernels", gpu.kernels, kernel_exhibit(gpu, "").section().body);
  add("copies", gpu.copies, copies_table(gpu.copies));
  add("GPU time by step", gpu.steps,
      work_table("Step", "Events", gpu.steps, step_label).section().body);
  add("GPU time by range", gpu.ranges, work_table("Range", "Events", gpu.ranges).section().body);
  add("longest idle gaps", gpu.gaps, gaps_table(gpu.gaps));
  add("loading and profiling overhead", gpu.overhead,
      work_table("Overhead", "Calls", gpu.overhead).section().body);
  return sections;
}

std::vector<Section> operator_sections(const analysis::OperatorTables& operators) {
  if (operators.by_name.empty()) return {};
  std::vector<Section> sections = {{"operators by self CPU time", cpu_table(operators)}};
  if (const auto rows = ranked(operators.by_name, &OperatorRow::self_device); !rows.empty()) {
    sections.push_back({"operators by self device time", device_table(rows)});
  }
  if (!operators.by_shapes.empty()) {
    sections.push_back({"operators by input shapes",
                        detail_table("Operator and input shapes", operators.by_shapes)});
  }
  if (!operators.by_source.empty()) {
    sections.push_back({"operators by source location",
                        detail_table("Operator and Python stack frame", operators.by_source)});
  }
  if (const auto rows = ranked(operators.by_name, &OperatorRow::flops); !rows.empty()) {
    sections.push_back({"operators by FLOPs", flops_table(rows)});
  }
  if (operators.has_memory) {
    sections.push_back({"operators by memory", memory_table(operators.by_name)});
  }
  return sections;
}

}  // namespace

TitledTable kernel_exhibit(const analysis::GpuBreakdown& gpu, std::string title) {
  TitledTable exhibit = work_table("Kernel", "Calls", gpu.kernels, brief_kernel_name);
  exhibit.title = std::move(title);
  return exhibit;
}

Cells totals_headings(const std::string& first) {
  return {first,          "Span (ms)",  "Busy (ms)",         "Idle (ms)",
          "Compute (ms)", "Comm. (ms)", "Exposed comm. (ms)"};
}

Cells totals_cells(const std::string& name, const analysis::GpuTotals& totals) {
  return {name,
          milliseconds(totals.span),
          milliseconds(totals.busy),
          milliseconds(totals.idle()),
          milliseconds(totals.compute),
          milliseconds(totals.communication),
          milliseconds(totals.exposed_communication)};
}

std::vector<Section> analysis_sections(const analysis::TraceAnalysis& analysis) {
  std::vector<Section> sections =
      analysis.gpu ? gpu_sections(*analysis.gpu) : std::vector<Section>();
  std::ranges::move(operator_sections(analysis.operators), std::back_inserter(sections));
  return sections;
}

}  // namespace profrun::report
