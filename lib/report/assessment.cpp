#include "report/assessment.hpp"

#include "analysis/wording.hpp"
#include "report/gates.hpp"

namespace profrun::report {

Assessment::Assessment(const stats::Run& of, const Traces& its_traces)
    : run(of), traces(its_traces), diagnosis(analysis::diagnose(of, gpu_lookup(its_traces))) {
  if (run.ending && run.ending->exit_code == 0) failed_gates = check_gates(run, traces);
}

std::optional<int> Assessment::exit_code() const {
  if (!run.ending) return std::nullopt;
  return failed_gates.empty() ? run.ending->exit_code : exit_gate_failed;
}

std::vector<GpuWindow> gpu_windows(const Assessment& assessment) {
  std::vector<GpuWindow> windows;
  const analysis::GpuOf gpu_of = gpu_lookup(assessment.traces);
  for (const auto& [number, rank] : assessment.run.ranks) {
    for (const stats::Window& window : rank.windows) {
      if (gpu_of(window) == nullptr) continue;
      windows.push_back({"rank " + std::to_string(number) + ", " +
                             analysis::steps_text(window.start(), window.end()),
                         gpu_of(window)});
    }
  }
  return windows;
}

analysis::GpuOf gpu_lookup(const Traces& traces) {
  return [&traces](const stats::Window& window) {
    const auto& analysis = outcome_of(traces, window).analysis;
    return analysis && analysis->gpu ? &*analysis->gpu : nullptr;
  };
}

}  // namespace profrun::report
