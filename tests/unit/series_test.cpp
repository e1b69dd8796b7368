#include "stats/series.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "analysis/statistics.hpp"
#include "stats/steady_steps.hpp"

namespace profrun {
namespace {

TEST(Series, KeepsEveryValueInItsBinInAnyOrder) {
  std::mt19937_64 random(7);
  for (const uint64_t span : {1U, 3U, 512U, 513U, 100'000U, 4'000'000'000U}) {
    std::vector<std::pair<int64_t, double>> values;
    std::array<stats::Series, 2> halves;
    for (size_t i = 0; i < 2000; ++i) {
      values.emplace_back(1001 + random() % span, random() % 1000);
      halves[i < 10 ? 0 : 1].add(values.back().first, values.back().second);
    }
    stats::Series series;
    for (const stats::Series& half : halves) series += half;

    ASSERT_LE(series.bins().size(), 512U);
    std::vector<stats::Series::Bin> expected(series.bins().size());
    for (const auto& [position, value] : values) {
      stats::Series::Bin& bin =
          expected.at(static_cast<size_t>((position - series.start(0)) / series.width()));
      bin.sum += value;
      bin.max = std::max(bin.max, static_cast<float>(value));
    }
    for (size_t bin = 0; bin < expected.size(); ++bin) {
      ASSERT_EQ(series.bins()[bin].sum, expected[bin].sum);
      ASSERT_EQ(series.bins()[bin].max, expected[bin].max);
    }
  }
}

TEST(SteadySteps, TheSampleIsBoundedAndFollowsNoPeriod) {
  stats::SteadySteps steps;
  for (int64_t step = 0; step < 200'000; ++step) {
    steps.add({.step = step, .time = stats::Seconds(step == 4242 ? 9 : 1)});
  }
  EXPECT_EQ(steps.time, 200'008);
  EXPECT_EQ(steps.slowest.front().step, 4242);
  EXPECT_GE(steps.sample.size(), 450U);
  EXPECT_LE(steps.sample.size(), 1024U);
  for (const int period : {2, 4, 10}) {
    const auto hits = std::ranges::count_if(
        steps.sample, [&](const auto& each) { return each.step % period == 0; });
    EXPECT_NEAR(static_cast<double>(hits) / static_cast<double>(steps.sample.size()), 1.0 / period,
                0.06);
  }
}

TEST(Statistics, StudentsTMatchesThePublishedTable) {
  for (const auto& [degrees, t] :
       {std::pair{1, 6.314}, {4, 2.132}, {5, 2.015}, {10, 1.812}, {120, 1.658}}) {
    EXPECT_NEAR(analysis::t_95(degrees), t, 0.01);
  }
}

}  // namespace
}  // namespace profrun
