#include "report/throughput.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "analysis/peak_rates.hpp"
#include "report/stage_view.hpp"
#include "sys/text.hpp"

namespace profrun::report {
namespace {

using protocol::Stage;

constexpr double tera = 1e12;

std::optional<double> mean_of(const stats::StageStats& fit, const std::string& name) {
  const stats::MetricStats* metric = fit.metrics.find(name);
  if (metric == nullptr || metric->finite == 0 || metric->mean() <= 0) return std::nullopt;
  return metric->mean();
}

/// This rank's tokens in a step, as logged or else as seen.
std::optional<double> own_tokens(const stats::StageStats& fit) {
  const std::optional<double> logged = mean_of(fit, "tokens");
  if (!logged) return fit.tokens.seen();
  // The program may log once for each micro-batch, or only on some steps.
  const auto logs = static_cast<double>(fit.metrics.find("tokens")->finite);
  return *logged * std::max(logs / static_cast<double>(fit.steps), 1.0);
}

/// From the first window that holds whole steps, and whose operators have their shapes.
std::optional<double> flops_in_window(const stats::Rank& rank, const Traces& traces) {
  for (const stats::Window& window : rank.windows) {
    const auto& analysis = outcome_of(traces, window).analysis;
    if (!analysis || analysis->host_steps.empty() || window.update.duration ||
        window.update.partial)
      continue;
    // A graph's replay shows no operators.
    if (analysis->operators.model_flops <= 0 ||
        (analysis->gpu && analysis->gpu->launches.uses_graphs))
      continue;
    return analysis->operators.model_flops / static_cast<double>(analysis->host_steps.size());
  }
  return std::nullopt;
}

/// Three digits, or the whole number.
std::string figure(double value) {
  return value >= 100 ? fmt::format("{:.0f}", value) : fmt::format("{:.3g}", value);
}

}  // namespace

Throughput::Throughput(const stats::Run& run, const stats::Rank& rank, const Traces& traces) {
  const stats::StageStats* fit = rank.stage(Stage::fit);
  if (fit == nullptr) return;
  const StageView view(run, Stage::fit, *fit);
  if (!view.is_timed() || view.mean() <= Seconds{}) return;
  double step_seconds = view.mean().count();
  if (fit->framework_pace.count > 0) {
    step_seconds = fit->framework_pace.mean().count();
    time_base_ = ", by its own step times";
  } else if (rank.facts.pace_omits_saving == 1 && view.is_steady()) {
    const auto steady = fit->times.steady_steps(run.disturbances);
    step_seconds -=
        steady->phases[protocol::Phase::checkpoint] / static_cast<double>(steady->count);
    time_base_ = ", without the time of checkpoints";
  }
  count_tokens(run, rank, *fit, step_seconds);
  count_flops(rank, *fit, traces, step_seconds);
  if (!tflops_per_second) return;
  is_peak_given = run.header.settings.peak_tflops.has_value();
  peak_tflops =
      is_peak_given ? run.header.settings.peak_tflops : analysis::peak_tflops(rank.facts.gpu_name);
  if (peak_tflops) mfu_percent = 100 * *tflops_per_second / *peak_tflops;
}

void Throughput::count_tokens(const stats::Run& run, const stats::Rank& rank,
                              const stats::StageStats& fit, double step_seconds) {
  if (const auto rate = mean_of(fit, "tokens_per_second")) {
    tokens_per_second = rate;
    return;
  }
  tokens_per_step = fit.tokens.logged(fit.first_step);
  const bool is_alone = run.world_size <= 1 && run.ranks.size() == 1;
  const std::optional<double> replicas = is_alone ? 1 : rank.facts.data_replicas;
  if (const auto own = own_tokens(fit); own && replicas && !tokens_per_step) {
    tokens_per_step = *own * *replicas;
    if (!mean_of(fit, "tokens") && rank.facts.tokens_counted_by.empty())
      tokens_source = Source::embedding;
  }
  if (tokens_per_step) tokens_per_second = *tokens_per_step / step_seconds;
}

void Throughput::count_flops(const stats::Rank& rank, const stats::StageStats& fit,
                             const Traces& traces, double step_seconds) {
  if (const auto rate = mean_of(fit, "tflops")) {
    tflops_per_second = rate;
    return;
  }
  const std::optional<double> tokens = fit.tokens.seen();
  if (tokens && rank.facts.flops_per_token && !rank.facts.flops_counted_by.empty()) {
    flops_per_step = *tokens * *rank.facts.flops_per_token;
  } else if (const auto counted = flops_in_window(rank, traces)) {
    flops_source = Source::operators;
    flops_per_step = counted;
  } else if (tokens && rank.facts.flops_per_token) {
    flops_source = Source::parameters;
    flops_per_step = *tokens * *rank.facts.flops_per_token;
  }
  if (flops_per_step) tflops_per_second = *flops_per_step / step_seconds / tera;
}

std::string Throughput::short_text() const {
  std::string text;
  if (tokens_per_second) text += fmt::format(", {} tokens/s", figure(*tokens_per_second));
  if (tflops_per_second) text += fmt::format(", {} TFLOP/s", figure(*tflops_per_second));
  if (mfu_percent) text += fmt::format(", MFU {}%", figure(*mfu_percent));
  return text;
}

std::vector<std::string> Throughput::sentences(const stats::Facts& facts) const {
  constexpr std::array sources = {
      "as the program logged it", "counted in the batches that entered the model's embedding",
      "from the shapes of a window's matrix products, convolutions and attention",
      "estimated from the parameters and the tokens. That leaves attention out, which a window "
      "with --with-flops counts"};
  const auto text_of = [&](Source source, const std::string& framework) -> std::string {
    if (source != Source::logged || framework.empty())
      return sources.at(static_cast<size_t>(source));
    return fmt::format("as {} counts them{}", sys::printable(framework), time_base_);
  };
  std::vector<std::string> all;
  if (tokens_per_second) {
    all.push_back(fmt::format("Over all ranks: {} tokens per second{}, {}.",
                              figure(*tokens_per_second),
                              tokens_per_step ? " and " + figure(*tokens_per_step) + " a step" : "",
                              text_of(tokens_source, facts.tokens_counted_by)));
  }
  if (!tflops_per_second) return all;
  all.push_back(fmt::format("On one device: {} TFLOP/s, {}.", figure(*tflops_per_second),
                            text_of(flops_source, facts.flops_counted_by)));
  if (mfu_percent && peak_tflops) {
    all.push_back(fmt::format(
        "MFU is {}%, of a peak of {} TFLOP/s: {}.", figure(*mfu_percent), figure(*peak_tflops),
        is_peak_given ? "that of --peak-tflops"
                      : "the dense 16-bit rate of the " + sys::printable(facts.gpu_name)));
    if (facts.precision == "fp32" || facts.precision == "tf32")
      all.push_back("The model's matrix products run in " + facts.precision +
                    ", which cannot reach that.");
  } else {
    all.emplace_back("MFU needs the device's peak, which --peak-tflops gives.");
  }
  return all;
}

}  // namespace profrun::report
