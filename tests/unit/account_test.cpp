#include <random>

#include "planted_run.hpp"

namespace profrun::analysis::rules {
namespace {

/// A job with a few faults of random kinds, sizes, ranks and periods, and samples that need not
/// agree with its steps.
stats::Run random_run(unsigned seed) {
  std::mt19937 random(seed);
  const auto below = [&](int limit) { return std::uniform_int_distribution(0, limit - 1)(random); };
  const auto share = [&] { return std::uniform_real_distribution<float>()(random); };
  struct Planted {
    Phase phase;
    int rank;  ///< Negative for all.
    int period;
    int since;
    float time;
  };
  const int ranks = 1 + below(4);
  std::vector<Planted> faults(static_cast<size_t>(below(5)));
  for (Planted& fault : faults) {
    constexpr std::array phases = {Phase::data,    Phase::gc,       Phase::checkpoint,
                                   Phase::forward, Phase::backward, Phase::optimizer};
    fault = {phases.at(static_cast<size_t>(below(6))), below(ranks + 1) - 1,
             1 + below(2) * below(12), below(3) == 0 ? below(80) : 0, 4 * share()};
  }
  const float jitter = below(2) == 0 ? share() : 0;
  const float starved = below(2) == 0 ? share() : 0;
  stats::Run run = run_of(ranks, [&](StepRecord& record, int rank) {
    for (const Planted& fault : faults) {
      if ((fault.rank < 0 || fault.rank == rank) && record.step % fault.period == 0 &&
          record.step >= fault.since)
        record.phases[fault.phase] += fault.time;
    }
    const float length = 1 + jitter * share();
    for (float& phase : record.phases) phase *= length;
    const float busy = std::reduce(record.phases.begin(), record.phases.end());
    record.queued = starved * busy;
    record.running = share() * (busy - record.queued);
  });
  for (int rank = 0; rank < ranks; ++rank) {
    plant_model(run, rank);
    const auto some = [&] { return below(2) * 300.0 * share(); };
    plant(run, rank, {own("summarize", 40)}, some());
    plant(run, rank, {own("train", 10)}, some(), {.gil = stats::Gil::awaited});
  }
  return run;
}

TEST(Account, CostsAddUpToNoMoreThanTheRunAndNoCauseIsNamedTwice) {
  size_t findings = 0;
  for (unsigned seed = 0; seed < 300; ++seed) {
    SCOPED_TRACE(seed);
    const stats::Run run = random_run(seed);
    const JobProfile job(run);
    const Input input{run, job};
    TimeTable table = table_of(input);
    const Matches matches = rank_cures(input, table);
    double sum = 0;
    std::set<std::string_view> causes;
    for (const Match& match : matches) {
      sum += match.cost;
      EXPECT_GE(match.cost, min_cost);
      EXPECT_FALSE(match.ranks.empty());
      EXPECT_TRUE(causes.insert(finding_of(match).cause.name).second);
      // Some rank must be left for a straggler to be slower than.
      EXPECT_TRUE(!match.is<Straggler>() || match.ranks.size() < run.ranks.size());
      double in_places = 0;
      for (const Place& place : match.where) in_places += place.share;
      EXPECT_LE(in_places, match.cost + 1e-6);
    }
    // What the cures leave, and what they give back, is the whole step at most.
    EXPECT_LE(sum + table.replay([](Row& row) { row.cells.clear(); }).total, 1 + 1e-4);
    for (const Row& row : table.rows) {
      for (const Cell& cell : row.cells) ASSERT_GE(std::ranges::min(cell.parts), -1e-5);
    }
    findings += matches.size();
  }
  EXPECT_GT(findings, 500U);
}

}  // namespace
}  // namespace profrun::analysis::rules
