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
  EXPECT_NEAR(match.cost, (2 - 1.25) / 2, 1e-6);
  EXPECT_EQ(std::get<Phase>(slow.difference.part), Phase::backward);
  EXPECT_NEAR(slow.difference.here, 1.5, 1e-9);
  EXPECT_NEAR(slow.difference.elsewhere, 0.5, 1e-9);
  EXPECT_NEAR(slow.slowest_share, 1, 1e-9);
}

TEST(Rules, RanksThatAreSlowestInTurnAreAnImbalance) {
  const auto [match, uneven] = only_match<Imbalance>(run_of(4, [](StepRecord& record, int rank) {
    record.phases[Phase::forward] += record.step % 4 == rank ? 1.0F : 0.0F;
  }));
  EXPECT_EQ(match.ranks, (std::vector{0, 1, 2, 3}));
  EXPECT_EQ(std::get<Phase>(uneven.difference.part), Phase::forward);
  EXPECT_EQ(uneven.slowest_share, 0.25);
}

TEST(Rules, RanksWithBatchesOfOneSizeAreNotToldToEvenThemOut) {
  const auto advice_if = [](float size) {
    return finding_of(only_match<Imbalance>(run_of(2,
                                                   [=](StepRecord& record, int rank) {
                                                     record.batch_size = size;
                                                     record.phases[Phase::forward] +=
                                                         record.step % 2 == rank ? 1 : 0;
                                                   }))
                          .first)
        .advice;
  };
  EXPECT_PRED2(has, advice_if(8), "of one size");
  EXPECT_PRED2(has, advice_if(0), "batches of equal cost");
}

TEST(Rules, EachStallPhaseIsACauseOfItsOwnName) {
  for (const Phase phase : stats::phases_of<PhaseKind::stall>) {
    const auto [match, stall] = only_match<Stall>(run_of(2, [&](StepRecord& record, int rank) {
      record.phases[phase] = rank == 1 && record.step % 10 == 0 ? 10.0F : 0.0F;
    }));
    EXPECT_EQ(match.ranks, std::vector{1});
    EXPECT_NEAR(match.cost, 0.5, 1e-6);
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
  EXPECT_EQ(stall.phase, std::nullopt);
  EXPECT_NEAR(match.cost, 0.25, 1e-6);
  EXPECT_TRUE(matches_in(starved(true)).empty());
}

TEST(Rules, ASlowdownHasItsFirstStepAndItsPhase) {
  stats::Run run = run_of(2, [](StepRecord& record, int) {
    record.phases[Phase::optimizer] += record.step >= 60 ? 1.0F : 0.0F;
  });
  const auto [match, slower] = only_match<Slowdown>(run);
  EXPECT_NEAR(match.cost, 40.0 / 140, 1e-6);
  EXPECT_EQ(std::tuple(slower.steps.first, slower.steps.usual_time, slower.steps.time),
            std::tuple(60, 1.0, 2.0));
  EXPECT_EQ(std::get<Phase>(slower.steps.growth.value_or(Difference{}).part), Phase::optimizer);
  EXPECT_FALSE(slower.began_with_capture);

  run.disturbances.set("window", {.step = 60}, 62);
  EXPECT_TRUE(only_match<Slowdown>(run).second.began_with_capture);
}

TEST(Rules, APaceThatKeepsComingBackIsNoSlowdown) {
  const auto has_slowdown = [](int64_t fast_again) {
    const stats::Run run = run_of(1, [&](StepRecord& record, int) {
      const bool is_slow =
          record.step >= 30 && (record.step < 70 || record.step >= 70 + fast_again);
      record.phases[Phase::forward] += is_slow ? 0.2F : 0.0F;
    });
    return std::ranges::any_of(matches_in(run), &Match::is<Slowdown>);
  };
  EXPECT_TRUE(has_slowdown(3));
  EXPECT_FALSE(has_slowdown(12));
}

TEST(Rules, ASlowdownIsNotLaidOnAPhaseThatHoldsUntimedWaits) {
  const auto slowdown_if_timed = [](int64_t until, int64_t every) {
    return only_match<Slowdown>(run_of(2, [&](StepRecord& record, int rank) {
      const bool is_timed = record.step < until || record.step % every == 0;
      record.has_untimed_waits = !is_timed;
      if (record.step < 60) return;
      if (rank == 1) record.phases[Phase::optimizer] += 1;
      if (rank == 0 && !is_timed) record.phases[Phase::backward] += 1;
    }));
  };
  const auto [match, slower] = slowdown_if_timed(10, 5);
  EXPECT_EQ(match.ranks, std::vector{1});
  EXPECT_EQ(std::get<Phase>(slower.steps.growth.value_or(Difference{}).part), Phase::optimizer);
  EXPECT_FALSE(slowdown_if_timed(3, 1000).second.steps.growth);
}

TEST(Rules, AClockBelowThatOfItsPeersIsThrottlingOnlyIfTheRankIsSlower) {
  const auto with_work = [](float of_rank_1) {
    stats::Run run = run_of(3, [&](StepRecord& record, int rank) {
      for (float& phase : record.phases) phase *= rank == 1 ? of_rank_1 : 1;
    });
    for (int rank = 0; const int megahertz : {1600, 1200, 1600})
      run.ranks[rank++].device.add(
          {.clock_events = 0, .megahertz = megahertz, .max_megahertz = 2000});
    return run;
  };
  const auto [match, gpu] = only_match<Throttling>(with_work(4.0F / 3));
  EXPECT_EQ(std::tuple(match.ranks, gpu.is_against_peers), std::tuple(std::vector{1}, true));
  EXPECT_NEAR(match.cost, 0.25, 1e-6);
  EXPECT_TRUE(matches_in(with_work(1)).empty());
}

TEST(Rules, LoadingOnABusyCoreIsNotChargedTwice) {
  const Matches matches = matches_in(run_of(1, [](StepRecord& record, int) {
    record.phases[Phase::data] = 9;
    record.running = record.queued = 5;
  }));
  ASSERT_EQ(matches.size(), 2U);
  EXPECT_NEAR(matches[0].cost + matches[1].cost, 0.95, 1e-6);
}

TEST(Rules, ABubbleCostsWhatMoreMicroBatchesWouldSave) {
  stats::Run run;
  for (const int rank : {0, 1}) {
    for (int64_t step = 0; step < 20; ++step) {
      StepRecord record{.step = step, .time = Seconds(3)};
      record.phases[Phase::backward] = 2;
      record.phases[Phase::wait] = 1;
      run.ranks[rank].stages[Stage::fit].times.add(record, {});
    }
    run.ranks[rank].facts = {.pipeline_stages = 2, .micro_batches = 2};
  }
  const Finding bubble = finding_of(only_match<PipelineBubble>(run).first);
  // 8 micro-batches take 9 turns of 0.25 s.
  EXPECT_NEAR(bubble.cost, 1 - 2.25 / 3, 1e-6);
  EXPECT_TRUE(bubble.advice.starts_with("Split the batch into 8 micro-batches"));
}

TEST(Baselines, SlowerStepsAreNoSlowdownIfTheWorkHasChanged) {
  const auto diagnosis_if = [](const std::function<void(StepRecord&)>& change) {
    stats::Run run = run_of(1, [&](StepRecord& record, int) {
      record.batch_size = 8;
      if (record.step < 70) return;
      for (float& phase : record.phases) phase *= 3;
      change(record);
    });
    run.ranks[0].stages[Stage::fit].steps = 100;
    const Diagnosis diagnosis = diagnose(run, [](const stats::Window&) { return nullptr; });
    return diagnosis.findings.empty() ? diagnosis.all_clear : diagnosis.findings[0].message;
  };
  const std::string healthy = "no cause was found that costs 5% of the run or more";
  EXPECT_EQ(diagnosis_if([](StepRecord& record) { record.trial = 1; }), healthy);
  EXPECT_EQ(diagnosis_if([](StepRecord& record) { record.batch_size = 24; }), healthy);
  // The agent sees an unfrozen body a few steps late.
  EXPECT_EQ(diagnosis_if([](StepRecord& record) { record.trained_set = record.step > 72 ? 1 : 0; }),
            healthy);
  EXPECT_TRUE(diagnosis_if([](StepRecord&) {}).starts_with("steps have been slower since step 70"));
}

TEST(Baselines, SequencesThatGrowOnEveryStepAreNoSlowdown) {
  EXPECT_TRUE(matches_in(run_of(1, [](StepRecord& record, int) {
                record.batch_size = static_cast<float>(100 + record.step);
                for (float& phase : record.phases) phase *= record.batch_size / 100;
              })).empty());
}

TEST(Baselines, AGraphThatGrowsWhileTheBackwardPassDoesNotIsASlowdown) {
  only_match<Slowdown>(run_of(1, [](StepRecord& record, int) {
    record.batch_size = static_cast<float>(100 + record.step);
    record.phases[Phase::optimizer] += static_cast<float>(record.step) / 100;
  }));
}

TEST(Baselines, StepsWithLargerBatchesAreNoSlowSteps) {
  stats::Run run = run_of(1, [](StepRecord& record, int) {
    record.batch_size = static_cast<float>(record.step % 7 == 0 ? 50 : 10 + record.step % 2);
    for (float& phase : record.phases) phase *= record.batch_size / 10;
  });
  run.ranks[0].stages[Stage::fit].steps = 100;
  EXPECT_EQ(diagnose(run, [](const stats::Window&) { return nullptr; }).all_clear,
            "no cause was found that costs 5% of the run or more");
}

TEST(Rules, BatchesThatWereLoadedAheadSetNoPace) {
  const auto loading_from = [](int64_t first) {
    return run_of(1, [=](StepRecord& record, int) {
      record.phases[Phase::data] = record.step >= first ? 2 : 0;
    });
  };
  only_match<Stall>(loading_from(16));
  only_match<Slowdown>(loading_from(75));
}

TEST(Rules, ABackwardPassThatAloneGrowsIsToldToDetach) {
  const auto advice_if = [](float forward_growth) {
    return finding_of(only_match<Slowdown>(run_of(1,
                                                  [=](StepRecord& record, int) {
                                                    record.phases[Phase::forward] +=
                                                        forward_growth *
                                                        static_cast<float>(record.step);
                                                    record.phases[Phase::backward] +=
                                                        0.02F * static_cast<float>(record.step);
                                                  }))
                          .first)
        .advice;
  };
  EXPECT_TRUE(has(advice_if(0), "detach()"));
  EXPECT_FALSE(has(advice_if(0.01F), "detach()"));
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
  EXPECT_TRUE(matches_in({run, on_cpu}).empty());

  run.ranks[0].device.add({});
  JobProfile on_gpu(run);
  EXPECT_EQ(mark_slow_processor(on_gpu), 0);
  EXPECT_EQ(matches_in({run, on_gpu}).size(), 1U);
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
