#include <fmt/format.h>

#include "analysis/findings/words/phrases.hpp"

namespace profrun::analysis::rules {
namespace {

std::string straggler_advice(const Straggler& slow, const Match& match) {
  const std::vector<int>& ranks = match.ranks;
  const auto* phase = std::get_if<Phase>(&slow.difference.part);
  // The line that calls backward() says nothing of why the model has more to do.
  const bool is_whole_model = phase != nullptr && *phase == Phase::backward;
  if (!match.where.empty() && ranks.size() == 1 && !is_whole_model)
    return fmt::format("Give {} the same work on every rank, or take it out of the step.",
                       place_noun(match));
  if (ranks.size() > 1)
    return "If they form a pipeline stage, give it fewer layers; otherwise run without their "
           "devices.";
  return fmt::format(
      "Capture it beside a fast rank (--ranks {},{}) and compare the operators in {}: more or "
      "larger ones mean uneven work, and the same ones slower mean a slow device.",
      ranks.front(), slow.other_rank, part_name(slow.difference));
}

std::vector<Figure> figures_of(const Difference& difference, double slowest_share) {
  return {{"part", part_name(difference)},
          {"slow_ms", in_ms(difference.here)},
          {"others_ms", in_ms(difference.elsewhere)},
          {"slowest_percent", 100 * slowest_share}};
}

}  // namespace

Words Straggler::words(const Match& match) const {
  const bool one = match.ranks.size() == 1;
  const std::string range_text =
      range ? fmt::format(" (the range {}: {} against {})", part_name(*range),
                          duration_text(range->here), duration_text(range->elsewhere))
            : "";
  return {"straggler",
          fmt::format("{} {}, costing {} of the run: {} {} takes {} a step, against {} "
                      "elsewhere{}, and {} slowest on {} of the steps",
                      ranks_text(match.ranks), one ? "is a straggler" : "are stragglers",
                      percent_text(match.cost), one ? "its" : "their", part_name(difference),
                      duration_text(difference.here), duration_text(difference.elsewhere),
                      range_text, one ? "it is" : "they are", percent_text(slowest_share)),
          straggler_advice(*this, match), figures_of(difference, slowest_share)};
}

Words Imbalance::words(const Match& match) const {
  const std::string detail = fmt::format(
      "the slowest rank's {} takes {}, against a mean of {}, and no rank is the slowest on over {} "
      "of the steps{}",
      part_name(difference), duration_text(difference.here), duration_text(difference.elsewhere),
      percent_text(slowest_share),
      has_uneven_batches
          ? "; the passes rise and fall with the batches, as with uneven sequence lengths"
          : "");
  return {"imbalance",
          fmt::format("the ranks' work is uneven, costing {} of the run: {}",
                      percent_text(match.cost), detail),
          has_equal_sizes && !has_uneven_batches
              ? "The batches are of one size, so look for what else varies: other work on the "
                "hosts, or code whose cost depends on the data, such as routing to experts."
              : "Give the ranks batches of equal cost, by packing sequences or grouping samples by "
                "length.",
          figures_of(difference, slowest_share)};
}

Words PipelineBubble::words(const Match& match) const {
  const std::string more = micro_batches ? fmt::format("{:.0f}", *micro_batches * factor)
                                         : fmt::format("{:.0f} times as many", factor);
  Words words{
      "pipeline-bubble",
      fmt::format("the pipeline's bubble costs about {} of the run: even the busiest stage "
                  "waits for {} of a {} step while the pipeline fills and drains",
                  percent_text(match.cost), duration_text(time), duration_text(step_time)),
      fmt::format("Split the batch into {} micro-batches, which would give that back, or use "
                  "an interleaved schedule.",
                  more),
      {{"time_ms", in_ms(time)}, {"step_time_ms", in_ms(step_time)}}};
  if (!stages || !micro_batches) return words;
  words.message += fmt::format(", with {:.0f} stages and {:.0f} micro-batch{}", *stages,
                               *micro_batches, *micro_batches == 1 ? "" : "es");
  words.evidence.insert(words.evidence.end(),
                        {{"stages", static_cast<int64_t>(*stages)},
                         {"micro_batches", static_cast<int64_t>(*micro_batches)},
                         {"advised_micro_batches", static_cast<int64_t>(*micro_batches * factor)}});
  return words;
}

Words Transfer::words(const Match& match) const {
  Words words{"communication",
              fmt::format("communication costs {} of the run: even the last rank to arrive spends "
                          "{} of a {} step in collectives",
                          percent_text(match.cost), duration_text(time), duration_text(step_time)),
              "Overlap it with compute, send gradients in half precision, or synchronize less "
              "often by accumulating gradients under no_sync().",
              {{"time_ms", in_ms(time)}, {"step_time_ms", in_ms(step_time)}}};
  if (!collectives || !bytes) return words;
  words.message += fmt::format(", about {:.{}f} a step with {} in all", *collectives,
                               *collectives < 3 ? 1 : 0, bytes_text(*bytes));
  words.evidence.insert(words.evidence.end(), {{"collectives_per_step", *collectives},
                                               {"bytes_per_step", static_cast<int64_t>(*bytes)}});
  constexpr double small_bytes = 1 << 20;
  if (*collectives >= 8 && *bytes / *collectives < small_bytes) {
    words.advice =
        "They are many and small, so each pays the latency: join the tensors and send them in one "
        "call, as DDP's buckets do.";
  }
  return words;
}

}  // namespace profrun::analysis::rules
