#include "report/html/page.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <span>

#include "report/html/bar_chart.hpp"
#include "report/html/heat_map.hpp"
#include "report/html/line_chart.hpp"
#include "report/html/markup.hpp"
#include "report/html/style.hpp"
#include "report/numbers.hpp"
#include "report/summary_tables.hpp"
#include "report/trace_sections.hpp"
#include "report/verdict.hpp"
#include "report/warnings.hpp"
#include "sys/text.hpp"

namespace profrun::report::html {
namespace {

using analysis::RankProfile;
using protocol::Phase;
using Windows = std::vector<std::pair<int64_t, int64_t>>;

constexpr size_t max_bars = 32;
constexpr size_t max_kernel_tables = 4;
constexpr size_t max_lines = 60;
constexpr size_t max_windows = 200;

std::string heading(std::string_view title) { return "\n<h2>" + escaped(title) + "</h2>\n"; }
std::string note(std::string_view text) { return R"(<p class="note">)" + escaped(text) + "</p>"; }

std::string lines_of(const std::vector<std::string>& lines, const char* before, const char* after) {
  std::string text;
  for (const std::string& line : std::span(lines).first(std::min(lines.size(), max_lines))) {
    text += before + escaped(line, 500) + after;
  }
  return lines.size() > max_lines ? text + before + "summary.txt has more." + after : text;
}

std::string verdict(const Assessment& assessment) {
  std::string text;
  if (const std::vector<std::string> words = closing_lines(assessment); !words.empty()) {
    text +=
        fmt::format(R"(<div class="card"><div><b>{}</b><pre>{}</pre></div></div>)",
                    escaped(words.front()), lines_of({words.begin() + 1, words.end()}, "", "\n"));
  }
  for (const analysis::Finding& finding : assessment.diagnosis.findings) {
    text += fmt::format(
        R"(<div class="card"><div class="cost"><b>{}</b>{}</div><div><p>{}.</p>{}</div></div>)"
        "\n",
        analysis::percent_text(finding.cost), name_of(finding.cause), escaped(finding.message),
        note(finding.advice));
  }
  if (const std::string& clear = assessment.diagnosis.all_clear; !clear.empty()) {
    text +=
        fmt::format(R"(<div class="card {}">{}</div>)",
                    assessment.diagnosis.is_judged ? "calm" : "plain", escaped(sentence(clear)));
  }
  const std::string list = lines_of(remarks(assessment), "<li>", "</li>\n");
  return list.empty() ? text : text + R"(<ul class="note">)" + list + "</ul>";
}

Windows windows_of(const stats::Run& run) {
  std::set<std::pair<int64_t, int64_t>> all;
  for (const auto& [number, rank] : run.ranks) {
    for (const stats::Window& window : rank.windows) {
      if (all.size() < max_windows) all.emplace(window.start(), window.end());
    }
  }
  return {all.begin(), all.end()};
}

std::string step_charts(const stats::Run& run, const Windows& windows) {
  stats::Series times;
  std::vector<std::pair<int, const stats::Series*>> work;
  for (const auto& [number, rank] : run.ranks) {
    const stats::StageStats* fit = rank.stage(protocol::Stage::fit);
    if (fit == nullptr || fit->time_series.bins().empty()) continue;
    times += fit->time_series;
    work.emplace_back(number, &fit->busy_series);
  }
  if (work.empty()) return "";
  std::string text =
      heading("Step time") + "<p>" + key("line", "mean") + key("band", "fastest to slowest") +
      (windows.empty() ? "" : key("window", "captured")) + "</p>" +
      draw({"Step time", 960, 210, true, windows}, times) +
      note(fmt::format(
          "Over all ranks, without the first step.{}",
          times.width() > 1 ? fmt::format(" A point stands for {} steps.", times.width()) : ""));
  return work.size() > 1 ? text + heading("Work by rank and step") + draw_heat_map(work) : text;
}

std::string phase_chart(const std::vector<RankProfile>& ranks) {
  if (std::ranges::all_of(ranks, [](const RankProfile& rank) { return rank.rest() >= rank.time; }))
    return "";
  const size_t group = (ranks.size() + max_bars - 1) / max_bars;
  std::vector<Bar> bars;
  for (size_t first = 0; first < ranks.size(); first += group) {
    const auto some = std::span(ranks).subspan(first, std::min(group, ranks.size() - first));
    const RankProfile& busiest = *std::ranges::max_element(
        some, {}, [](const RankProfile& rank) { return rank.time - rank.phases[Phase::wait]; });
    Bar& bar = bars.emplace_back(
        Bar{fmt::format("rank {}", busiest.rank), {busiest.phases.begin(), busiest.phases.end()}});
    bar.seconds.push_back(busiest.rest());
  }
  std::vector<std::string> parts(protocol::names_of<Phase>.begin(),
                                 protocol::names_of<Phase>.end());
  parts.emplace_back("rest");
  const bool on_device = std::ranges::any_of(
      ranks, [](const RankProfile& rank) { return !rank.stats->device_phases.empty(); });
  return heading("Phases") + draw_bars("Phases by rank", parts, bars) +
         note(fmt::format(
             "The mean step of the steady state, {}.{}",
             on_device ? "timed on the GPU where it can be" : "in host time",
             group > 1 ? fmt::format(" Each bar is the busiest of {} ranks.", group) : ""));
}

std::string metric_charts(const stats::Run& run, const Windows& windows) {
  std::string charts;
  bool has_non_finite = false;
  for (const auto& [name, series] :
       run.own_series.empty() ? run.automatic_series : run.own_series) {
    charts += fmt::format("<div><h3>{}</h3>{}</div>\n", escaped(name, 120),
                          draw({name, 470, 160, false, windows}, series));
    has_non_finite =
        has_non_finite || std::ranges::any_of(series.bins(), &stats::Series::Bin::has_non_finite);
  }
  return charts.empty() ? ""
                        : heading("Metrics") + R"(<div class="many">)" + charts + "</div>" +
                              (has_non_finite ? note("A red mark is a NaN or an infinity.") : "");
}

std::string gpu_charts(const Assessment& assessment) {
  const std::vector<GpuWindow> windows = gpu_windows(assessment);
  if (windows.empty()) return "";
  std::vector<Bar> bars;
  std::string tables;
  for (const auto& [name, gpu] : std::span(windows).first(std::min(windows.size(), max_bars))) {
    const analysis::GpuTotals& all = gpu->totals;
    Bar& bar = bars.emplace_back(Bar{name});
    for (const Seconds time : {all.compute, all.exposed_communication,
                               all.busy - all.compute - all.exposed_communication, all.idle()}) {
      bar.seconds.push_back(time.count());
    }
    if (bars.size() > max_kernel_tables || gpu->kernels.empty()) continue;
    tables += fmt::format("<details{}><summary>kernels of {}</summary>{}</details>",
                          tables.empty() ? " open" : "", escaped(name),
                          table_of(kernel_exhibit(*gpu, "")));
  }
  return heading("GPU time") +
         draw_bars("GPU time", {"compute", "communication", "copies", "idle"}, bars) +
         note(fmt::format(
             "Communication and copies count where no compute ran beside them.{}",
             windows.size() > max_bars ? " The ranks' text reports have the other windows." : "")) +
         tables;
}

std::string tables(const Assessment& assessment) {
  std::string text;
  if (const auto slowest = slowest_exhibit(assessment.diagnosis.slowest)) {
    text += heading(slowest->title) + table_of(*slowest);
  }
  std::string folded;
  for (const auto& exhibits :
       {stage_exhibits(assessment.run), window_exhibits(assessment.run, assessment.traces)}) {
    for (const TitledTable& exhibit : exhibits) {
      folded += fmt::format("<details><summary>{}</summary>{}</details>", escaped(exhibit.title),
                            table_of(exhibit));
    }
  }
  return folded.empty() ? text : text + heading("Tables") + folded;
}

}  // namespace

std::string page(const Assessment& assessment) {
  const stats::Run& run = assessment.run;
  const Windows windows = windows_of(run);
  const auto status = assessment.exit_code();
  return fmt::format(
      R"(<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width,initial-scale=1">
<title>profrun: {0}</title><style>{1}</style></head><body>
<h1>{2}</h1><p class="note">Run {0}{3}: <code>{4}</code></p>
{5}
</body></html>
)",
      escaped(run.header.run_id), style_sheet, escaped(headline(run)),
      status ? fmt::format(", exit status {}", *status) : "",
      escaped(sys::shell_words(run.header.command), 600),
      verdict(assessment) + phase_chart(assessment.diagnosis.ranks) + step_charts(run, windows) +
          gpu_charts(assessment) + metric_charts(run, windows) + tables(assessment));
}

}  // namespace profrun::report::html
