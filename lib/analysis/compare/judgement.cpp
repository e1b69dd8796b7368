#include "analysis/compare/judgement.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "analysis/wording.hpp"
#include "sys/text.hpp"

namespace profrun::analysis {
namespace {

/// Contention below this share is that of the ranks' own helper threads.
constexpr double busy_host = 0.10;
/// A pass rules out a regression of this much beyond the threshold.
constexpr double leeway = 0.10;

/// The share by which a busy host may have lengthened a run.
double lengthening_by(double contention) {
  return contention >= busy_host ? contention / std::max(1 - contention, 0.01) : 0;
}

/// The parts that account for a change in the step's time, which is negative for a gain.
std::string what_changed(const Comparison& result, double growth) {
  std::vector<std::string> parts;
  for (const auto& [kind, changes] : {std::pair{"", &result.phases},
                                      {"the range ", &result.ranges},
                                      {"the kernel ", &result.kernels},
                                      {"the idle time of the cause ", &result.idle},
                                      {"", &result.communication},
                                      {"the operator ", &result.operators}}) {
    const Change* most = nullptr;
    // Waiting grows on all other ranks when one rank's work does.
    const auto weight = [&](const Change& each) {
      const auto phase = protocol::from_name<Phase>(each.name);
      return each.growth() / growth / (phase && traits_of(*phase).kind == PhaseKind::wait ? 4 : 1);
    };
    for (const Change& change : *changes) {
      if (change.growth() / growth < 0.1 || !change.is_significant()) continue;
      if (most == nullptr || weight(change) > weight(*most)) most = &change;
    }
    if (most == nullptr) continue;
    const bool is_rest = changes == &result.phases && most->name == "rest";
    parts.push_back(fmt::format("{}{} {} from {} to {}", kind,
                                is_rest ? "the time outside the phases" : name_text(most->name),
                                growth > 0 ? "grew" : "fell", duration_text(most->base),
                                duration_text(most->fresh)));
  }
  return parts.empty() ? "" : "; " + sys::joined(parts, "; ");
}

}  // namespace

std::string change_text(const Change& change) {
  return fmt::format(
      "{} step is {} {}{}, from {} to {}", change.name,
      percent_text(std::abs(change.growth()) / change.base),
      change.growth() < 0 ? "faster" : "slower",
      change.margin ? " (+/-" + percent_text(*change.margin / change.base) + ")" : "",
      duration_text(change.base), duration_text(change.fresh));
}

std::pair<Outcome, std::string> judge(const Comparison& result, const Change& typical,
                                      const Change& average, double base_contention,
                                      double fresh_contention) {
  const double contention = std::max(base_contention, fresh_contention);
  const double host_effect = lengthening_by(contention);
  for (const Change* change : {&typical, &average}) {
    const double growth = change->growth() - host_effect * change->base;
    if (growth > result.threshold * change->base && growth > change->margin.value_or(0)) {
      return {Outcome::regression,
              "the " + change_text(*change) + what_changed(result, change->growth())};
    }
  }
  const std::string summary = "the " + change_text(typical);
  const auto undecided = [&](const std::string& why) {
    return std::pair(Outcome::undecided, summary + ", but " + why);
  };
  if (result.has_failed_run) return undecided("a NEW run failed or is incomplete");
  // A cure for rare stalls shows in the mean alone.
  for (const Change* change : {&typical, &average}) {
    const double busy = base_contention >= busy_host ? base_contention : 0;
    const double gain = -change->growth() - busy * change->base;
    if (change->margin && gain > std::max(result.threshold * change->base, *change->margin) &&
        average.growth() < 0 && typical.growth() <= result.threshold * typical.base) {
      return {Outcome::improved,
              "the " + change_text(*change) + what_changed(result, change->growth())};
    }
  }
  const double share = typical.growth() / typical.base;
  if (host_effect > 0 && share + host_effect > result.threshold) {
    return undecided(fmt::format("a busy host cost one run {} of its time; run them on an idle one",
                                 percent_text(contention)));
  }
  if (share > result.threshold ||
      share + typical.margin.value_or(0) / typical.base > result.threshold + leeway) {
    return undecided("the noise is too large to tell; add runs to each side, or steps to each run");
  }
  if (average.growth() / average.base > result.threshold + leeway / 2) {
    return undecided("a few slow steps, which may be chance, mean that the " +
                     change_text(average));
  }
  return {Outcome::pass, summary};
}

}  // namespace profrun::analysis
