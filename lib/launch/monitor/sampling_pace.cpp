#include "launch/monitor/sampling_pace.hpp"

#include <algorithm>
#include <cmath>

namespace profrun::launch {
namespace {

using namespace std::chrono_literals;
using Seconds = SamplingPace::Seconds;

constexpr Seconds shortest_pause = 10ms;
constexpr Seconds usual_pause = 50ms;
constexpr Seconds longest_pause = 200ms;

/// The CPU time that one rank's samples may have taken by this age.
Seconds budget_at(Seconds age) {
  constexpr double share_of_core = 0.004;
  constexpr Seconds early = 10s;
  return share_of_core * (age < early ? early * std::sqrt(age / early) : age);
}

}  // namespace

void SamplingPace::begin_training() {
  is_training_ = true;
  age_ = unspent_ = {};
}

void SamplingPace::count_round(Seconds elapsed, Seconds cost, size_t ranks) {
  ranks_ = std::max<size_t>(ranks, 1);
  unspent_ += budget_of_next(elapsed) - cost;
  age_ += elapsed;
  usual_cost_ += (cost - usual_cost_) / 16;
}

Seconds SamplingPace::pause() const {
  // However many processes there are, sampling takes at most a twentieth of a core.
  const Seconds least = 20 * usual_cost_;
  if (rate_) return std::max<Seconds>(least, *rate_ > 0 ? 1s / *rate_ : 100ms);
  return std::max({least, wanted_pause(), affordable_pause()});
}

/// A long job has samples to spare: the rate is down to the usual one after 40 s.
Seconds SamplingPace::wanted_pause() const {
  return is_training_ ? std::clamp(age_ / 800, shortest_pause, usual_pause) : usual_pause;
}

/// Spreads the budget over many rounds. If one costly stack lengthened the pause after it, the
/// code that follows that stack would weigh too much.
Seconds SamplingPace::affordable_pause() const {
  const Seconds horizon = std::clamp<Seconds>(age_ / 2, 500ms, 10s);
  const Seconds available = unspent_ + budget_of_next(horizon);
  return available > 0s ? std::min(horizon * (usual_cost_ / available), longest_pause)
                        : longest_pause;
}

Seconds SamplingPace::budget_of_next(Seconds time) const {
  return static_cast<double>(ranks_) * (budget_at(age_ + time) - budget_at(age_));
}

}  // namespace profrun::launch
