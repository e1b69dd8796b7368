#include <fmt/format.h>

#include "analysis/findings/words/phrases.hpp"

namespace profrun::analysis::rules {
namespace {

std::string host_code_advice(const HostCode& code, const Match& match) {
  if (code.makes_batches && code.awaits_queue) {
    return fmt::format("The queue is not filled fast enough: add producers, or {}.",
                       cheaper_text(match));
  }
  if (code.makes_batches)
    return "Prepare batches ahead, in a loader with workers, or do that work once before "
           "training.";
  if (code.is_framework && code.is_jax)
    return "JAX runs that code one operation at a time: put it under jax.jit.";
  if (code.is_framework) {
    return "The library pays that for each call: use larger batches, have it log and report "
           "progress less often, or call the model directly.";
  }
  if (code.is_tiny_operators && !code.period) {
    return "Python takes longer there than the operators that it calls: use larger batches, one "
           "operation in place of any loop, or torch.compile.";
  }
  // A thread that holds the GIL stops training just as well.
  return fmt::format(
      "Do it less often, {}.{}",
      code.holds_gil ? "on whole tensors, or in another process" : "or in a background thread",
      code.is_on_gpu ? " It would overlap with the GPU's work if no .item(), .cpu() "
                       "or print of a tensor came before it."
                     : "");
}

}  // namespace

Words HostCode::words(const Match& match) const {
  const bool is_library = is_framework || (!match.where.empty() && match.where[0].is_wrapper);
  const char* python = is_library ? "a library's Python" : "the program's own Python";
  const char* batches = awaits_queue ? "waiting on a queue" : "making batches by hand";
  Words words{makes_batches ? "data" : "host-code",
              fmt::format("{} costs about {} of the run: {} {}{}", makes_batches ? batches : python,
                          percent_text(match.cost), spending_text(match.ranks, time, step_time),
                          is_on_gpu ? "in it with the GPU idle" : "in it",
                          others_wait ? ", while the others wait" : ""),
              host_code_advice(*this, match),
              {{"time_ms", in_ms(time)}, {"step_time_ms", in_ms(step_time)}}};
  add_period(words, period);
  return words;
}

Words GilWait::words(const Match& match) const {
  return {"gil",
          fmt::format("another thread's Python costs about {} of the run: {} waiting for the GIL",
                      percent_text(match.cost), spending_text(match.ranks, time, step_time)),
          "Have that thread work less often, or move it to a process of its own.",
          {{"time_ms", in_ms(time)}, {"step_time_ms", in_ms(step_time)}},
          "the holder is"};
}

Words AnomalyDetection::words(const Match& match) const {
  return {"debug-mode",
          fmt::format("autograd's anomaly detection costs at least {} of the run: {} recording a "
                      "traceback for each operator",
                      percent_text(match.cost), spending_text(match.ranks, time, step_time)),
          "Remove torch.autograd.set_detect_anomaly(True), detect_anomaly(), or the Trainer's "
          "detect_anomaly=True.",
          {{"mode", "anomaly detection"},
           {"time_ms", in_ms(time)},
           {"step_time_ms", in_ms(step_time)}}};
}

}  // namespace profrun::analysis::rules
