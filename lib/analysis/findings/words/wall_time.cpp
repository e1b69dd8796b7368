#include <fmt/format.h>

#include "analysis/findings/words/phrases.hpp"
#include "sys/text.hpp"

namespace profrun::analysis::rules {
namespace {

/// "compiling costs 79% of the wall time: 26.0 s of 33.0 s, beside 4.10 s of training steps".
std::string cost_text(std::string_view subject, const WallShare& share) {
  return fmt::format("{} costs {} of the wall time: {} of {}, beside {} of training steps", subject,
                     percent_text(share.time / share.wall), duration_text(share.time),
                     duration_text(share.wall), duration_text(share.training));
}

std::string evaluation_advice(const Evaluation& evaluation) {
  const char* less =
      evaluation.count >= 2 ? "less often, or on a part of the data" : "on a part of the data";
  if (evaluation.others_wait)
    return fmt::format("The other ranks wait meanwhile: give each a share, or evaluate {}.", less);
  if (evaluation.starts_workers) {
    return fmt::format(
        "Much of it is starting its loader's workers: set persistent_workers=True there, use "
        "larger batches, or evaluate {}.",
        less);
  }
  return fmt::format("Use larger batches for it, or evaluate {}.", less);
}

std::string start_up_advice(StartUpPart part) {
  switch (part) {
    case StartUpPart::imports:
      return "Put the Python environment on a local disk or in an image, and check that it has its "
             ".pyc files.";
    case StartUpPart::rendezvous:
      return "Find the rank that arrives last, or check the network between the nodes.";
    case StartUpPart::restoring:
      return "Read the checkpoint from faster storage, with mmap=True, or a shard on each rank.";
    case StartUpPart::frameworks:
      return "Build the model on its device or on the meta device, and skip the initialization of "
             "weights that are loaded anyway.";
    case StartUpPart::own_code:
      return "Do that work once and save its result, or leave it until it is needed.";
    case StartUpPart::unsampled: break;
  }
  return "Look at what the command runs before it trains.";
}

}  // namespace

Words Evaluation::words(const Match& /*match*/) const {
  Words words{"evaluation",
              cost_text("evaluation", *this),
              evaluation_advice(*this),
              {{"evaluations", count}, {"training_s", training}}};
  if (count >= 2) words.message += fmt::format("; it ran {} times in {} steps", count, steps);
  return words;
}

Words Compiling::words(const Match& /*match*/) const {
  Words words{
      "compile",
      cost_text("compiling", *this),
      is_jax ? "It pays off only in a longer run. Set JAX_COMPILATION_CACHE_DIR, so that later "
               "runs need not compile."
             : "It pays off only in a longer run. Keep TORCHINDUCTOR_CACHE_DIR between runs, or "
               "compile just the block that the model repeats.",
      {{"compilations", count}, {"training_s", training}}};
  if (!function) return words;
  const protocol::Compilation& latest = function->latest;
  words.message += fmt::format(
      "; {} was compiled {}",
      place_text(sampler::Frame{latest.file, latest.function, static_cast<int>(latest.line)}),
      function->count == 1 ? "once" : sys::counted(function->count, "time"));
  words.evidence.insert(words.evidence.end(),
                        {{"function", latest.function}, {"count", function->count}});
  if (latest.reason.empty()) return words;
  words.message +=
      fmt::format(", last because {}: {}", is_jax ? "an argument changed" : "this guard failed",
                  sys::shortened(sys::printable(latest.reason), 160));
  words.evidence.push_back({"guard", latest.reason});
  if (function->count > 2) {
    words.advice = is_jax
                       ? "Keep the arguments' shapes and types constant, as by padding, and pass "
                         "what changes as an array. JAX_EXPLAIN_CACHE_MISSES=1 shows each cause."
                       : "Keep what the guard tests constant, or make it a tensor. For sizes, pad "
                         "them or pass "
                         "dynamic=True. TORCH_LOGS=recompiles shows each failure.";
  }
  return words;
}

Words StartUp::words(const Match& /*match*/) const {
  Words words{
      "start-up",
      cost_text("a slow start-up", *this) +
          fmt::format(
              "; with the first step's warm-up it took {} in all, and the excess is mostly {}{}",
              duration_text(whole), largest == StartUpPart::unsampled ? "" : "in ",
              label_of(largest)),
      start_up_advice(largest),
      {{"startup_s", whole}, {"part", std::string(label_of(largest))}, {"training_s", training}}};
  if (shutdown > training)
    words.message += fmt::format("; another {} came after the last step", duration_text(shutdown));
  return words;
}

}  // namespace profrun::analysis::rules
