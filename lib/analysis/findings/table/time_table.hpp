#pragma once

#include <functional>

#include "analysis/findings/table/gpu_use.hpp"
#include "analysis/job_profile.hpp"
#include "analysis/places/places.hpp"

/// The one account of the steady state: step by rank by part. Times are in seconds.
namespace profrun::analysis::rules {

/// Each moment of a rank's step is in one part, or else in waiting for a later rank. That waiting
/// is not stored: it is what a cell lacks of the longest in its row.
enum class Part : uint8_t {
  model,     ///< The model's own work, and all that no other part has.
  transfer,  ///< The waiting that even the last rank to arrive has.
  noise,     ///< Lost to a processor below its best, or to profrun's own reports.
  // From here on, the host holds the model up.
  host_code,
  making_batches,
  gil,
  anomaly_detection,
  data,
  gc,
  checkpoint,
  no_cpu,
  gpu_idle,  ///< Beyond what the parts above explain.
};
inline constexpr size_t part_count = static_cast<size_t>(Part::gpu_idle) + 1;

/// One step of one rank. Its `rank` is an index into TimeTable::ranks too. It has no record if a
/// trace is all that is known.
struct Cell : RankStep {
  std::array<float, part_count> parts{};

  float& operator[](Part part) { return parts[static_cast<size_t>(part)]; }
  double operator[](Part part) const { return parts[static_cast<size_t>(part)]; }
  /// The sum of the parts from `first` on.
  [[nodiscard]] double total(Part first = Part::model) const;
  /// What ranks are compared on. The other parts are causes of their own.
  [[nodiscard]] double work() const { return (*this)[Part::model] + (*this)[Part::host_code]; }
  /// Moves as much of `time` from the model to another part as the model has.
  void carve(Part part, double time);
};

struct Row {
  const JobStep* step = nullptr;  ///< Null if the row is no single step.
  /// The share of the steady steps that it stands for. Zero if its ranks cannot be compared.
  double weight = 0;
  std::vector<Cell> cells;  ///< In order of rank.
  double measured = 0;      ///< What time_on_idle_host() was before any cure.

  /// The step ends when its last rank is ready.
  [[nodiscard]] double time() const;
  /// Without what a busy or slow host added.
  [[nodiscard]] double time_on_idle_host() const;
  template <typename Value>
  [[nodiscard]] double mean(const Value& value) const {
    double sum = 0;
    for (const Cell& cell : cells) sum += std::invoke(value, cell);
    return sum / static_cast<double>(cells.size());
  }
};

/// A cure, as what it does to one step.
using Change = std::function<void(Row&)>;
/// Multiplies a part by a factor, on every rank.
Change shrink(Part part, double factor = 0);

/// The shares of the steady state that a change gives back.
struct Saving {
  double total = 0;
  double recurring = 0;  ///< With the outliers among the steps saving no more than the next step.
};

struct TableRank {
  std::optional<int> number;  ///< None for a trace that does not say.
  const RankProfile* profile = nullptr;
  std::optional<GpuUse> gpu;          ///< If it was captured.
  std::map<Part, StackTimes> stacks;  ///< Of the parts that were measured by sampling.
  double samples = 0;
  Cell mean;  ///< Over the steps.
};

struct TimeTable {
  /// Runs the steps again with the change, the ranks waiting for each other.
  [[nodiscard]] Saving replay(const Change& change, size_t outliers = 0) const;
  /// Also brings the ranks' means up to date.
  void apply(const Change& change);

  /// The ranks that have at least half as much of a part as the one with most. None if all ranks
  /// together have too little for a finding.
  [[nodiscard]] std::vector<const TableRank*> ranks_with(Part part) const;
  /// The rows on which ranks can be compared; none if there are too few.
  [[nodiscard]] std::vector<const Row*> comparable_rows() const;

  std::vector<TableRank> ranks;
  std::vector<Row> rows;        ///< In order.
  Row unsampled;                ///< The mean time a step of the stalls that `rows` lack.
  double step_time = 0;         ///< As it was before any change. Savings are shares of this.
  double least_difference = 0;  ///< The least cost of a difference between ranks.
  bool is_coupled = false;      ///< Ranks are known to wait for each other in every step.
  bool compares_ranks = false;
};

using RankGroup = std::vector<const TableRank*>;
std::vector<int> numbers_of(const RankGroup& ranks);
double mean_of(const RankGroup& ranks, Part part);

}  // namespace profrun::analysis::rules
