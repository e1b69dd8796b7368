#include "analysis/findings/gpu_findings.hpp"

#include <gtest/gtest.h>

namespace profrun::analysis {
namespace {

using namespace std::chrono_literals;

/// Of a window of 1 s in which the GPU computed for 400 ms.
Findings findings_if_steps_take(protocol::Seconds undisturbed, const Findings& known = {}) {
  GpuBreakdown gpu;
  gpu.totals.span = 1s;
  gpu.totals.busy = gpu.totals.compute = 400ms;
  return gpu_findings({{0, &gpu, undisturbed, true}}, known);
}

TEST(GpuFindings, IdleTimeIsAShareOfTheWindow) {
  const Finding idle = findings_if_steps_take(1s).at(0);
  EXPECT_NEAR(idle.cost, 0.6, 1e-9);
  EXPECT_TRUE(idle.message.ends_with("captured on rank 0")) << idle.message;
}

TEST(GpuFindings, IdleTimeThatTheCaptureAddedCostsNothing) {
  EXPECT_TRUE(findings_if_steps_take(400ms).empty());
  const Finding idle = findings_if_steps_take(500ms).at(0);
  EXPECT_NEAR(idle.cost, 0.2, 1e-9);
  EXPECT_NE(idle.message.find("(60%, before allowing for"), std::string::npos) << idle.message;
}

TEST(GpuFindings, IdleTimeThatTheLoaderExplainsIsNotCountedTwice) {
  EXPECT_TRUE(findings_if_steps_take(1s, {{Cause::data, {0}, 0.58}}).empty());
}

/// Steps of 90 ms of compute and an all-reduce of 1 ms. The host launches them 1 ms apart.
GpuBreakdown steps_with_waits(const std::vector<Nanos>& waits) {
  trace::Trace trace;
  Nanos device{};
  for (size_t step = 0; step < waits.size(); ++step) {
    const Nanos host = 1ms * step;
    trace.spans.push_back({.start = host, .duration = 1ms, .kind = trace::Kind::step});
    for (const auto& [name, duration] :
         {std::pair<const char*, Nanos>{"gemm", 90ms}, {"ncclKernel", 1ms + waits[step]}}) {
      const auto id = static_cast<int64_t>(trace.spans.size());
      trace.spans.push_back({.start = host, .correlation = id, .kind = trace::Kind::runtime_call});
      trace.spans.push_back({.start = device,
                             .duration = duration,
                             .correlation = id,
                             .name = trace.names.intern(name),
                             .kind = trace::Kind::kernel});
      device += duration;
    }
  }
  return gpu_breakdown(trace, Launches(trace)).value_or(GpuBreakdown{});
}

Findings findings_if_rank_0_waits(const std::vector<Nanos>& waits) {
  const GpuBreakdown early = steps_with_waits(waits);
  const GpuBreakdown late = steps_with_waits(std::vector<Nanos>(waits.size()));
  return gpu_findings({{0, &early, {}, true, true}, {1, &late, {}, true, true}}, {});
}

TEST(GpuFindings, WaitingInAWindowsFirstStepIsNoEvidence) {
  EXPECT_TRUE(findings_if_rank_0_waits({300ms, 0ms, 0ms}).empty());
  EXPECT_TRUE(findings_if_rank_0_waits({300ms}).empty());
}

TEST(GpuFindings, WaitingInTheLaterStepsIs) {
  const Finding straggler = findings_if_rank_0_waits({300ms, 60ms, 60ms}).at(0);
  EXPECT_EQ(straggler.cause, Cause::straggler);
  EXPECT_EQ(straggler.ranks, std::vector{1});
}

TEST(GpuBreakdown, TheTotalsKeepTheFirstStep) {
  const GpuBreakdown gpu = steps_with_waits({300ms, 0ms, 0ms});
  EXPECT_EQ(gpu.totals.exposed_communication, 303ms);
  EXPECT_EQ(gpu.later.steps, 2);
  EXPECT_EQ(gpu.later.totals.span, 182ms);
  EXPECT_EQ(gpu.later.totals.exposed_communication, 2ms);
}

}  // namespace
}  // namespace profrun::analysis
