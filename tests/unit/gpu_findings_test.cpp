#include "analysis/gpu_findings.hpp"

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

}  // namespace
}  // namespace profrun::analysis
