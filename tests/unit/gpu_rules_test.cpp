#include <gtest/gtest.h>

#include "planted_run.hpp"

namespace profrun::analysis::rules {
namespace {

using namespace std::chrono_literals;

Matches matches_of(const std::vector<GpuCapture>& captures, const stats::Run& run = {}) {
  return matches_in({run, JobProfile(run), captures});
}

/// For a window of 1 s in which the GPU computed for 400 ms.
Matches idle_if_steps_take(Seconds undisturbed, const stats::Run& run = {}) {
  GpuBreakdown gpu;
  gpu.totals.span = 1s;
  gpu.totals.busy = gpu.totals.compute = 400ms;
  gpu.idle.by_cause[IdleCause::host] = 600ms;
  return matches_of({{0, &gpu, undisturbed, true}}, run);
}

TEST(GpuRules, IdleTimeIsAShareOfTheWindow) {
  const Match idle = idle_if_steps_take(1s).at(0);
  EXPECT_NEAR(idle.cost, 0.6, 1e-6);
  EXPECT_NEAR(std::get<GpuIdle>(idle.evidence).idle.time, 0.6, 1e-9);
  EXPECT_EQ(finding_of(idle).message,
            "an idle GPU costs 60% of the run: it had no work for 600 ms of the 1.00 s captured on "
            "rank 0; all of that is the host's own work");
}

TEST(GpuRules, IdleTimeThatTheCaptureAddedCostsNothing) {
  EXPECT_TRUE(idle_if_steps_take(400ms).empty());
  const Finding idle = finding_of(idle_if_steps_take(500ms).at(0));
  EXPECT_NEAR(idle.cost, 0.2, 1e-6);
  EXPECT_NE(idle.message.find("(60%, before allowing for"), std::string::npos) << idle.message;
}

TEST(GpuRules, IdleTimeThatTheLoaderExplainsIsNotCountedTwice) {
  const Matches matches = idle_if_steps_take(1s, run_of(1, [](StepRecord& record, int) {
                                               for (float& phase : record.phases) phase *= 0.42F;
                                               record.phases[Phase::data] = 0.58F;
                                             }));
  ASSERT_EQ(matches.size(), 1U);
  EXPECT_TRUE(matches[0].is<Stall>());
}

/// Steps of 90 ms of compute and an all-reduce of 1 ms. The host launches them 1 ms apart.
GpuBreakdown steps_with_waits(const std::vector<Nanos>& waits, const char* step_name = nullptr,
                              Nanos device = {}) {
  trace::Trace trace;
  for (size_t step = 0; step < waits.size(); ++step) {
    const Nanos host = 1ms * step;
    trace.spans.push_back(
        {.start = host,
         .duration = 1ms,
         .name = trace.names.intern(step_name != nullptr ? step_name : std::to_string(step)),
         .kind = step_name != nullptr ? trace::Kind::annotation : trace::Kind::step});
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

Matches if_rank_0_waits(const std::vector<Nanos>& waits) {
  const GpuBreakdown early = steps_with_waits(waits);
  const GpuBreakdown late = steps_with_waits(std::vector<Nanos>(waits.size()));
  return matches_of({{0, &early, {}, true, true}, {1, &late, {}, true, true}});
}

TEST(GpuRules, WaitingInAWindowsFirstStepIsNoEvidence) {
  EXPECT_TRUE(if_rank_0_waits({300ms, 0ms, 0ms}).empty());
  EXPECT_TRUE(if_rank_0_waits({300ms}).empty());
}

TEST(GpuRules, WaitingInTheLaterStepsNamesTheRankThatCameLast) {
  const Matches matches = if_rank_0_waits({300ms, 60ms, 60ms});
  ASSERT_EQ(matches.size(), 1U);
  const Match& late = matches[0];
  EXPECT_EQ(late.ranks, std::vector{1});
  EXPECT_NEAR(std::get<AwaitedGpu>(late.evidence).most.time, 0.120, 1e-9);
  EXPECT_EQ(name_of(finding_of(late).cause), "straggler");
}

TEST(GpuBreakdown, ATraceWithoutMarksTakesItsStepsFromTheOptimizer) {
  const GpuBreakdown gpu = steps_with_waits({300ms, 0ms, 0ms}, "Optimizer.step#Adam.step");
  EXPECT_EQ(gpu.later.step_times, (std::vector<Nanos>{91ms, 91ms}));
  EXPECT_TRUE(matches_of({{0, &gpu}}).empty());
}

TEST(GpuRules, ATraceThatStartsSoonerMakesNoStraggler) {
  const GpuBreakdown early = steps_with_waits({300ms, 0ms, 0ms, 0ms}, "some range");
  const GpuBreakdown late = steps_with_waits({0ms, 0ms, 0ms, 0ms}, "some range", 300ms);
  EXPECT_TRUE(matches_of({{0, &early}, {1, &late}}).empty());
}

TEST(GpuBreakdown, TheTotalsKeepTheFirstStep) {
  const GpuBreakdown gpu = steps_with_waits({300ms, 0ms, 0ms});
  EXPECT_EQ(gpu.totals.exposed_communication, 303ms);
  EXPECT_EQ(gpu.later.steps, 2);
  EXPECT_EQ(gpu.later.totals.span, 182ms);
  EXPECT_EQ(gpu.later.totals.exposed_communication, 2ms);
}

}  // namespace
}  // namespace profrun::analysis::rules
