#include "report/comparison_report.hpp"

#include <fmt/format.h>

#include "report/json.hpp"
#include "report/markdown.hpp"
#include "report/numbers.hpp"
#include "sys/text.hpp"

namespace profrun::report {
namespace {

using analysis::Change;
using analysis::Comparison;

constexpr size_t rows_shown = 15;

const char* name_of(analysis::Outcome outcome) {
  return std::array{"pass", "regression", "undecided"}[static_cast<size_t>(outcome)];
}

std::string scope(const Comparison& comparison) {
  return fmt::format("BASE has {} and NEW {}; the threshold is {:g}%. Each +/- is a 90% interval.",
                     sys::counted(static_cast<int64_t>(comparison.base_runs.size()), "run"),
                     comparison.fresh_runs.size(), 100 * comparison.threshold);
}

std::vector<TitledTable> exhibits_of(const Comparison& comparison) {
  std::vector<TitledTable> exhibits;
  const auto add = [&](const char* title, const char* heading, const std::vector<Change>& changes) {
    if (changes.empty()) return;
    Table table({heading, "BASE (ms)", "NEW (ms)", "Change (ms)", "+/-", "Change"},
                Table::LongNames::shorten);
    for (const Change& change : std::span(changes).first(std::min(changes.size(), rows_shown))) {
      table.add(
          {change.name, milliseconds(Seconds(change.base)), milliseconds(Seconds(change.fresh)),
           fmt::format("{:+.3f}", 1e3 * change.growth()),
           change.margin ? milliseconds(Seconds(*change.margin)) : "-",
           change.base > 0 ? fmt::format("{:+.1f}%", 100 * change.growth() / change.base) : "new"});
    }
    exhibits.push_back({title, std::move(table),
                        changes.size() > rows_shown
                            ? fmt::format("And {} that changed less.", changes.size() - rows_shown)
                            : ""});
  };
  if (comparison.median && comparison.mean)
    add("step time", "Step", {*comparison.median, *comparison.mean});
  add("phases, a step", "Phase", comparison.phases);
  add("ranges, a step", "Range", comparison.ranges);
  add("kernels, a captured step", "Kernel", comparison.kernels);
  return exhibits;
}

Json change_json(const std::optional<Change>& change) {
  if (!change) return nullptr;
  return {{"name", change->name},
          {"base_ms", in_ms(Seconds(change->base))},
          {"new_ms", in_ms(Seconds(change->fresh))},
          {"margin_ms", change->margin ? Json(in_ms(Seconds(*change->margin))) : Json()},
          {"change_percent",
           change->base > 0 ? Json(in_percent(change->growth() / change->base)) : Json()}};
}

Json changes_json(const std::vector<Change>& changes) {
  Json list = Json::array();
  for (const Change& change : changes) list.push_back(change_json(change));
  return list;
}

}  // namespace

std::string comparison_text(const Comparison& comparison) {
  std::string text =
      paragraph(fmt::format("{}: {}", name_of(comparison.outcome), comparison.message), 2);
  for (const std::string& note : comparison.notes) text += paragraph("Note: " + note + ".", 2);
  text += scope(comparison) + "\n";
  for (const TitledTable& exhibit : exhibits_of(comparison)) text += "\n" + exhibit.section().body;
  return text;
}

std::string comparison_markdown(const Comparison& comparison) {
  std::string text =
      fmt::format("## profrun compare: {}\n\n{}\n\n{}{}\n\n", name_of(comparison.outcome),
                  markdown_text(sentence(comparison.message)), markdown_list(comparison.notes),
                  scope(comparison));
  for (const TitledTable& exhibit : exhibits_of(comparison)) text += markdown_exhibit(exhibit);
  return text;
}

std::string comparison_json(const Comparison& comparison) {
  return json_text({{"format", json_format},
                    {"verdict", name_of(comparison.outcome)},
                    {"message", comparison.message},
                    {"notes", comparison.notes},
                    {"threshold_percent", in_percent(comparison.threshold)},
                    {"base_runs", comparison.base_runs},
                    {"new_runs", comparison.fresh_runs},
                    {"processor_slowdown_percent",
                     comparison.speed ? Json(in_percent(comparison.speed->change)) : Json()},
                    {"step_time",
                     {{"median", change_json(comparison.median)},
                      {"mean", change_json(comparison.mean)},
                      {"measured_median", change_json(comparison.measured)}}},
                    {"phases", changes_json(comparison.phases)},
                    {"ranges", changes_json(comparison.ranges)},
                    {"kernels", changes_json(comparison.kernels)}});
}

}  // namespace profrun::report
