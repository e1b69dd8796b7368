#include <algorithm>
#include <filesystem>
#include <functional>
#include <span>

#include "report/numbers.hpp"
#include "report/outlines/sections.hpp"
#include "report/reports.hpp"
#include "report/verdict.hpp"
#include "sys/text.hpp"

namespace profrun::report {
namespace {

/// More than this would not fit into a comment on GitHub.
constexpr size_t max_markdown_traces = 8;

std::string rank_text(const TraceFile& trace) {
  if (trace.rank) return std::to_string(*trace.rank);
  return trace.shares_file ? "process " + std::to_string(trace.pid) : "unknown";
}

void add_totals_across_ranks(Sections& sections, const std::vector<TraceFile>& traces) {
  Table table = gpu_totals_table("Rank");
  bool has_gpu = false;
  for (const TraceFile& trace : traces) {
    const std::string name = trace.rank || trace.shares_file
                                 ? rank_text(trace)
                                 : std::filesystem::path(trace.path).filename().string();
    const auto& gpu = trace.analysis.gpu;
    table.rows.push_back(
        gpu ? gpu_totals_row(name, gpu->totals)
            : Cells{name, trace.analysis.unknown_device_events > 0 ? "not read" : "no GPU work"});
    has_gpu = has_gpu || gpu;
  }
  if (has_gpu && traces.size() > 1) sections.push_back({"GPU time", {std::move(table)}});
}

void add_trace(Sections& sections, const TraceFile& trace) {
  Sections own = trace_sections(trace.analysis);
  own.insert(own.begin(), {"trace", {trace.path}});
  if (const int64_t unknown = trace.analysis.unknown_device_events; unknown > 0)
    own.front().blocks.emplace_back("Note: " + unknown_events_text(unknown) + ".");
  else if (!trace.analysis.gpu)
    own.front().blocks.emplace_back("The trace has no GPU work.");
  for (Section& section : own) {
    section.rank = rank_text(trace);
    sections.push_back(std::move(section));
  }
}

}  // namespace

std::string trace_report(const std::vector<TraceFile>& traces, const analysis::Diagnosis& diagnosis,
                         Format format) {
  Document document{.banner = "TRACE Profiler Report",
                    .title = "profrun: " + sys::counted(std::ssize(traces), "trace"),
                    .lead = finding_blocks(diagnosis)};
  add_totals_across_ranks(document.sections, traces);
  add_collectives(document.sections, diagnosis.collectives);
  const bool is_brief = format == Format::markdown;
  const size_t shown = is_brief ? std::min(traces.size(), max_markdown_traces) : traces.size();
  for (const TraceFile& trace : std::span(traces).first(shown)) add_trace(document.sections, trace);
  if (is_brief) std::erase_if(document.sections, std::mem_fn(&Section::is_folded));
  return render(document, format);
}

}  // namespace profrun::report
