#pragma once

#include <optional>
#include <string>

#include "report/window_traces.hpp"

namespace profrun::report {

/// How fast one rank's training went in the steady state. What is not known is absent.
struct Throughput {
  enum class Source {
    logged,      ///< By the program, or counted by its framework.
    embedding,   ///< The integer batch that entered the model's embedding.
    operators,   ///< The shapes of a window's operators.
    parameters,  ///< The estimate from the model's parameters and the tokens.
  };

  Throughput() = default;
  Throughput(const stats::Run& run, const stats::Rank& rank, const Traces& traces);

  /// The closing line's part, as in ", 81920 tokens/s, 412 TFLOP/s, MFU 41.7%".
  [[nodiscard]] std::string short_text() const;
  /// Sentences with the figures, and where each comes from.
  [[nodiscard]] std::vector<std::string> sentences(const stats::Facts& facts) const;

  std::optional<double> tokens_per_step;  ///< These two are the whole job's.
  std::optional<double> tokens_per_second;
  Source tokens_source = Source::logged;
  std::optional<double> flops_per_step;  ///< These and the rest are for one device.
  std::optional<double> tflops_per_second;
  Source flops_source = Source::logged;
  std::optional<double> peak_tflops;
  bool is_peak_given = false;  ///< With --peak-tflops.
  std::optional<double> mfu_percent;

 private:
  void count_tokens(const stats::Run& run, const stats::Rank& rank, const stats::StageStats& fit,
                    double step_seconds);
  void count_flops(const stats::Rank& rank, const stats::StageStats& fit, const Traces& traces,
                   double step_seconds);

  const char* time_base_ = "";  ///< How the framework's clock differs from ours, for a sentence.
};

}  // namespace profrun::report

template <>
inline constexpr std::array<std::string_view, 4>
    profrun::protocol::names_of<profrun::report::Throughput::Source> = {"logged", "embedding",
                                                                        "operators", "parameters"};
