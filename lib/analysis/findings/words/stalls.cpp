#include <fmt/format.h>

#include <cmath>

#include "analysis/findings/words/phrases.hpp"
#include "analysis/limits_text.hpp"
#include "sys/text.hpp"

namespace profrun::analysis::rules {
namespace {

struct StallWords {
  std::string_view cause;
  std::string_view subject;
  std::string_view activity;
  std::string_view advice;
};

constexpr std::array stall_words = {
    StallWords{"data", "loading data", "waiting for batches",
               "Load ahead in more workers (num_workers, with persistent_workers=True), and move "
               "decoding and augmentation out of the loop."},
    StallWords{"gc", "Python's garbage collection", "in the collector",
               "Call gc.freeze() once the model and data are set up, and collect rarely, on the "
               "same step on every rank."},
    StallWords{
        "checkpoint", "checkpointing", "saving",
        "Save less often, or in the background with torch.distributed.checkpoint.async_save."},
    StallWords{"contention", "a busy host", "waiting for a CPU",
               "Stop other work on the host, or give the job more cores than it has busy threads: "
               "count the ranks, their OMP_NUM_THREADS and their loader workers."},
};
static_assert(stall_words.size() == stats::phases_of<PhaseKind::stall>.size() + 1);

/// Handing a batch from a worker to its rank takes about this long, so a cheaper one gains nothing.
constexpr double handover_seconds = 1e-3;

/// For a loader without workers. They help only if they have a core, or need none. On a CPU they
/// take it from torch's threads, whose work may grow in proportion.
std::optional<std::string> workers_to_add(const Stall& stall, double cores, double threads) {
  constexpr double most_for_storage = 8;
  const double rest = std::max(stall.step_time - stall.time, 1e-6);
  const double needed = std::ceil(stall.time / rest);
  // Starting them again for each epoch can cost more than all its loading.
  const char* keep = stall.has_epochs ? ", with persistent_workers=True" : "";
  if (stall.is_asleep)
    return fmt::format("num_workers={}{}", std::min(needed, std::max(cores, most_for_storage)),
                       keep);
  const double workers = std::clamp(needed, 1.0, std::max(cores, 1.0));
  const double threads_left = std::clamp(cores - workers, 1.0, threads);
  const double training = rest * threads / threads_left;
  const double step =
      std::max({stall.time / workers, training, (stall.time + training * threads_left) / cores});
  if (stall.step_time - step < stall.time / 4) return std::nullopt;
  return fmt::format(
      "num_workers={}{}{}", workers, keep,
      threads_left < threads ? fmt::format(", and OMP_NUM_THREADS={}", threads_left) : "");
}

std::optional<std::string> loader_advice(const Stall& stall, const Match& match) {
  if (!stall.facts.loader_workers) return std::nullopt;
  const double workers = *stall.facts.loader_workers;
  const bool persist = stall.facts.persistent_workers == 1;
  if (workers > 0 && stall.period && stall.period->steps == 0) {
    return persist
               ? "The workers persist, but load nothing ahead of an epoch: make the epochs longer."
               : "The workers start anew for each epoch: set persistent_workers=True.";
  }
  if (stall.starts_workers) {
    return "The time goes to starting the workers: make the loader's iterator once, or set "
           "persistent_workers=True.";
  }
  if (stall.has_idle_workers) {
    return "The workers are mostly idle, and the time goes to taking batches from them: use larger "
           "batches, or num_workers=0.";
  }
  if (workers == 0 && stall.time < handover_seconds && !stall.period) {
    return "Workers would take longer to hand over such small batches than loading them does: use "
           "larger batches, or slice each from tensors that hold all the data.";
  }
  const double all_cores = stall.facts.cores.value_or(0);
  const double cores = std::floor(all_cores / static_cast<double>(stall.ranks_on_host));
  const double threads = stall.is_on_gpu ? 1 : std::max(stall.facts.threads.value_or(1), 1.0);
  const std::string cheaper = cheaper_text(match);
  if (const auto added = workers == 0 ? workers_to_add(stall, cores, threads) : std::nullopt) {
    return fmt::format(
        "The loader has num_workers=0, so training stops for each batch: give it workers ({}), or "
        "{}.",
        *added, cheaper);
  }
  const std::string has = fmt::format("The loader has num_workers={}, and the process has {}",
                                      workers, sys::counted(std::llround(all_cores), "core"));
  if (workers > 0 && workers + threads < cores) {
    return fmt::format("{}: raise num_workers{}, or {}.", has,
                       stall.has_epochs && !persist ? ", with persistent_workers=True" : "",
                       cheaper);
  }
  return fmt::format("{}, with none free for more: {}, or ask for more cores.{}", has, cheaper,
                     workers > 0 ? " Raise num_workers only if loading waits for storage." : "");
}

std::optional<std::string> threads_advice(const Stall& stall, const Match& match) {
  const int64_t threads = std::llround(stall.facts.threads.value_or(0));
  const int64_t workers = std::llround(stall.facts.loader_workers.value_or(0));
  const int64_t cores = std::llround(stall.facts.cores.value_or(0));
  if (cores == 0) return std::nullopt;
  std::string others = stall.has_peers ? " and the threads that communicate" : "";
  if (stall.helpers > 0) {
    others =
        " and " + (workers > 0 ? sys::counted(workers, "loader worker") : "processes of its own");
  }
  const std::string demand =
      fmt::format("The host runs {}, {}with {}{}, on {}", sys::counted(stall.ranks_on_host, "rank"),
                  stall.ranks_on_host > 1 ? "each " : "", sys::counted(threads, "torch thread"),
                  others, sys::counted(cores, "core"));
  const double per_rank = static_cast<double>(cores) / static_cast<double>(stall.ranks_on_host);
  if (static_cast<double>(threads) + stall.helpers + (stall.has_peers ? 1 : 0) <= per_rank)
    return demand + ", which should do: look for other work on it.";
  if (stall.starts_workers) return demand + ": do not start the workers so often.";
  if (stall.has_idle_workers)
    return demand + ": the workers are mostly idle, so set num_workers=0.";
  const auto left =
      static_cast<int64_t>(std::max(per_rank - stall.busy_helpers + min_busy_helpers, 1.0));
  if (threads > left && per_rank < static_cast<double>(threads))
    return fmt::format("{}: set OMP_NUM_THREADS={}, or torch.set_num_threads({}).", demand, left,
                       left);
  if (stall.busy_helpers < min_busy_helpers) return demand + ": ask for more cores.";
  // How well the model's operators use their threads is not known.
  return fmt::format(
      "{}: {}, or ask for more cores.{}", demand, cheaper_text(match),
      left < threads
          ? fmt::format(" OMP_NUM_THREADS={} helps if the model gains little from more threads.",
                        left)
          : "");
}

/// None if nothing is known of the job that would make the usual advice more exact.
std::optional<std::string> advice_from_facts(const Stall& stall, const Match& match) {
  if (const std::string quota = throttling_text(stall.limits);
      !quota.empty() && (!stall.phase || stall.phase == Phase::data)) {
    return "The job " + quota +
           ": raise the container's CPU limit, or lower OMP_NUM_THREADS and num_workers, whose "
           "defaults go by the host's cores.";
  }
  if (!stall.phase) return threads_advice(stall, match);
  if (stall.phase == Phase::data) return loader_advice(stall, match);
  // Saving in the background needs a core, unless it mostly waits for storage.
  if (stall.phase == Phase::checkpoint && !stall.is_on_gpu && !stall.is_asleep &&
      stall.facts.cores &&
      stall.facts.threads.value_or(1) * static_cast<double>(stall.ranks_on_host) >=
          stall.facts.cores)
    return "Save less often. No core is free to do it in the background.";
  if (stall.phase == Phase::gc && stall.facts.explicit_collections > 0)
    return "The program calls gc.collect() itself: remove that call, or make it far rarer.";
  return std::nullopt;
}

}  // namespace

Words Stall::words(const Match& match) const {
  const std::string_view cause = phase ? protocol::name_of(*phase) : "contention";
  const StallWords& usual = *std::ranges::find(stall_words, cause, &StallWords::cause);
  const std::optional<double> throttled = limits.throttled_share();
  Words words{cause,
              fmt::format("{} costs {} of the run: {} {}{}",
                          !phase && throttled ? "throttling by the CPU quota" : usual.subject,
                          percent_text(match.cost), spending_text(match.ranks, time, step_time),
                          usual.activity, others_wait ? ", while the others wait" : ""),
              advice_from_facts(*this, match).value_or(std::string(usual.advice)),
              {{"time_ms", in_ms(time)}, {"step_time_ms", in_ms(step_time)}}};
  if (!phase) words.first_place = "the job's other processes are busiest";
  add_period(words, period);
  if (!period && 2 * stalled_steps <= steps && 2 * time_when_stalled > 5 * time) {
    words.message += fmt::format("; {} of {} {}steps stall, for {} each", stalled_steps, steps,
                                 is_sampled ? "sampled " : "", duration_text(time_when_stalled));
  }
  // A rank with time to spare loses less than it stalls, and ranks that stall in turn lose more.
  if (const double own = time / step_time;
      !match.is_joint && std::abs(own - match.cost) > 0.2 * match.cost) {
    words.message += own > match.cost ? "; the job would have waited for some of that time anyway"
                                      : "; each also waits while another stalls";
  }
  for (const auto& [name, fact] : {std::pair{"num_workers", facts.loader_workers},
                                   {"threads", facts.threads},
                                   {"cores", facts.cores}}) {
    if (fact && (!phase || phase == Phase::data))
      words.evidence.push_back({name, static_cast<int64_t>(*fact)});
  }
  if (throttled && limits.cpu_quota && (!phase || phase == Phase::data)) {
    words.evidence.push_back({"quota_cores", limits.cpu_quota->cores});
    words.evidence.push_back({"throttled_percent", 100 * *throttled});
  }
  return words;
}

}  // namespace profrun::analysis::rules
