#include "report/trace_report.hpp"

#include <filesystem>
#include <span>

#include "protocol/rank_set.hpp"
#include "report/json.hpp"
#include "report/markdown.hpp"
#include "report/trace_sections.hpp"
#include "report/verdict.hpp"
#include "sys/text.hpp"

namespace profrun::report {
namespace {

std::string rank_text(const TraceFile& trace) {
  return trace.rank ? std::to_string(*trace.rank) : "unknown";
}

analysis::Diagnosis diagnosis_of(const std::vector<TraceFile>& traces) {
  std::vector<analysis::GpuCapture> captures;
  for (const TraceFile& trace : traces) {
    if (trace.analysis.gpu) captures.push_back({trace.rank, &*trace.analysis.gpu});
  }
  return analysis::diagnose(captures);
}

/// None without GPU work.
std::optional<TitledTable> across_ranks(const std::vector<TraceFile>& traces) {
  Table table(totals_headings("Rank"));
  bool has_gpu = false;
  for (const TraceFile& trace : traces) {
    const std::string name =
        trace.rank ? rank_text(trace) : std::filesystem::path(trace.path).filename().string();
    const auto& gpu = trace.analysis.gpu;
    table.add(gpu ? totals_cells(name, gpu->totals)
                  : std::vector<std::string>{name, "no GPU work"});
    has_gpu = has_gpu || gpu;
  }
  return has_gpu ? std::optional(TitledTable{"GPU time", std::move(table)}) : std::nullopt;
}

}  // namespace

std::optional<int> rank_in_name(const std::string& name) {
  const size_t word = name.find("rank");
  if (word == std::string::npos) return std::nullopt;
  std::string_view rest = std::string_view(name).substr(word + 4);
  if (rest.starts_with('-') || rest.starts_with('_')) rest.remove_prefix(1);
  const auto rank = protocol::parse_whole(rest.substr(0, rest.find_first_not_of("0123456789")));
  return rank && *rank <= INT32_MAX ? std::optional(static_cast<int>(*rank)) : std::nullopt;
}

std::string traces_text(const std::vector<TraceFile>& traces) {
  std::string text = "TRACE Profiler Report\n" + diagnosis_text(diagnosis_of(traces));
  if (const auto totals = across_ranks(traces); totals && traces.size() > 1)
    text += section_text(totals->section(), "all");
  for (const TraceFile& trace : traces) {
    const auto& gpu = trace.analysis.gpu;
    const std::string rank = rank_text(trace);
    text += section_text(
        {"trace", paragraph(trace.path) + (gpu ? "" : "The trace has no GPU work.\n")}, rank);
    for (const Section& section : analysis_sections(trace.analysis))
      text += section_text(section, rank);
  }
  return text;
}

std::string traces_markdown(const std::vector<TraceFile>& traces) {
  constexpr size_t max_kernel_tables = 8;
  const analysis::Diagnosis diagnosis = diagnosis_of(traces);
  const auto totals = across_ranks(traces);
  std::string text =
      "## profrun: " + sys::counted(static_cast<int64_t>(traces.size()), "trace") + "\n\n";
  if (!totals) return text + "There is no GPU work.\n";
  text += diagnosis.findings.empty() ? sentence(diagnosis.all_clear) + "\n\n"
                                     : markdown_findings(diagnosis.findings);
  text += markdown_exhibit(*totals);
  for (const TraceFile& trace :
       std::span(traces).first(std::min(traces.size(), max_kernel_tables))) {
    if (const auto& gpu = trace.analysis.gpu)
      text += markdown_exhibit(kernel_exhibit(*gpu, "kernels of " + trace.path));
  }
  return text;
}

std::string traces_json(const std::vector<TraceFile>& traces,
                        const std::vector<std::pair<std::string, std::string>>& errors) {
  Json read = Json::array();
  for (const TraceFile& trace : traces) {
    read.push_back({{"rank", trace.rank ? Json(*trace.rank) : Json()},
                    {"file", trace.path},
                    {"gpu", gpu_json(trace.analysis.gpu)}});
  }
  Json unread = Json::array();
  for (const auto& [file, cause] : errors) unread.push_back({{"file", file}, {"cause", cause}});
  return json_text({{"format", json_format},
                    {"traces", std::move(read)},
                    {"errors", std::move(unread)},
                    {"findings", findings_json(diagnosis_of(traces).findings)}});
}

}  // namespace profrun::report
