#include <gtest/gtest.h>

#include <cmath>
#include <numeric>

#include "scripted_loop.hpp"

namespace profrun::steps {
namespace {

using Step = ScriptedLoop::Step;

/// The time of ScriptedLoop::train().
constexpr int64_t usual_time = 33;

struct Loop : ScriptedLoop, testing::Test {
  Id optimizer = build_optimizer();

  void epoch(int64_t batches) {
    for_each_batch(batches, training_data, [&] { train(optimizer); });
  }
  /// A forward pass that trains nothing, and that no window of a training step should hold.
  void evaluate() {
    forward(-1);
    pass_time(990);
  }

  /// Twelve steps, each with its own loss. From `first_exact` on, a window holds exactly its step.
  void expect_twelve_steps(int64_t time = usual_time, int first_exact = 0) {
    ASSERT_EQ(finish().size(), 12);
    for (int i = 0; i < 12; ++i) {
      SCOPED_TRACE(i);
      const Step& step = steps[static_cast<size_t>(i)];
      EXPECT_EQ(step.time, time);
      EXPECT_EQ(step.losses.at("loss"), i);
      if (i >= first_exact) {
        EXPECT_EQ(step.captured, std::set{i});
      }
    }
  }
  int64_t total(int64_t Step::* field) {
    return std::accumulate(steps.begin(), steps.end(), int64_t{0},
                           [&](int64_t sum, const Step& step) { return sum + step.*field; });
  }
};

TEST_F(Loop, EpochsOverALoader) {
  for (int i = 0; i < 3; ++i) epoch(4);
  expect_twelve_steps();
  EXPECT_EQ(total(&Step::samples), 24);
  for (size_t i = 0; i < 12; ++i) EXPECT_EQ(steps[i].epoch, i / 4);
}

TEST_F(Loop, WithoutALoaderAStepEndsWithItsUpdate) {
  train(optimizer);
  EXPECT_EQ(steps.size(), 1);
  for (int i = 1; i < 12; ++i) train(optimizer);
  expect_twelve_steps();
}

TEST_F(Loop, OneBatchOverAndOver) {
  Iterator iterator = iterate(9);
  next(iterator);
  detector.drop_iterator(iterator.id);
  for (int i = 0; i < 12; ++i) train(optimizer);
  expect_twelve_steps(usual_time, 2);
  EXPECT_EQ(steps.back().epoch, 0);
}

TEST_F(Loop, AListOfBatches) {
  for_each_batch(12, training_data, [] {});
  for (int i = 0; i < 12; ++i) train(optimizer);
  expect_twelve_steps(usual_time, 2);
}

TEST_F(Loop, AnIteratorLeftUnfinished) {
  Iterator iterator = iterate(99);
  for (int i = 0; i < 12; ++i) {
    next(iterator);
    train(optimizer);
  }
  pass_time(5000);
  expect_twelve_steps();
}

TEST_F(Loop, SeveralUpdatesOnEachBatch) {
  for_each_batch(4, training_data, [&] {
    for (int i = 0; i < 3; ++i) train(optimizer);
  });
  expect_twelve_steps(usual_time, 2);
}

TEST_F(Loop, AccumulationWithoutALoader) {
  for (int step = 0; step < 12; ++step) {
    for (int part = 0; part < 4; ++part) forward(step);
    for (int part = 0; part < 4; ++part) backward(step / 4.0);
    update(optimizer);
    zero_grad();
  }
  expect_twelve_steps(4 * (forward_time + backward_time) + update_time);
}

TEST_F(Loop, AccumulationOverBatchesCountsAllTheirSamples) {
  int batches = 0;
  for_each_batch(24, training_data, [&] {
    const int step = batches / 2;
    forward(step);
    backward(step / 2.0);
    if (++batches % 2 == 0) update(optimizer);
  });
  expect_twelve_steps(2 * (forward_time + backward_time) + update_time);
  EXPECT_EQ(steps[5].samples, 4);
}

TEST_F(Loop, TwoOptimizersAndAnUnusedOneWithoutALoader) {
  const Id second = build_optimizer();
  build_optimizer();
  for (int step = 0; step < 12; ++step) {
    train(optimizer);
    forward(step);
    backward(100);
    update(second);
  }
  expect_twelve_steps(2 * usual_time, 2);
  EXPECT_EQ(steps[3].losses.at("loss_1"), 100);
}

TEST_F(Loop, ACriticThatUpdatesThreeTimesABatch) {
  const Id critic = build_optimizer();
  for_each_batch(12, training_data, [&] {
    train(optimizer);
    for (int i = 0; i < 3; ++i) {
      backward(100);
      update(critic);
    }
  });
  expect_twelve_steps(usual_time + 3 * (backward_time + update_time));
}

TEST_F(Loop, AClosureThatIsRunAgainKeepsItsFirstLoss) {
  for_each_batch(12, training_data, [&] {
    const int label = next_label();
    update(optimizer, true, [&] {
      for (int run = 0; run < 2; ++run) {
        zero_grad();
        forward(label);
        backward(label + run);
        pass_time(100);
      }
    });
  });
  expect_twelve_steps(2 * (forward_time + backward_time + 100) + update_time);
  const std::map<std::string, int64_t> phases = {
      {"data", 0}, {"forward", 20}, {"backward", 40}, {"optimizer", 203}};
  EXPECT_EQ(steps[4].phases, phases);
}

TEST_F(Loop, AScalerCountsAsOneUpdateWhetherOrNotItSkips) {
  for (int step = 0; step < 12; ++step) {
    forward(step);
    backward(step);
    update(optimizer, false, [&] { step == 4 ? pass_time(update_time) : update(optimizer); });
  }
  expect_twelve_steps(usual_time + update_time);
}

TEST_F(Loop, AWrapperCoversTheOptimizersInsideIt) {
  const Id inner = build_optimizer();
  for (int step = 0; step < 12; ++step) {
    forward(step);
    backward(step);
    update(optimizer, false, [&] { update(inner); });
  }
  expect_twelve_steps(usual_time + update_time);
}

TEST_F(Loop, AnUpdateThatRaisesIsNone) {
  for_each_batch(12, training_data, [&] {
    report(&Detector::begin_update, main_thread, optimizer, true, false);
    report(&Detector::end_update, optimizer, false);
    train(optimizer);
  });
  expect_twelve_steps();
}

TEST_F(Loop, OptimizersInTheBackwardPassEndTheStepWithIt) {
  const Id second = build_optimizer();
  for (int step = 0; step < 12; ++step) {
    forward(step);
    stamps = 0;
    backward(step, [&] {
      update(optimizer);
      update(second);
      pass_time(7);
    });
    EXPECT_EQ(stamps, 1) << "there may be thousands of such updates, on autograd's thread";
  }
  expect_twelve_steps(usual_time + update_time + 7);
  EXPECT_EQ(steps[3].losses.size(), 1);
}

TEST_F(Loop, GradientsThatAreThrownAwayTakeTheirLossWithThem) {
  for (int step = 0; step < 12; ++step) {
    backward(NAN);
    train(optimizer);
  }
  expect_twelve_steps(usual_time + backward_time);
}

TEST_F(Loop, AFetchBetweenForwardAndBackward) {
  Iterator iterator = iterate(99);
  next(iterator);
  for (int step = 0; step < 12; ++step) {
    forward(step);
    next(iterator);
    backward(step);
    update(optimizer);
  }
  expect_twelve_steps();
  for (size_t i = 1; i < 12; ++i) EXPECT_EQ(steps[i].phases.at("forward"), forward_time);
}

TEST_F(Loop, AModelThatStaysInEvalModeStillTrains) {
  for (int i = 0; i < 3; ++i) {
    epoch(4);
    eval();
    is_grad_enabled = false;
    for_each_batch(2, held_out_data, [&] { evaluate(); });
    is_grad_enabled = true;
  }
  ASSERT_EQ(finish().size(), 12);
  EXPECT_EQ(total(&Step::time), 12 * usual_time);
  EXPECT_EQ(total(&Step::evaluation), 4000);
  EXPECT_EQ(total(&Step::samples), 24);
}

TEST_F(Loop, ANewOptimizerEachEpochKeepsTheNames) {
  for (int i = 0; i < 3; ++i) {
    optimizer = build_optimizer(false);
    epoch(4);
  }
  expect_twelve_steps();
  EXPECT_EQ(laps, (decltype(laps){{Action::Kind::split_lap, 4}, {Action::Kind::split_lap, 8}}));
  EXPECT_EQ(steps.back().epoch, 2);
}

TEST_F(Loop, EachTrialIsALapWithTheSameNamesThoughTheOldOptimizersLive) {
  for (int i = 0; i < 3; ++i) {
    optimizer = build_optimizer();
    epoch(2);
    epoch(2);
  }
  expect_twelve_steps();
  EXPECT_EQ(laps, (decltype(laps){{Action::Kind::begin_lap, 4}, {Action::Kind::begin_lap, 8}}));
  EXPECT_EQ(std::tuple(steps[8].epoch, steps[11].epoch), std::tuple(0, 1));
}

TEST_F(Loop, TrainingCountsOnAfterAProbeBetweenItsEpochs) {
  for (int i = 0; i < 3; ++i) {
    epoch(4);
    const Id probe = build_optimizer();
    for (int step = 0; step < 4; ++step) train(probe);
  }
  finish();
  EXPECT_EQ(laps, (decltype(laps){{Action::Kind::begin_lap, 4}, {Action::Kind::resume_lap, 8}}));
  EXPECT_TRUE(steps.at(8).losses.contains("loss"));
}

TEST_F(Loop, AnyOptimizerTakesTheNamesOfOneThatIsGone) {
  for (int i = 0; i < 3; ++i) {
    detector.optimizer_gone(optimizer);
    optimizer = build_optimizer();
    for (int step = 0; step < 4; ++step) train(optimizer);
  }
  expect_twelve_steps();
}

TEST_F(Loop, AnOptimizerBuiltOnTheWayHasNamesOfItsOwn) {
  for_each_batch(6, training_data, [&] {
    if (steps.size() % 2 == 1) {
      const Id probe = build_optimizer();
      backward(100);
      update(probe);
    }
    train(optimizer);
  });
  const std::map<std::string, double> losses = {{"loss", 5}, {"loss_1", 100}};
  ASSERT_EQ(finish().size(), 6);
  EXPECT_EQ(steps[5].losses, losses);
}

TEST_F(Loop, AThreadThatPrefetchesIsIgnored) {
  Iterator iterator{new_id(), 12};
  detector.add_iterator(iterator.id, training_data, 2, 1);
  while (next(iterator, Id{99})) train(optimizer);
  expect_twelve_steps();
  EXPECT_FALSE(steps[3].phases.contains("data"));
}

TEST_F(Loop, ALoaderInsideALoaderIsIgnored) {
  const Iterator outer = iterate(1);
  report(&Detector::begin_fetch, main_thread, outer.id, true);
  EXPECT_EQ(report(&Detector::begin_fetch, main_thread, new_id(), true), Outcome::ignored);
}

TEST_F(Loop, ACompiledUpdateEndsTheStepAtTheNextFetch) {
  for_each_batch(12, training_data, [&] {
    const int label = next_label();
    forward(label);
    backward(label);
    log_update(optimizer);
    detector.compiled_update();
  });
  expect_twelve_steps(forward_time + backward_time);
}

TEST_F(Loop, ACompiledUpdateWithoutALoaderEndsTheStepAtTheNextBackwardPassOrTheExit) {
  for (int step = 0; step < 3; ++step) {
    backward(step);
    log_update(optimizer);
    detector.compiled_update();
  }
  EXPECT_EQ(steps.size(), 2);
  EXPECT_EQ(finish().size(), 3);
}

TEST_F(Loop, ALoaderThatFetchesOneAheadAsAccelerateDoes) {
  for (int i = 0; i < 3; ++i) {
    Iterator iterator = iterate(4);
    for (bool has_batch = next(iterator); has_batch;) {
      has_batch = next(iterator);
      train(optimizer);
    }
  }
  ASSERT_EQ(finish().size(), 12);
  for (const Step& step : steps)
    EXPECT_EQ(std::pair(step.time, step.samples), std::pair(usual_time, int64_t{2}));
  EXPECT_EQ(steps.back().epoch, 2);
}

TEST_F(Loop, AGraphsReplayIsAStepWithOneStampAtItsEnd) {
  for (int step = 0; step < 12; ++step) {
    report(&Detector::begin_replay, main_thread, true, optimizer);
    forward(step);
    detector.loss().add_number(step);
    log_update(optimizer);
    for (int i = 0; i < 2; ++i) report(&Detector::replayed_update, optimizer);
    report(&Detector::end_replay);
  }
  EXPECT_EQ(stamps, 12);
  expect_twelve_steps(forward_time);
}

TEST_F(Loop, AnUpdateThatIsOnlyRecordedIsNone) {
  EXPECT_EQ(report(&Detector::begin_update, main_thread, optimizer, false, true),
            Outcome::recorded);
  report(&Detector::end_update, optimizer, true);
  EXPECT_EQ(stamps, 0);
  EXPECT_TRUE(finish().empty());
}

TEST_F(Loop, AShortLastBatchCountsItsOwnRows) {
  Iterator iterator = iterate(2);
  for (const int64_t rows : {2, 1}) {
    next(iterator, main_thread, rows);
    train(optimizer);
  }
  finish();
  EXPECT_EQ(total(&Step::samples), 3);
}

TEST_F(Loop, PassesThatAreLeftEarlyAreEpochs) {
  for (int i = 0; i < 3; ++i) for_each_batch(9, training_data, [&] { train(optimizer); }, 4);
  expect_twelve_steps();
  EXPECT_EQ(total(&Step::samples), 24);
  EXPECT_EQ(steps.back().epoch, 2);
}

TEST_F(Loop, TheProgramsWindowEdgeAfterAnUpdateLiesBetweenSteps) {
  Iterator iterator = iterate(9);
  next(iterator);
  report(&Detector::before_own_window_edge);
  train(optimizer);
  EXPECT_TRUE(steps.empty());
  report(&Detector::before_own_window_edge);
  EXPECT_EQ(steps.size(), 1);
}

TEST_F(Loop, AnOwnStepLeavesNoDetectedOneToFollowIt) {
  for_each_batch(3, training_data, [&] {
    train(optimizer);
    report(&Detector::end_own_step);
  });
  ASSERT_EQ(finish().size(), 3);
  for (const Step& step : steps) EXPECT_TRUE(step.is_own && step.samples == 2);
}

TEST_F(Loop, PhasesAddUpAndTheEndOfABackwardPassIsWaiting) {
  for_each_batch(2, training_data, [&] {
    forward(0);
    backward(0, [&] {
      report(&Detector::end_gradients);
      pass_time(50);
    });
    update(optimizer);
    report(&Detector::begin_phase, Slot::checkpoint);
    pass_time(200);
    report(&Detector::end_phase, Slot::checkpoint);
    pass_time(7);
  });
  const std::map<std::string, int64_t> phases = {{"data", 0},      {"forward", 10},
                                                 {"backward", 20}, {"wait", 50},
                                                 {"optimizer", 3}, {"checkpoint", 200}};
  EXPECT_EQ(steps.at(1).phases, phases);
  EXPECT_EQ(steps.at(1).time, 290);
}

TEST_F(Loop, AfterAnInterruptedHookTheNextStepsAreWhole) {
  report(&Detector::begin_update, main_thread, optimizer, true, false);
  report(&Detector::begin_backward, main_thread, 0);
  report(&Detector::unwind);
  for (int i = 0; i < 12; ++i) train(optimizer);
  expect_twelve_steps();
  EXPECT_EQ(steps[0].phases.at("forward"), forward_time);
}

struct Evaluation : Loop {
  /// Each of the three epochs of three steps is preceded by `pass`, which takes `time`.
  template <typename Pass>
  void expect_in_no_step(int64_t time, const Pass& pass) {
    detector.loader_built();
    for (int i = 0; i < 3; ++i) {
      eval();
      pass();
      train_mode();
      epoch(3);
    }
    ASSERT_EQ(finish().size(), 9);
    EXPECT_EQ(total(&Step::time), 9 * usual_time);
    // The pass before the first step is set-up.
    EXPECT_EQ(total(&Step::evaluation), 2 * time);
    EXPECT_EQ(total(&Step::samples), 18);
    EXPECT_EQ(steps.back().epoch, 2);
  }
};

TEST_F(Evaluation, InEvalModeOverTheTrainingData) {
  expect_in_no_step(3000, [&] { for_each_batch(3, training_data, [&] { evaluate(); }); });
}

TEST_F(Evaluation, InEvalModeAndLeftEarly) {
  expect_in_no_step(3000, [&] { for_each_batch(9, held_out_data, [&] { evaluate(); }, 3); });
}

TEST_F(Evaluation, InEvalModeOverOneBatch) {
  expect_in_no_step(1000, [&] { for_each_batch(1, held_out_data, [&] { evaluate(); }); });
}

TEST_F(Evaluation, InEvalModeOverAListOfBatches) {
  expect_in_no_step(1000, [&] {
    for_each_batch(3, held_out_data, [] {});
    evaluate();
  });
}

TEST_F(Evaluation, UnderNoGradIsOutsideEveryWindow) {
  for (int i = 0; i < 3; ++i) {
    epoch(4);
    is_grad_enabled = false;
    for_each_batch(2, held_out_data, [&] { evaluate(); });
    is_grad_enabled = true;
  }
  expect_twelve_steps();
  EXPECT_EQ(total(&Step::evaluation), 4000);
}

TEST_F(Evaluation, WithNoGradOnlyInsideTheLoopIsLearntFromItsFirstPass) {
  for (int i = 0; i < 3; ++i) {
    epoch(4);
    for_each_batch(2, held_out_data, [&] { evaluate(); });
  }
  expect_twelve_steps(usual_time, 5);
  EXPECT_EQ(total(&Step::evaluation), 4000);
  EXPECT_EQ(total(&Step::samples), 24);
}

TEST_F(Evaluation, WithoutALoaderRunsFromEvalToTrain) {
  for (int step = 0; step < 12; ++step) {
    if (step == 3 || step == 6) {
      eval();
      pass_time(1000);
      train_mode();
    }
    train(optimizer);
  }
  expect_twelve_steps();
  EXPECT_EQ(total(&Step::evaluation), 2000);
}

TEST_F(Evaluation, ThatFetchesNothingBesideALoaderRunsFromEvalToTrain) {
  for (int i = 0; i < 2; ++i) {
    for_each_batch(6, training_data, [&] {
      train(optimizer);
      if (steps.size() % 6 != 2) return;
      eval();
      pass_time(1000);
      train_mode();
    });
  }
  expect_twelve_steps();
  EXPECT_EQ(total(&Step::evaluation), 2000);
}

TEST_F(Evaluation, OnEveryStepIsAPartOfTheStep) {
  for (int step = 0; step < 12; ++step) {
    eval();
    pass_time(1000);
    train_mode();
    train(optimizer);
  }
  EXPECT_EQ(finish().back().time, usual_time + 1000);
}

TEST_F(Evaluation, IsNotWhatATeacherInEvalModeDoes) {
  for_each_batch(12, training_data, [&] {
    report(&Detector::eval_mode, Id{77}, false);
    train(optimizer);
  });
  expect_twelve_steps();
}

struct Framework : Loop {
  static constexpr Id trainer{50};

  Framework() {
    report(&Detector::hand_to, trainer);
    detector.boundaries().set_training(true);
    report(&Detector::begin_fit, 0);
    stage_changes.clear();
  }
};

TEST_F(Framework, OnlyItsWordEndsAStep) {
  for_each_batch(24, training_data, [&] {
    const int step = static_cast<int>(steps.size());
    const bool is_second_half = detector.boundaries().has_updated();
    forward(step);
    backward(step);
    update(optimizer);
    if (is_second_half) report(&Detector::end_step);
  });
  expect_twelve_steps(2 * usual_time);
}

TEST_F(Framework, AStepThatEndsLaterHasItsLoggingAndEndsAtTheNextFetch) {
  for_each_batch(12, training_data, [&] {
    report(&Detector::begin_step, 0, 12);
    train(optimizer);
    detector.boundaries().end_step_later();
    pass_time(100);
  });
  expect_twelve_steps(usual_time + 100);
}

TEST_F(Framework, AStepThatIsDueEndsBeforeAnEvaluation) {
  train(optimizer);
  detector.boundaries().end_step_later();
  report(&Detector::begin_evaluation, 2, -1);
  EXPECT_EQ(steps.size(), 1);
  report(&Detector::end_evaluation);
  EXPECT_EQ(stage_changes, (std::vector{Action::Kind::enter_stage, Action::Kind::leave_stage}));
}

TEST_F(Framework, HandsTheStepsBackToTheRulesForPlainLoops) {
  EXPECT_EQ(report(&Detector::hand_to, Id::none), trainer);
  epoch(12);
  expect_twelve_steps();
}

}  // namespace
}  // namespace profrun::steps
