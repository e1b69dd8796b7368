#include "analysis/findings/rules.hpp"
#include "analysis/findings/table/steady_samples.hpp"
#include "analysis/to_vector.hpp"

namespace profrun::analysis::rules {
namespace {

std::vector<int> all_ranks(const TimeTable& table) {
  return numbers_of(to_vector(table.ranks, [](const TableRank& rank) { return &rank; }));
}

bool is_waiting(const SampleKey& key) { return is_steady(key) && key.phase == Phase::wait; }

/// With a rank missing, the least that any rank waited may still be waiting for that rank.
bool has_all_ranks(const Input& input, const TimeTable& table) {
  return input.run.is_whole_job && input.run.missing_ranks().empty() &&
         !table.comparable_rows().empty() && table.ranks.front().profile != nullptr;
}

bool is_pipelined(const Input& input, const std::vector<int>& ranks) {
  const auto is_between_stages = [&](const SampleKey& key) {
    return is_waiting(key) && input.stacks[key.stack].has(point_to_point);
  };
  return input.run.ranks.at(ranks.front()).facts.pipeline_stages > 1 ||
         2 * samples_of(input, ranks, is_between_stages).total.seconds >
             samples_of(input, ranks, is_waiting).total.seconds;
}

/// The evidence is that of the GPU that has least: the others' excess is waiting for that one.
std::optional<Proposal> without_exposed(const Input& input, const TimeTable& table) {
  std::vector<GpuUse> uses;
  std::vector<int> ranks;
  for (const TableRank& rank : table.ranks) {
    if (!rank.gpu || rank.gpu->communication <= 0) continue;
    uses.push_back(*rank.gpu);
    if (rank.number) ranks.push_back(*rank.number);
  }
  const auto share = [](const GpuUse& use) { return use.exposed / use.whole(); };
  const auto least = std::ranges::min_element(uses, {}, share);
  if (least == uses.end() || share(*least) < min_cost) return std::nullopt;
  std::ranges::sort(ranks);
  // Beyond what the capture has shown, the steps' waiting may be for a rank that was not captured.
  const double known = share(*least) * table.step_time / table.ranks.front().mean[Part::transfer];
  return Proposal{
      shrink(Part::transfer, 1 - std::min(known, 1.0)),
      {ranks, 0,
       ExposedCommunication{
           least->part(least->exposed), uses.size() > 1, least->communication - least->exposed,
           least->matched > 0 ? std::optional(least->lateness) : std::nullopt,
           input.collectives.rows.empty() ? CollectiveRow() : input.collectives.rows.front()}}};
}

}  // namespace

/// A pipeline of p stages and m micro-batches takes m + p - 1 turns, of which each stage works m.
/// The same batch in k times as many micro-batches makes the other turns k times shorter.
std::optional<Proposal> pipeline_bubble(const Input& input, const TimeTable& table) {
  const std::vector<int> ranks = all_ranks(table);
  if (!has_all_ranks(input, table) || !is_pipelined(input, ranks)) return std::nullopt;
  const stats::Facts& facts = input.run.ranks.at(ranks.front()).facts;
  const Cell& mean = table.ranks.front().mean;
  if (mean[Part::transfer] <= 0) return std::nullopt;
  PipelineBubble bubble{mean[Part::transfer], input.job.step_time, facts.pipeline_stages,
                        facts.micro_batches, 4};
  if (bubble.stages && bubble.micro_batches) {
    // The rest of the waiting is transfer.
    const double turns = (*bubble.stages - 1) / (*bubble.micro_batches + *bubble.stages - 1);
    bubble.time = std::min(bubble.time, turns * table.step_time);
    // With 4 for each stage, the bubble is small already, and smaller ones run less efficiently.
    if (*bubble.micro_batches >= 4 * *bubble.stages) bubble.factor = 2;
  }
  const double saved = bubble.time / mean[Part::transfer] * (1 - 1 / bubble.factor);
  return Proposal{shrink(Part::transfer, 1 - saved), {ranks, 0, bubble}};
}

std::optional<Proposal> communication(const Input& input, const TimeTable& table) {
  const std::vector<int> ranks = all_ranks(table);
  const bool is_timed = has_all_ranks(input, table);
  if (is_timed && is_pipelined(input, ranks)) return std::nullopt;
  if (std::optional<Proposal> exposed = without_exposed(input, table)) return exposed;
  if (!is_timed || steady_weight(input, ranks).count <= 0) return std::nullopt;

  Transfer transfer{table.ranks.front().mean[Part::transfer], input.job.step_time};
  const stats::Facts& facts = input.run.ranks.at(ranks.front()).facts;
  if (facts.collectives_per_second && facts.collective_bytes_per_second) {
    transfer.collectives = *facts.collectives_per_second * input.job.step_time;
    transfer.bytes = *facts.collective_bytes_per_second * input.job.step_time;
  }
  // Ranks without a CPU hold up each other's collectives.
  const double contended =
      std::ranges::max_element(input.job.ranks, {}, &RankProfile::contended)->contended;
  return Proposal{
      shrink(Part::transfer),
      {ranks, 0, transfer, places_of(input.stacks, samples_of(input, ranks, is_waiting), 1)},
      min_overhead_cost + contended / table.step_time,
      // Ranks that stall in turn within a step all wait in it.
      table.comparable_rows().size() / 2};
}

}  // namespace profrun::analysis::rules
