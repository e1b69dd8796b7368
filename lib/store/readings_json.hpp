#pragma once

#include <nlohmann/json_fwd.hpp>

#include "store/readings.hpp"

/// The readings as the journal has them. They are many, so each row is a list and not an object.
namespace profrun::store {

nlohmann::json describe(const Samples& samples);
nlohmann::json describe(const Memory& memory);
/// These throw on a damaged entry.
Samples read_samples(const nlohmann::json& json);
Memory read_memory(const nlohmann::json& json);

}  // namespace profrun::store
