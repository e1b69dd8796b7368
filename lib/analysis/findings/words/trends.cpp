#include <fmt/format.h>

#include "analysis/findings/words/phrases.hpp"
#include "sys/text.hpp"

namespace profrun::analysis::rules {
namespace {

std::string slowdown_advice(const Slowdown& slowdown, const Match& match) {
  if (slowdown.is_backward_alone) {
    return "The forward pass kept its pace, so the graph may reach back into earlier steps: "
           "detach() "
           "what one step hands to the next, and remove retain_graph=True.";
  }
  if (!match.where.empty())
    return fmt::format("Look at {} for work that grows with the run, or that begins at that step.",
                       place_noun(match));
  return "Run with --capture-slow, or capture one window before that step and one after it with "
         "profrun ctl start, and compare their operators.";
}

}  // namespace

Words Slowdown::words(const Match& match) const {
  return {"slowdown",
          fmt::format("steps have been slower since {}step {}, costing {} of the run: they took {} "
                      "before, and {} at the end{}",
                      steps.is_sampled ? "about " : "", steps.first, percent_text(match.cost),
                      duration_text(steps.usual_time), duration_text(steps.time),
                      growth_text(steps, match.ranks)),
          slowdown_advice(*this, match),
          {{"first_step", steps.first},
           {"before_ms", in_ms(steps.usual_time)},
           {"after_ms", in_ms(steps.time)}}};
}

Words NonFinite::words(const Match& match) const {
  const protocol::Stage stage = first.stage;
  return {
      "non-finite",
      fmt::format("{} became NaN or infinite at {}step {}, first on {}; in all, {} of its {} there",
                  name_text(metric),
                  stage == protocol::Stage::fit ? "" : std::string(protocol::name_of(stage)) + " ",
                  first.step, ranks_text(match.ranks), count, sys::counted(values, "value")),
      fmt::format("Run up to that step again under {}, and check its batch, the learning rate and "
                  "the loss scale.",
                  is_jax ? "jax_debug_nans" : "torch.autograd.detect_anomaly()"),
      {{"metric", metric}, {"first_step", first.step}, {"count", count}}};
}

Words MemoryGrowth::words(const Match& match) const {
  struct Resource {
    std::string_view subject;
    std::string_view limit;
    std::string_view advice;
  };
  const std::string_view host_limit = is_cgroups_limit ? "the cgroup's limit" : "the host's limit";
  const std::array rows = {
      Resource{
          "memory", host_limit,
          "Look for a list or a dict that gains a tensor at each step. A kept loss or output also "
          "keeps its graph: store loss.item() or tensor.detach()."},
      Resource{
          "the workers' memory", host_limit,
          "Look for a cache in the dataset. Reading a large list of Python objects also copies it "
          "into each worker: keep it in an array."},
      Resource{
          "GPU memory", "the device's limit",
          "Look for a list, a dict or a running sum that gains a tensor at each step. A kept loss "
          "or output also keeps its graph: store loss.item() or tensor.detach()."},
      Resource{
          "the number of open files", "their limit",
          "Close the files that each step opens. A kept batch from a loader's worker also holds a "
          "descriptor: clone it."}};
  const Resource& row = rows[static_cast<size_t>(of)];
  const auto amount = [&](double value) {
    return of == Of::descriptors ? three_digits(value) : bytes_text(value);
  };
  const double per_step = (last - first) / static_cast<double>(steps);
  const bool is_bytes = of != Of::descriptors;
  Words words{
      "memory-growth",
      fmt::format(
          "{} grows steadily on {}: by {} a step, from {} to {} in {}, so {} of it is growth",
          row.subject, ranks_text(match.ranks), amount(per_step), amount(first), amount(last),
          duration_text(time), percent_text(match.cost)),
      std::string(row.advice),
      {{"of", std::array{"rank", "workers", "gpu", "descriptors"}[static_cast<size_t>(of)]},
       {is_bytes ? "bytes_per_step" : "descriptors_per_step", per_step},
       {is_bytes ? "bytes_per_second" : "descriptors_per_second", (last - first) / time}}};
  if (time_left) {
    words.message +=
        fmt::format("; at that rate it reaches {} in {}", row.limit, duration_text(*time_left));
    words.evidence.push_back({"time_left_s", *time_left});
  }
  return words;
}

}  // namespace profrun::analysis::rules
