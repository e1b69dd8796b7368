#include <gtest/gtest.h>

#include <cmath>

#include "analysis/findings/messages.hpp"
#include "analysis/processor_speed.hpp"
#include "planted_run.hpp"

namespace profrun::analysis::rules {
namespace {

TEST(Rules, NoneMatchesAHealthyJob) {
  EXPECT_TRUE(matches_in(run_of(4, [](StepRecord&, int) {})).empty());
}

TEST(Rules, AStragglerCostsWhatAnEvenSplitWouldSave) {
  const auto [match, slow] = only_match<Straggler>(run_of(4, [](StepRecord& record, int rank) {
    record.phases[Phase::backward] += rank == 2 ? 1.0F : 0.0F;
  }));
  EXPECT_EQ(match.ranks, std::vector{2});
  EXPECT_DOUBLE_EQ(match.cost, (2 - 1.25) / 2);
  EXPECT_EQ(std::get<Phase>(slow.difference.part), Phase::backward);
  EXPECT_NEAR(slow.difference.here, 1.5, 1e-9);
  EXPECT_NEAR(slow.difference.elsewhere, 0.5, 1e-9);
  EXPECT_EQ(slow.slowest_share, 1);
}

TEST(Rules, RanksThatAreSlowestInTurnAreAnImbalance) {
  const auto [match, uneven] = only_match<Imbalance>(run_of(4, [](StepRecord& record, int rank) {
    record.phases[Phase::forward] += record.step % 4 == rank ? 1.0F : 0.0F;
  }));
  EXPECT_EQ(match.ranks, (std::vector{0, 1, 2, 3}));
  EXPECT_EQ(std::get<Phase>(uneven.difference.part), Phase::forward);
  EXPECT_EQ(uneven.slowest_share, 0.25);
}

TEST(Rules, EachStallPhaseIsACauseOfItsOwnName) {
  for (const Phase phase : stats::phases_of<PhaseKind::stall>) {
    const auto [match, stall] = only_match<Stall>(run_of(2, [&](StepRecord& record, int rank) {
      record.phases[phase] = rank == 1 && record.step % 10 == 0 ? 10.0F : 0.0F;
    }));
    EXPECT_EQ(std::tuple(match.ranks, match.cost), std::tuple(std::vector{1}, 0.5));
    EXPECT_EQ(std::tuple(stall.stalled_steps, stall.time_when_stalled, stall.others_wait),
              std::tuple(10U, 10.0, true));
    EXPECT_EQ(name_of(finding_of(match).cause), protocol::name_of(phase));
  }
}

TEST(Rules, TimeWithoutACpuIsContentionUnlessWeWereWritingReports) {
  const auto starved = [](bool during_reporting) {
    return run_of(1, [=](StepRecord& record, int) {
      record.queued = 0.25;
      record.during_reporting = during_reporting;
    });
  };
  const auto [match, stall] = only_match<Stall>(starved(false));
  EXPECT_EQ(std::tuple(stall.phase, match.cost), std::tuple(std::nullopt, 0.25));
  EXPECT_TRUE(matches_in(starved(true)).empty());
}

TEST(Rules, ASlowdownHasItsFirstStepAndItsPhase) {
  stats::Run run = run_of(2, [](StepRecord& record, int) {
    record.phases[Phase::optimizer] += record.step >= 60 ? 1.0F : 0.0F;
  });
  const auto [match, slower] = only_match<Slowdown>(run);
  EXPECT_NEAR(match.cost, 40.0 / 140, 1e-9);
  EXPECT_EQ(std::tuple(slower.steps.first, slower.steps.usual_time, slower.steps.time),
            std::tuple(60, 1.0, 2.0));
  EXPECT_EQ(std::get<Phase>(slower.steps.growth.value_or(Difference{}).part), Phase::optimizer);
  EXPECT_FALSE(slower.began_with_capture);

  run.disturbances.set("window", {.step = 60}, 62);
  EXPECT_TRUE(only_match<Slowdown>(run).second.began_with_capture);
}

TEST(Rules, AClockBelowThatOfItsPeersIsThrottling) {
  stats::Run run;
  for (int rank = 0; const int megahertz : {1600, 1200, 1600})
    run.ranks[rank++].device.add(
        {.clock_events = 0, .megahertz = megahertz, .max_megahertz = 2000});
  const auto [match, gpu] = only_match<Throttling>(run);
  EXPECT_EQ(std::tuple(match.ranks, match.cost, gpu.is_against_peers),
            std::tuple(std::vector{1}, 0.25, true));
}

TEST(Rules, ANanNamesTheRanksThatHadItFirst) {
  stats::Run run;
  for (int rank = 0; const int64_t onset : {8, 6, 6}) {
    stats::MetricStats& loss = run.ranks[rank++].stages[Stage::fit].metrics["loss"];
    for (int64_t step = 0; step < 10; ++step)
      loss.add(step < onset ? 1.0 : std::nan(""), {step, Stage::fit, step});
  }
  const auto [match, values] = only_match<NonFinite>(run);
  EXPECT_EQ(std::tuple(match.ranks, match.cost), std::tuple(std::vector{1, 2}, 0.4));
  EXPECT_EQ(std::tuple(values.metric, values.first.step), std::tuple("loss", 6));
}

TEST(ProcessorSpeed, ExplainsASlowCoreButNothingInAJobWithAGpu) {
  stats::Run run = run_of(2, [](StepRecord& record, int rank) {
    const float factor = rank == 1 ? 2.0F : 1.0F;
    for (float& phase : record.phases) phase *= factor;
    record.running = factor;
    record.probe = factor * 1e-6F;
  });
  JobProfile on_cpu(run);
  EXPECT_DOUBLE_EQ(mark_slow_processor(on_cpu), 0.5);
  EXPECT_TRUE(straggler({run, on_cpu}).empty());

  run.ranks[0].device.add({});
  JobProfile on_gpu(run);
  EXPECT_EQ(mark_slow_processor(on_gpu), 0);
  EXPECT_EQ(straggler({run, on_gpu}).size(), 1U);
}

TEST(ProcessorSpeed, ExplainsNothingOfARankThatHasOtherWork) {
  const stats::Run run = run_of(2, [](StepRecord& record, int rank) {
    if (rank == 1) {
      record.phases[Phase::forward] *= 8;
      record.phases[Phase::backward] *= 8;
      record.phases[Phase::optimizer] *= 3;
    }
    record.running = static_cast<float>(record.phases.sum<PhaseKind::compute>());
    record.probe = rank == 1 ? 1.5e-6F : 1e-6F;
  });
  JobProfile job(run);
  EXPECT_EQ(mark_slow_processor(job), 0);
}

}  // namespace
}  // namespace profrun::analysis::rules
