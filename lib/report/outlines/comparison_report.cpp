#include <fmt/format.h>

#include <algorithm>
#include <span>

#include "report/numbers.hpp"
#include "report/reports.hpp"
#include "sys/text.hpp"

namespace profrun::report {
namespace {

using analysis::Change;

constexpr size_t max_changes = 15;

std::string growth_text(const Change& change) {
  return change.base > 0 ? fmt::format("{:+.1f}%", 100 * change.growth() / change.base) : "new";
}

/// A long setting, such as a command, from the last option that begins as the other's does.
std::string from_difference(const std::string& own, const std::string& other) {
  constexpr size_t longest_shared = 40;
  const auto shared = static_cast<size_t>(std::ranges::mismatch(own, other).in1 - own.begin());
  const size_t option = own.rfind(" -", shared - std::min<size_t>(shared, 2));
  return shared > longest_shared && option != std::string::npos ? "..." + own.substr(option) : own;
}

void add_changes(Sections& sections, const char* title, const char* heading,
                 const std::vector<Change>& changes) {
  if (changes.empty()) return;
  Table table{{heading, "BASE (ms)", "NEW (ms)", "Change (ms)", "+/-", "Change"},
              Table::LongNames::shortened};
  for (const Change& change : std::span(changes).first(std::min(changes.size(), max_changes))) {
    table.rows.push_back(
        {change.name, milliseconds(Seconds(change.base)), milliseconds(Seconds(change.fresh)),
         fmt::format("{:+.3f}", 1e3 * change.growth()),
         change.margin ? milliseconds(Seconds(*change.margin)) : "-", growth_text(change)});
  }
  if (changes.size() > max_changes)
    table.note = fmt::format("And {} that changed less.", changes.size() - max_changes);
  sections.push_back({title, {std::move(table)}});
}

void add_wall_time(Sections& sections, const std::vector<Change>& changes) {
  Table table{{"Wall time", "BASE (s)", "NEW (s)", "Change (s)", "Change"}};
  for (const Change& change : changes) {
    if (std::max(change.base, change.fresh) < 5e-4) continue;
    table.rows.push_back({change.name, fmt::format("{:.3f}", change.base),
                          fmt::format("{:.3f}", change.fresh),
                          fmt::format("{:+.3f}", change.growth()),
                          change.base < 5e-4 ? "new" : growth_text(change)});
  }
  if (!table.rows.empty()) sections.push_back({"wall time, a run", {std::move(table)}});
}

}  // namespace

const char* verdict_of(const analysis::Comparison& comparison) {
  return std::array{"pass", "regression", "undecided",
                    "improved"}[static_cast<size_t>(comparison.outcome)];
}

std::string comparison_report(const analysis::Comparison& comparison, Format format) {
  List notes;
  for (const auto& [name, base, fresh] : comparison.changed)
    notes.items.push_back(fmt::format("Changed: {}, from {} to {}.", name,
                                      from_difference(base, fresh), from_difference(fresh, base)));
  for (const std::string& note : comparison.notes) notes.items.push_back("Note: " + note + ".");
  Document document{
      .title = fmt::format("profrun compare: {}", verdict_of(comparison)),
      .headline = fmt::format("{}: {}", verdict_of(comparison), comparison.message),
      .lead = {
          std::move(notes),
          fmt::format("BASE has {} and NEW {}; the threshold is {:g}%. Each +/- is a 90% interval.",
                      sys::counted(std::ssize(comparison.base_runs),
                                   comparison.is_of_traces ? "trace" : "run"),
                      comparison.fresh_runs.size(), 100 * comparison.threshold)}};
  if (comparison.median && comparison.mean)
    add_changes(document.sections, "step time", "Step", {*comparison.median, *comparison.mean});
  add_wall_time(document.sections, comparison.wall_time);
  add_changes(document.sections, "phases, a step", "Phase", comparison.phases);
  add_changes(document.sections, "ranges, a step", "Range", comparison.ranges);
  add_changes(document.sections, "kernels, a captured step", "Kernel", comparison.kernels);
  add_changes(document.sections, "idle time by cause, a step", "Idle cause", comparison.idle);
  add_changes(document.sections, "communication, a step", "Communication",
              comparison.communication);
  add_changes(document.sections, "operators by self CPU time, a step", "Operator",
              comparison.operators);
  return render(document, format);
}

}  // namespace profrun::report
