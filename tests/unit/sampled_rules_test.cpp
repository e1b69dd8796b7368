#include "planted_run.hpp"

namespace profrun::analysis::rules {
namespace {

using stats::Gil;
using stats::Role;

/// Each step of each rank has a quarter of a second more before its backward pass: 20% in all.
stats::Run slower_run(int ranks = 1) {
  stats::Run run =
      run_of(ranks, [](StepRecord& record, int) { record.phases[Phase::forward] += 0.25F; });
  for (int rank = 0; rank < ranks; ++rank) plant_model(run, rank);
  return run;
}

TEST(SampledRules, AHealthyJobHasNoFindingAndIsToldItsLargestLines) {
  stats::Run run = run_of(1, [](StepRecord&, int) {});
  run.ranks[0].stages[Stage::fit].steps = 100;
  plant_model(run, 0);
  const Diagnosis diagnosis = diagnose(run, [](const stats::Window&) { return nullptr; });
  EXPECT_TRUE(diagnosis.findings.empty());
  EXPECT_NE(diagnosis.top_place.find("train.py:11"), std::string::npos);
}

TEST(SampledRules, TheProgramsOwnPythonIsHostCodeAtItsLine) {
  stats::Run run = slower_run();
  plant(run, 0, {own("train", 13), own("summarize", 40)}, 25);
  const auto [match, code] = only_match<HostCode>(run);
  EXPECT_NEAR(match.cost, 0.2, 1e-6);
  EXPECT_EQ(match.where.at(0).frame, own("summarize", 40));
  EXPECT_EQ(name_of(finding_of(match).cause), "host-code");
}

TEST(SampledRules, HostCodeLiesInEveryStepHoweverUnevenlyTheWaitsWereTimed) {
  for (const int period : {7, 40, 90, 1000}) {
    SCOPED_TRACE(period);
    stats::Run run = run_of(2, [&](StepRecord& record, int) {
      record.phases[Phase::forward] += 1;
      record.has_untimed_waits = record.step >= 20 && record.step % period != 0;
    });
    for (const int rank : {0, 1}) {
      plant_model(run, rank);
      plant(run, rank, {own("train", 13), own("summarize", 40)}, 100);
    }
    EXPECT_NEAR(only_match<HostCode>(run).first.cost, 0.5, 1e-6);
    const JobProfile job(run);
    const TimeTable table = table_of({run, job});
    for (const Row& row : table.rows)
      ASSERT_NEAR(row.cells.at(0)[Part::host_code], 1, 1e-5) << row.step->step;
  }
}

TEST(SampledRules, ASleepOutsideTheModelIsHostCodeAndALargeOperatorInsideItIsNot) {
  stats::Run outside =
      run_of(1, [](StepRecord& record, int) { record.phases[Phase::forward] += 1; });
  plant_model(outside, 0);
  plant(outside, 0, {own("train", 13), own("upload", 40)}, 100, {.gil = Gil::released});
  EXPECT_EQ(only_match<HostCode>(outside).first.where.at(0).frame, own("upload", 40));

  stats::Run inside = slower_run();
  plant(inside, 0, {own("train", 10), call_of_module(), own("Net.forward", 4)}, 25,
        {.gil = Gil::released});
  EXPECT_TRUE(matches_in(inside).empty());
}

TEST(SampledRules, ALoopOfTinyOperatorsCostsItsPythonAndTheirDispatch) {
  stats::Run run = slower_run();
  const Stack loop = {own("train", 10), call_of_module(), own("Net.pool", 6)};
  plant(run, 0, loop, 4);
  plant(run, 0, loop, 21, {.gil = Gil::released});
  const auto [match, code] = only_match<HostCode>(run);
  EXPECT_NEAR(match.cost, (4 + 16) / 125.0, 1e-6);
  EXPECT_TRUE(code.is_tiny_operators);
}

TEST(SampledRules, TheBookkeepingOfShardingIsNotTheProgramsPython) {
  stats::Run run = slower_run();
  plant(run, 0,
        {own("Block.forward", 6), call_of_module(),
         installed("torch/distributed/tensor/_dispatch.py", "OpDispatcher.dispatch")},
        25);
  EXPECT_TRUE(matches_in(run).empty());
}

TEST(SampledRules, OneFullCollectionIsNoPatternAndTwoAre) {
  const auto collecting_at = [](const std::set<int64_t>& steps) {
    return matches_in(run_of(1, [&](StepRecord& record, int) {
      record.phases[Phase::gc] = steps.contains(record.step) ? 20.0F : 0.0F;
    }));
  };
  EXPECT_TRUE(collecting_at({30}).empty());
  EXPECT_EQ(collecting_at({30, 70}).size(), 1U);
}

TEST(SampledRules, RareLongBatchesAreAnImbalance) {
  only_match<Imbalance>(run_of(2, [](StepRecord& record, int rank) {
    const float length = record.step % 10 == (rank == 0 ? 0 : 5) ? 20 : 1;
    record.phases[Phase::forward] *= length;
    record.phases[Phase::backward] *= length;
  }));
}

TEST(SampledRules, APauseInAForwardPassDoesNotHideBatchesOfKnownSizes) {
  only_match<Imbalance>(run_of(2, [](StepRecord& record, int rank) {
    record.batch_size = record.step % 10 == (rank == 0 ? 0 : 5) ? 20 : 1;
    record.phases[Phase::forward] *= record.step == 33 ? 100 : record.batch_size;
    record.phases[Phase::backward] *= record.batch_size;
  }));
}

TEST(SampledRules, BatchesMadeByHandAreData) {
  stats::Run run = slower_run();
  plant(run, 0, {own("train", 9), own("get_batch", 40)}, 25);
  EXPECT_EQ(name_of(finding_of(only_match<HostCode>(run).first).cause), "data");
}

TEST(SampledRules, WaitingOnAQueueIsDataAtTheProducersLine) {
  for (const Role role : {Role::worker, Role::thread}) {
    stats::Run run = slower_run();
    plant(run, 0, {own("train", 9), standard("queue.py", "Queue.get")}, 25, {.gil = Gil::released});
    plant(run, 0, {own("produce", 50)}, 100, {.role = role});
    plant(run, 0, {own("write_logs", 60), standard("queue.py", "Queue.get")}, 125, {.role = role});
    const Finding finding = finding_of(only_match<HostCode>(run).first);
    EXPECT_EQ(name_of(finding.cause), "data");
    EXPECT_EQ(finding.where.at(0).frame, own("produce", 50));
    EXPECT_PRED2(has, finding.advice, "add producers");
  }
}

TEST(SampledRules, ALibraryThatReadsFilesMakesNoBatchesWhileItWrites) {
  const auto cause_in = [](const char* function) {
    stats::Run run = slower_run();
    plant(run, 0,
          {own("train", 13), installed("numpy/lib/_npyio_impl.py", function),
           installed("numpy/lib/_npyio_impl.py", "zipfile_factory")},
          25);
    return finding_of(only_match<HostCode>(run).first).cause.name;
  };
  EXPECT_EQ(cause_in("load"), "data");
  EXPECT_EQ(cause_in("savez_compressed"), "host-code");
}

TEST(SampledRules, TheRestOfAFunctionThatSavesIsCheckpointingAndMakesNoStraggler) {
  stats::Run run = run_of(2, [](StepRecord& record, int rank) {
    record.phases[Phase::checkpoint] = rank == 0 ? 0.5 : 0;
    record.phases[Phase::forward] += rank == 0 ? 0.5F : 0;
  });
  for (const int rank : {0, 1}) plant_model(run, rank);
  plant(run, 0, {own("save_checkpoint", 30)}, 50, {.phase = Phase::checkpoint});
  plant(run, 0, {own("save_checkpoint", 31)}, 50);
  plant(run, 1, {own("train", 11)}, 100, {.phase = Phase::wait});
  const auto [match, stall] = only_match<Stall>(run);
  EXPECT_EQ(stall.phase, Phase::checkpoint);
  EXPECT_NEAR(match.cost, 0.5, 1e-6);
}

TEST(SampledRules, PicklingForOtherRanksIsHostCode) {
  stats::Run run =
      run_of(1, [](StepRecord& record, int) { record.phases[Phase::forward] += 0.125; });
  plant_model(run, 0);
  plant(
      run, 0,
      {own("gather", 13), installed("torch/distributed/distributed_c10d.py", "_object_to_tensor")},
      12.5);
  EXPECT_FALSE(only_match<HostCode>(run).second.is_framework);
}

TEST(SampledRules, ProfrunsOwnHooksAreNotTheProgramsPython) {
  stats::Run run = slower_run();
  plant(run, 0, {own("train", 12), {"/opt/profrun/python/profrun/_core/losses.py", "add", 1}}, 25);
  EXPECT_TRUE(matches_in(run).empty());
}

TEST(SampledRules, AThreadIsAdvisedOnlyForCodeThatReleasesTheGil) {
  const auto advice_if = [](Gil gil) {
    stats::Run run = slower_run();
    plant(run, 0, {own("report", 13), installed("requests/api.py", "post")}, 25, {.gil = gil});
    return finding_of(only_match<HostCode>(run).first).advice;
  };
  EXPECT_EQ(advice_if(Gil::released), "Do it less often, or in a background thread.");
  EXPECT_EQ(advice_if(Gil::held), "Do it less often, on whole tensors, or in another process.");
}

TEST(SampledRules, AFewSamplesProveNothing) {
  stats::Run run = run_of(1, [](StepRecord&, int) {});
  plant(run, 0, {own("train", 11), installed("torch/_tensor.py", "Tensor.backward")}, 2.7,
        {.phase = Phase::backward});
  plant(run, 0, {own("summarize", 40)}, 0.3);
  EXPECT_TRUE(matches_in(run).empty());
}

TEST(SampledRules, OnAGpuHostCodeCostsOnlyWhatTheDeviceWaited) {
  const auto waiting_for = [](double seconds) {
    stats::Run run = slower_run();
    plant(run, 0, {own("summarize", 40)}, 25);
    stats::StageStats& fit = run.ranks[0].stages[Stage::fit];
    fit.host_times.emplace();
    fit.host_bound = {.count = 100, .total = Seconds(100 * seconds)};
    return run;
  };
  EXPECT_TRUE(matches_in(waiting_for(0)).empty());
  EXPECT_NEAR(only_match<HostCode>(waiting_for(0.125)).first.cost, 0.1, 1e-6);
}

TEST(SampledRules, OnAGpuTheTimeWithoutACpuComesOffTheHostsTimeOnce) {
  // Of a step of 2 s, the device waits for 0.6 s. For 0.2 s of that the host has no CPU.
  stats::Run run = run_of(1, [](StepRecord& record, int) {
    record.phases[Phase::forward] += 1;
    record.queued = 0.2F;
  });
  plant_model(run, 0);
  plant(run, 0, {own("summarize", 40)}, 100);
  stats::StageStats& fit = run.ranks[0].stages[Stage::fit];
  fit.host_times.emplace();
  fit.host_bound = {.count = 100, .total = Seconds(100 * 0.6)};
  const JobProfile job(run);
  const Cell mean = table_of({run, job}).ranks.at(0).mean;
  EXPECT_NEAR(mean[Part::no_cpu], 0.2, 1e-5);
  EXPECT_NEAR(mean[Part::host_code], 0.4, 1e-5);
  EXPECT_NEAR(mean[Part::model], 1.4, 1e-5);
}

TEST(SampledRules, APartKeepsItsShareWhereTheStepsWithTimedWaitsAreTheLongerOnes) {
  stats::Run run = run_of(2, [](StepRecord& record, int) {
    record.has_untimed_waits = record.step % 10 != 0;
    record.phases[Phase::forward] += record.has_untimed_waits ? 1 : 1.5F;
  });
  for (const int rank : {0, 1}) {
    plant_model(run, rank);
    plant(run, rank, {own("train", 13), own("summarize", 40)}, 100);
  }
  const JobProfile job(run);
  const Cell mean = table_of({run, job}).ranks.at(0).mean;
  EXPECT_NEAR(mean.total(), 2.5, 1e-5);
  EXPECT_NEAR(mean[Part::host_code] / mean.total(), 0.5, 1e-5);
}

/// Half of each step of 2 s is host code, and the samples of the quarters happen to differ.
stats::Run unevenly_sampled_run(const std::array<double, 4>& seconds, float later_by = 0) {
  stats::Run run = run_of(1, [&](StepRecord& record, int) {
    record.phases[Phase::forward] += 1;
    record.phases[Phase::backward] += record.step >= 50 ? later_by : 0;
  });
  plant_model(run, 0);
  const Stack code = {own("train", 13), own("summarize", 40)};
  plant(run, 0, code, 100);
  for (size_t step = 0; step < 100; ++step)
    run.samples.by_step.add(node_of(run, code), static_cast<int64_t>(step), seconds.at(step / 25));
  return run;
}

TEST(SampledRules, ChanceInTheSamplesMakesNoSlowdownOfStepsThatKeptTheirPace) {
  only_match<HostCode>(unevenly_sampled_run({1.3, 0.9, 0.9, 0.9}));

  const stats::Run run = unevenly_sampled_run({1.2, 0.4, 1.2, 1.2});
  const JobProfile job(run);
  TimeTable table = table_of({run, job});
  table.apply(shrink(Part::host_code));
  EXPECT_FALSE(past_slowdown({run, job}, table));
}

TEST(SampledRules, ASlowdownBesideAnotherCauseHasTheTimesThatWereMeasured) {
  const Matches matches = matches_in(unevenly_sampled_run({1.1, 1.1, 0.9, 0.9}, 0.5F));
  ASSERT_EQ(matches.size(), 2U);
  EXPECT_NEAR(matches[1].cost, 0.25 / 2.25, 0.01);
  const std::string message = finding_of(matches[1]).message;
  EXPECT_NE(message.find("took 2.00 s before, and 2.50 s at the end"), std::string::npos)
      << message;
}

TEST(SampledRules, ALineThatWaitsForTheGpuIsNoHostCode) {
  const auto matches_at = [](const char* text) {
    stats::Run run = slower_run();
    plant(run, 0, {own("train", 13)}, 25, {.gil = Gil::released});
    run.samples.add({.file = "train.py", .line = 13, .text = text});
    stats::StageStats& fit = run.ranks[0].stages[Stage::fit];
    fit.host_times.emplace();
    fit.host_bound = {.count = 100, .total = Seconds(125)};
    return matches_in(run).size();
  };
  EXPECT_EQ(matches_at("total += loss.item()"), 0U);
  EXPECT_EQ(matches_at("time.sleep(0.25)"), 1U);
}

TEST(SampledRules, ATrainersOverheadIsHostCodeInsideItsFunction) {
  stats::Run run = run_of(1, [](StepRecord& record, int) { record.phases[Phase::forward] += 1; });
  const sampler::Frame fit = installed("lightning/trainer.py", "fit");
  plant(run, 0, {own("<module>", 9), fit, installed("torch/_tensor.py", "Tensor.backward")}, 100,
        {.gil = Gil::released, .phase = Phase::backward});
  plant(run, 0, {own("<module>", 9), fit, installed("lightning/results.py", "gather_metrics")},
        100);
  const Finding finding = finding_of(only_match<HostCode>(run).first);
  EXPECT_NEAR(finding.cost, 0.5, 1e-6);
  EXPECT_TRUE(
      finding.message.ends_with("train.py:9, inside lightning/results.py:1 in gather_metrics"))
      << finding.message;
}

TEST(SampledRules, ThePackageThatWasStartedIsTheUsersUnlessItRunsOtherCode) {
  const auto matches_if_started = [](const std::string& package) {
    stats::Run run = slower_run();
    plant(run, 0,
          {{"<frozen runpy>", "_run_code", 88},
           installed(package + "/__main__.py", "<module>"),
           installed(package + "/metrics.py", "summarize")},
          25);
    return matches_in(run);
  };
  EXPECT_EQ(matches_if_started("mytrainer").at(0).where.at(0).frame.function, "summarize");
  EXPECT_TRUE(matches_if_started("ipykernel").empty());
}

TEST(SampledRules, WaitingForTheGilNamesItsHolder) {
  stats::Run run = slower_run();
  plant(run, 0, {own("train", 10)}, 25, {.gil = Gil::awaited});
  plant(run, 0, {own("monitor", 70)}, 25, {.role = Role::gil_holder});
  const auto [match, wait] = only_match<GilWait>(run);
  EXPECT_NEAR(match.cost, 0.2, 1e-6);
  EXPECT_EQ(match.where.at(0).frame, own("monitor", 70));
}

TEST(SampledRules, RecordingTracebacksIsADebugMode) {
  stats::Run run = slower_run();
  plant(run, 0, {own("train", 10), installed("torch/fx/traceback.py", "format_stack")}, 25);
  EXPECT_NEAR(only_match<AnomalyDetection>(run).first.cost, 0.2, 1e-6);
}

TEST(SampledRules, SlowDataNamesTheWorkersFunctionAndTheLoadersSettings) {
  stats::Run run = run_of(1, [](StepRecord& record, int) { record.phases[Phase::data] = 1; });
  plant_model(run, 0);
  plant(run, 0, {own("train", 9)}, 100, {.gil = Gil::released, .phase = Phase::data});
  plant(run, 0,
        {installed("torch/utils/data/_utils/worker.py", "_worker_loop"), own("augment", 60)}, 400,
        {.role = Role::worker});
  run.ranks[0].facts = {.cores = 16, .loader_workers = 2};
  const Finding finding = finding_of(only_match<Stall>(run).first);
  EXPECT_EQ(finding.where.at(0).frame, own("augment", 60));
  EXPECT_NE(finding.advice.find("num_workers=2, and the process has 16 cores: raise"),
            std::string::npos);
}

TEST(SampledRules, WorkersAreAdvisedOnlyWhereTheyWouldHaveACore) {
  const auto advice_for = [](float loading, double cores, double threads) {
    stats::Run run = run_of(1, [&](StepRecord& record, int) {
      record.phases[Phase::data] = loading;
      record.running = loading + 1;
      record.begins_epoch = record.step % 8 == 0;
    });
    run.ranks[0].facts = {.threads = threads, .cores = cores, .loader_workers = 0};
    return finding_of(only_match<Stall>(run).first).advice;
  };
  EXPECT_PRED2(has, advice_for(3, 16, 4), "(num_workers=3, with persistent_workers=True)");
  EXPECT_PRED2(has, advice_for(6, 2, 2),
               "num_workers=2, with persistent_workers=True, and OMP_NUM_THREADS=1");
  EXPECT_PRED2(has, advice_for(0.5, 2, 2), "with none free");
  EXPECT_PRED2(has, advice_for(6, 1, 1), "with none free");
}

TEST(SampledRules, WaitingForIdleWorkersIsTheHandOver) {
  stats::Run run = run_of(1, [](StepRecord& record, int) { record.phases[Phase::data] = 1; });
  plant_model(run, 0);
  plant(run, 0,
        {installed("torch/utils/data/_utils/worker.py", "_worker_loop"),
         {"/usr/lib/python3.12/multiprocessing/queues.py", "Queue.get", 1}},
        800, {.role = Role::worker});
  run.ranks[0].facts = {.cores = 16, .loader_workers = 4};
  EXPECT_TRUE(finding_of(only_match<Stall>(run).first).advice.ends_with("or num_workers=0."));
}

TEST(SampledRules, ABusyHostIsAdvisedByWhatTheJobsOwnProcessesDo) {
  // A step takes 1.5 s, for 0.5 s of which the rank has no CPU.
  const auto advice_for = [](stats::Facts facts, const Stack& helper, double at_work, double idle) {
    stats::Run run = run_of(
        1, [](StepRecord& record, int) { record.phases[Phase::forward] += record.queued = 0.5; });
    plant(run, 0, {own("train", 10), call_of_module()}, 150, {.gil = Gil::released});
    plant(run, 0, helper, at_work, {.role = Role::worker});
    plant(run, 0, {helper.at(0), standard("multiprocessing/queues.py", "Queue.get")}, idle,
          {.role = Role::worker});
    run.ranks[0].facts = std::move(facts);
    return finding_of(only_match<Stall>(run).first).advice;
  };
  const Stack loading = {installed("torch/utils/data/_utils/worker.py", "_worker_loop"),
                         own("decode", 60)};
  const stats::Facts with_loader{.threads = 4, .cores = 4, .loader_workers = 8};
  EXPECT_PRED2(has, advice_for(with_loader, loading, 20, 1180), "set num_workers=0");
  // Each worker is mostly idle, but the rank would take longer to load for itself.
  EXPECT_PRED2(has, advice_for(with_loader, loading, 300, 900),
               "make that line cheaper, or ask for more cores. OMP_NUM_THREADS=2 helps if");
  EXPECT_PRED2(has, advice_for({.threads = 16, .cores = 4}, loading, 0, 0),
               "set OMP_NUM_THREADS=4");
  const stats::Facts without_loader{.threads = 4, .cores = 4};
  EXPECT_PRED2(has, advice_for(without_loader, {own("produce", 50)}, 15, 435),
               "processes of its own, on 4 cores: ask for more");
  EXPECT_PRED2(has, advice_for(without_loader, {own("produce", 50)}, 0, 0), "look for other work");
}

TEST(SampledRules, SavingInTheBackgroundIsAdvisedOnlyWithAFreeCoreOrSlowStorage) {
  const auto is_advised = [](double cores, float running) {
    stats::Run run = run_of(1, [&](StepRecord& record, int) {
      record.phases[Phase::checkpoint] = 1;
      record.running = running;
    });
    run.ranks[0].facts = {.threads = 4, .cores = cores};
    return has(finding_of(only_match<Stall>(run).first).advice, "async_save");
  };
  EXPECT_FALSE(is_advised(4, 2));
  EXPECT_TRUE(is_advised(8, 2));
  EXPECT_TRUE(is_advised(4, 1));
}

TEST(SampledRules, StartingWorkersAgainAndAgainIsToldFromWaitingForThem) {
  stats::Run run = run_of(1, [](StepRecord& record, int) { record.phases[Phase::data] = 1; });
  plant_model(run, 0);
  plant(run, 0,
        {own("train", 9), installed("torch/utils/data/dataloader.py", "DataLoader.__iter__")}, 100,
        {.phase = Phase::data});
  run.ranks[0].facts = {.cores = 16, .loader_workers = 4};
  EXPECT_PRED2(has, finding_of(only_match<Stall>(run).first).advice, "iterator once");
}

TEST(SampledRules, ChanceInAnEstimateMakesNoStraggler) {
  // The ranks' steps are alike but for 6%, and their samples differ by chance.
  stats::Run run = run_of(2, [](StepRecord& record, int rank) {
    record.phases[Phase::forward] += rank == 1 ? 3.25F : 3;
  });
  for (const int rank : {0, 1}) {
    plant_model(run, rank);
    plant(run, rank, {own("train", 10)}, rank == 1 ? 200 : 300, {.gil = Gil::awaited});
  }
  only_match<GilWait>(run);
}

TEST(SampledRules, AStragglerHasThePlaceThatDiffersAndIsNotAlsoHostCode) {
  stats::Run run = run_of(2, [](StepRecord& record, int rank) {
    record.phases[Phase::forward] += rank == 1 ? 0.4F : 0;
  });
  for (const int rank : {0, 1}) plant_model(run, rank);
  plant(run, 0, {own("train", 11)}, 40, {.gil = Gil::released, .phase = Phase::wait});
  plant(run, 1, {own("train", 10), own("check", 80)}, 40);
  EXPECT_EQ(only_match<Straggler>(run).first.where.at(0).frame, own("check", 80));
}

TEST(SampledRules, ASlowdownHasThePlaceThatGrew) {
  stats::Run run = run_of(1, [](StepRecord& record, int) {
    record.phases[Phase::optimizer] += record.step >= 60 ? 0.5F : 0.0F;
  });
  for (int64_t step = 0; step < 100; ++step) {
    run.samples.by_step.add(node_of(run, {own("train", 11)}), step, 1);
    if (step >= 60) run.samples.by_step.add(node_of(run, {own("average", 30)}), step, 0.5);
  }
  EXPECT_EQ(only_match<Slowdown>(run).first.where.at(0).frame, own("average", 30));
}

TEST(SampledRules, AStallThatRecursHasItsPeriod) {
  const auto message_if = [](const std::function<bool(StepRecord&)>& stalls) {
    return finding_of(only_match<Stall>(run_of(1,
                                               [&](StepRecord& record, int) {
                                                 record.phases[Phase::data] =
                                                     stalls(record) ? 5.0F : 0.0F;
                                               }))
                          .first)
        .message;
  };
  EXPECT_NE(
      message_if([](StepRecord& each) { return each.step % 16 == 3; }).find("every 16th step"),
      std::string::npos);
  EXPECT_NE(message_if([](StepRecord& each) {
              return each.begins_epoch = each.step % 23 == 0;
            }).find("each epoch's first batch"),
            std::string::npos);
  EXPECT_EQ(message_if([](StepRecord& each) {
              return std::set<int64_t>{7, 20, 31, 68, 90}.contains(each.step);
            }).find("every"),
            std::string::npos);
}

TEST(SampledRules, ASlowStageAndUnevenBatchesAreTwoCauses) {
  const Matches matches = matches_in(run_of(4, [](StepRecord& record, int rank) {
    const auto length = static_cast<float>(1 + (record.step + rank) % 4) + (rank == 3 ? 1.5F : 0);
    record.phases[Phase::forward] *= length;
    record.phases[Phase::backward] *= length;
  }));
  ASSERT_EQ(matches.size(), 2U);
  EXPECT_TRUE(matches[0].is<Imbalance>() && matches[1].is<Straggler>());
  EXPECT_EQ(matches[1].ranks, std::vector{3});
}

/// A reading a second, in MiB, with 1,000 MiB left at the end.
stats::Run with_memory(const std::function<int64_t(int64_t)>& mebibytes) {
  stats::Run run = run_of(1, [](StepRecord&, int) {});
  run.ranks[0].stages[Stage::fit].steps = 100;
  for (int64_t step = 0; step < 100; ++step)
    run.ranks[0].memory.add({.resident = mebibytes(step) << 20}, std::chrono::seconds(step), step);
  run.ranks[0].limits.memory_left = 1000 << 20;
  return run;
}

TEST(MemoryGrowth, HasItsRateAndTheTimeLeft) {
  const auto [match, growth] =
      only_match<MemoryGrowth>(with_memory([](int64_t step) { return 500 + 10 * step; }));
  EXPECT_NEAR((growth.last - growth.first) / static_cast<double>(growth.steps), 10 << 20, 1);
  EXPECT_NEAR(growth.time_left.value_or(0), 100, 1e-6);
}

TEST(MemoryGrowth, IsNotWhatLargerBatchesTake) {
  // The batch grows every 25 steps, and takes 100 MiB more.
  const auto is_found = [](int64_t leak, bool backward_grows) {
    stats::Run run = run_of(1, [=](StepRecord& record, int) {
      record.batch_size = std::floor(1 + static_cast<float>(record.step) / 25);
      record.phases[Phase::backward] *= backward_grows ? record.batch_size : 1;
    });
    run.ranks[0].stages[Stage::fit].steps = 100;
    for (int64_t step = 0; step < 100; ++step) {
      run.ranks[0].memory.add({.resident = (500 + step / 25 * 100 + step * leak) << 20},
                              std::chrono::seconds(step), step);
    }
    return std::ranges::any_of(matches_in(run), &Match::is<MemoryGrowth>);
  };
  EXPECT_FALSE(is_found(1, true));
  EXPECT_TRUE(is_found(10, true));
  EXPECT_TRUE(is_found(1, false));
}

TEST(MemoryGrowth, IsNotACacheThatFillsAJumpOrASawtooth) {
  EXPECT_TRUE(matches_in(with_memory([](int64_t step) {
                return 500 + 10 * std::min<int64_t>(step, 40);
              })).empty());
  EXPECT_TRUE(matches_in(with_memory([](int64_t step) { return step < 50 ? 500 : 2000; })).empty());
  EXPECT_TRUE(matches_in(with_memory([](int64_t step) { return 500 + 50 * (step % 15); })).empty());
}

}  // namespace
}  // namespace profrun::analysis::rules
