#include "launch/monitor/sampling_pace.hpp"

#include <gtest/gtest.h>

namespace profrun::launch {
namespace {

using namespace std::chrono_literals;
using Seconds = SamplingPace::Seconds;

struct Stretch {
  Seconds time{};
  Seconds cost{};
  double rounds = 0;

  [[nodiscard]] double share_of_core() const { return cost / time; }
  [[nodiscard]] double rate() const { return rounds / time.count(); }
};

Stretch sample(SamplingPace& pace, Seconds time, Seconds round_cost, size_t ranks = 1) {
  Stretch stretch;
  while (stretch.time < time) {
    const Seconds pause = pace.pause();
    pace.count_round(pause, round_cost, ranks);
    stretch = {stretch.time + pause, stretch.cost + round_cost, stretch.rounds + 1};
  }
  return stretch;
}

TEST(SamplingPace, AJobThatTrainsForTenSecondsCostsUnderHalfAPercentWithItsStartUp) {
  for (const Seconds round_cost : {20us, 100us, 200us, 400us}) {
    for (const Seconds start_up_time : {0s, 1s, 3s, 10s, 300s}) {
      for (const Seconds training_time : {10s, 15s, 40s, 3600s}) {
        SamplingPace pace({});
        const Stretch start_up = sample(pace, start_up_time, round_cost);
        pace.begin_training();
        const Stretch training = sample(pace, training_time, round_cost);
        EXPECT_LT((start_up.cost + training.cost) / (start_up.time + training.time), 0.005)
            << round_cost.count() << ' ' << start_up_time.count() << ' ' << training_time.count();
      }
    }
  }
}

TEST(SamplingPace, AShortJobGetsSeveralTimesTheUsualSamples) {
  SamplingPace pace({});
  sample(pace, 3s, 300us);
  pace.begin_training();
  EXPECT_GT(sample(pace, 1500ms, 150us).rate(), 50);
}

TEST(SamplingPace, CheapRoundsSettleAtTwentyHertz) {
  SamplingPace pace({});
  EXPECT_NEAR(sample(pace, 60s, 20us).rate(), 20, 0.1);
  pace.begin_training();
  EXPECT_NEAR(sample(pace, 5s, 20us).rate(), 100, 0.1);
  sample(pace, 35s, 20us);
  EXPECT_NEAR(sample(pace, 60s, 20us).rate(), 20, 0.1);
}

TEST(SamplingPace, CostlyRoundsAreRarerDownToFiveHertz) {
  SamplingPace pace({});
  pace.begin_training();
  EXPECT_NEAR(sample(pace, 600s, 400us).rate(), 10, 0.5);
  sample(pace, 60s, 4ms);
  EXPECT_NEAR(sample(pace, 60s, 4ms).rate(), 5, 0.1);
}

TEST(SamplingPace, EachRankAddsToTheBudget) {
  SamplingPace pace({});
  pace.begin_training();
  EXPECT_NEAR(sample(pace, 600s, 8 * 400us, 8).rate(), 10, 0.5);
}

TEST(SamplingPace, OneCostlyRoundBarelyChangesTheNextPause) {
  SamplingPace pace({});
  pace.begin_training();
  sample(pace, 60s, 400us);
  const Seconds before = pace.pause();
  pace.count_round(before, 800us, 1);
  EXPECT_LT(pace.pause() / before, 1.1);
}

TEST(SamplingPace, AChosenRateHoldsUpToATwentiethOfACore) {
  SamplingPace pace(100);
  EXPECT_NEAR(sample(pace, 60s, 400us).rate(), 100, 0.1);
  EXPECT_NEAR(sample(pace, 60s, 4ms).share_of_core(), 0.05, 0.005);
}

}  // namespace
}  // namespace profrun::launch
