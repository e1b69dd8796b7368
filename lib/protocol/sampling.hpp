#pragma once

#include <bit>
#include <cstdint>

namespace profrun::protocol {

/// SplitMix64. A sample of steps is those whose hash is low, so every process picks the same steps,
/// a smaller sample is a subset of a larger, and no period biases it.
constexpr uint64_t sampling_hash(uint64_t key) {
  key += 0x9E3779B97F4A7C15U;
  key = (key ^ (key >> 30U)) * 0xBF58476D1CE4E5B9U;
  key = (key ^ (key >> 27U)) * 0x94D049BB133111EBU;
  return key ^ (key >> 31U);
}

/// Whether a step is in a sample of one in 2^`halvings`.
constexpr bool is_sampled(uint64_t key, unsigned halvings) {
  return static_cast<unsigned>(std::countl_zero(sampling_hash(key))) >= halvings;
}

}  // namespace profrun::protocol
