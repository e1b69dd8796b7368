#include "progress/line_format.hpp"

#include <fmt/chrono.h>
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <ctime>

#include "analysis/metric_text.hpp"
#include "sys/text.hpp"

namespace profrun::progress {
namespace {

using analysis::metric_text;
using protocol::Metric;
using protocol::Stage;

constexpr const char* timing_name = "train_step_timing in s";

const Metric* find_metric(const IntervalSummary& interval, std::string_view name) {
  const auto found = std::ranges::find(interval.metrics, name, &Metric::name);
  return found != interval.metrics.end() ? &*found : nullptr;
}

std::string evaluation_line(const IntervalSummary& interval) {
  constexpr std::array titles = {"", "Sanity checking Validation", "Validation", "Testing",
                                 "Predicting"};
  return fmt::format("{}: iteration {}{}\n", titles[static_cast<size_t>(interval.stage)],
                     interval.last_step + 1,
                     interval.total > 0 ? fmt::format("/{}", interval.total.value_or(0)) : "");
}

std::string nemo_line(const IntervalSummary& interval, const Options& options) {
  std::string line = fmt::format("Training epoch {}, iteration {}", interval.epoch.value_or(0),
                                 interval.last_step);
  if (interval.total && *interval.total > 0) line += fmt::format("/{}", *interval.total - 1);
  for (const Metric& metric : interval.metrics) {
    line += fmt::format(" | {}: {}", sys::printable(metric.name), metric_text(metric.value));
  }
  if (interval.step_time && find_metric(interval, timing_name) == nullptr &&
      !options.exclude.contains(timing_name)) {
    line += fmt::format(" | {}: {}", timing_name, metric_text(interval.step_time->count()));
  }
  return line + "\n";
}

std::string megatron_line(const IntervalSummary& interval, const Options& options,
                          std::chrono::system_clock::time_point now) {
  const std::time_t seconds = std::chrono::system_clock::to_time_t(now);
  std::tm local{};
  ::localtime_r(&seconds, &local);
  const auto micro = std::chrono::floor<std::chrono::microseconds>(now.time_since_epoch());
  std::string line = fmt::format(" [{:%Y-%m-%d %H:%M:%S}.{:06}] iteration {:8}", local,
                                 micro.count() % 1'000'000, interval.last_step + 1);
  line += interval.total ? fmt::format("/{:8} |", *interval.total) : " |";

  const auto add = [&](const std::string& label, const char* format, const protocol::Value& value) {
    const auto* number = std::get_if<double>(&value);
    // fmt shows the sign of a NaN, and Python does not.
    line += fmt::format(
        " {}: {} |", label,
        number == nullptr ? metric_text(value)
                          : fmt::format(fmt::runtime(format), std::isnan(*number) ? NAN : *number));
  };
  // The program's own metric wins over what profrun measured.
  const auto field = [&](const char* label, const char* format, const char* metric,
                         std::optional<double> measured = std::nullopt) {
    if (const Metric* reported = find_metric(interval, metric)) {
      add(label, format, reported->value);
    } else if (measured && !options.exclude.contains(metric)) {
      add(label, format, *measured);
    }
  };

  field("consumed samples", "{:12.0f}", "consumed_samples", interval.consumed_samples);
  if (interval.step_time) {
    add("elapsed time per iteration (ms)", "{:.1f}", interval.step_time->count() * 1e3);
  }
  field("throughput per GPU (TFLOP/s/GPU)", "{:.1f}", "tflops", interval.tflops);
  field("learning rate", "{:.6E}", "lr");
  field("global batch size", "{:5.0f}", "global_batch_size", interval.batch_size);
  for (const Metric& metric : interval.metrics) {
    // The loss that backward() was given only repeats Megatron's own.
    if (metric.name == "loss" && find_metric(interval, "lm loss") != nullptr) continue;
    if (prints_as_loss(metric.name)) add(sys::printable(metric.name), "{:.6E}", metric.value);
  }
  field("loss scale", "{:.1f}", "loss_scale");
  field("grad norm", "{:.3f}", "grad_norm");
  field("num zeros", "{:.0f}", "num_zeros");
  field("params norm", "{:.3f}", "params_norm");
  return line +
         fmt::format(" number of skipped iterations: {:3} | number of nan iterations: {:3} |\n",
                     interval.skipped, interval.non_finite);
}

std::string timers_block(const IntervalSummary& interval, TimersStyle style) {
  if (interval.timers.empty() || style == TimersStyle::off) return "";
  std::string block = style == TimersStyle::minmax ? "(min, max) time across ranks (ms):\n"
                      : style == TimersStyle::max  ? "max time across ranks (ms):\n"
                                                   : "times across ranks (ms):\n";
  for (const auto& timer : interval.timers) {
    const std::string name = sys::printable(timer.name);
    if (style == TimersStyle::all) {
      block += fmt::format("  {}:\n", name);
      for (const auto& [rank, mean] : timer.by_rank) {
        block += fmt::format("     rank {:2}: {:.2f}\n", rank, mean.count() * 1e3);
      }
      continue;
    }
    const auto [least, most] = std::ranges::minmax_element(
        timer.by_rank, {}, [](const auto& entry) { return entry.second; });
    const double low = least->second.count() * 1e3;
    const double high = most->second.count() * 1e3;
    block += fmt::format("    {:.<48}: {}\n", name + " ",
                         style == TimersStyle::max ? fmt::format("{:.2f}", high)
                                                   : fmt::format("({:.2f}, {:.2f})", low, high));
  }
  return block;
}

}  // namespace

bool prints_as_loss(const std::string& metric) {
  constexpr std::array fields = {"consumed_samples", "tflops",    "lr",        "global_batch_size",
                                 "loss_scale",       "grad_norm", "num_zeros", "params_norm"};
  return std::ranges::find(fields, metric) == fields.end();
}

std::string interval_text(const IntervalSummary& interval, const Options& options,
                          std::chrono::system_clock::time_point now) {
  if (interval.stage != Stage::fit) return evaluation_line(interval);
  return (options.format == LineFormat::nemo ? nemo_line(interval, options)
                                             : megatron_line(interval, options, now)) +
         timers_block(interval, options.timers);
}

}  // namespace profrun::progress
